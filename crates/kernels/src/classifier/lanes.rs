//! `N` models side by side in vector lanes, so that one pass over the features serves them all.

use std::array::from_fn;

use super::Loss;
use super::design::Cell;
use super::problem::Problem;
use super::vectors::Real;

pub struct Sample<F, const N: usize> {
    /// Of its loss. They sum to 1 in each model, and are zero where it is held out.
    pub weights: [F; N],
    pub sign: F,
    pub scores: [F; N],
    /// The hinge's dual variables.
    pub multipliers: [F; N],
}

/// `trains` says which models a sample is for.
pub fn samples<F: Real, const N: usize>(problem: &Problem, trains: impl Fn(usize) -> [bool; N]) -> Vec<Sample<F, N>> {
    let given = |sample| trains(sample).map(|own| if own { problem.weight(sample) } else { 0.0 });
    let mut totals = [[0.0; N]; 2];
    for (sample, &label) in problem.labels.iter().enumerate() {
        totals[usize::from(label)].iter_mut().zip(given(sample)).for_each(|(total, own)| *total += own);
    }
    let total = |label: bool, model: usize| match problem.loss {
        Loss::Hinge => 2.0 * totals[usize::from(label)][model],
        Loss::Logistic => totals[0][model] + totals[1][model],
    };
    let sample = |(sample, &label): (usize, &bool)| Sample {
        weights: from_fn(|model| F::of(given(sample)[model] / total(label, model))),
        sign: F::of(if label { 1.0 } else { -1.0 }),
        scores: [F::zero(); N],
        multipliers: [F::zero(); N],
    };
    problem.labels.iter().enumerate().map(sample).collect()
}

#[inline(always)]
pub fn scores<F: Real, const N: usize>(row: &[Cell], weights: &[[F; N]], intercepts: [F; N]) -> [F; N] {
    let add = |sum, cell: &Cell| add_scaled(sum, weights[cell.column as usize], cell.value);
    // Four sums, where one would wait on each addition.
    let (fours, rest) = row.as_chunks::<4>();
    let sums = fours.iter().fold([[F::zero(); N]; 4], |sums, cells| from_fn(|at| add(sums[at], &cells[at])));
    let total = from_fn(|at| intercepts[at] + (sums[0][at] + sums[1][at]) + (sums[2][at] + sums[3][at]));
    rest.iter().fold(total, add)
}

#[inline(always)]
pub fn add_row<F: Real, const N: usize>(columns: &mut [[F; N]], row: &[Cell], factors: [F; N]) {
    if factors != [F::zero(); N] {
        let mut add = |cell: &Cell| {
            let sums = &mut columns[cell.column as usize];
            *sums = add_scaled(*sums, factors, cell.value);
        };
        let (fours, rest) = row.as_chunks::<4>();
        fours.iter().for_each(|cells| cells.iter().for_each(&mut add));
        rest.iter().for_each(add);
    }
}

#[inline(always)]
fn add_scaled<F: Real, const N: usize>(sums: [F; N], terms: [F; N], factor: f32) -> [F; N] {
    from_fn(|model| sums[model] + terms[model] * F::of(factor.into()))
}
