//! Holds `N` models side by side in SIMD lanes, so that one pass over the features serves them all.
//!
//! Throughout the solvers, an `[F; N]` has one value for each model.

use std::array::from_fn;

use super::design::Cell;
use super::options::Loss;
use super::problem::Problem;
use super::vectors::Real;

/// A solver's state for one sample.
pub struct Sample<F, const N: usize> {
    /// The weight of this sample's loss in each model, or zero in a model that holds it out. Within a model, the
    /// samples' weights sum to 1.
    pub loss_weights: [F; N],
    /// The label, as 1 or -1.
    pub sign: F,
    pub scores: [F; N],
    /// The hinge's dual variables.
    pub multipliers: [F; N],
}

/// Makes the initial state of every sample. `trains_on(sample)` says which of the models train on that sample.
pub fn samples<F: Real, const N: usize>(
    problem: &Problem,
    trains_on: impl Fn(usize) -> [bool; N],
) -> Vec<Sample<F, N>> {
    let raw_weights = |sample| trains_on(sample).map(|trains| if trains { problem.weight(sample) } else { 0.0 });
    let mut class_totals = [[0.0; N]; 2];
    for (sample, &label) in problem.labels.iter().enumerate() {
        for (total, weight) in class_totals[usize::from(label)].iter_mut().zip(raw_weights(sample)) {
            *total += weight;
        }
    }
    // The hinge gives each class half of the weight.
    let divisor = |label: bool, model: usize| match problem.loss {
        Loss::Hinge => 2.0 * class_totals[usize::from(label)][model],
        Loss::Logistic => class_totals[0][model] + class_totals[1][model],
    };
    let initial_state = |(sample, &label): (usize, &bool)| Sample {
        loss_weights: from_fn(|model| F::of(raw_weights(sample)[model] / divisor(label, model))),
        sign: F::of(if label { 1.0 } else { -1.0 }),
        scores: [F::zero(); N],
        multipliers: [F::zero(); N],
    };
    problem.labels.iter().enumerate().map(initial_state).collect()
}

/// Returns `intercepts + row · weights`, for each model.
#[inline(always)]
pub fn scores<F: Real, const N: usize>(row: &[Cell], weights: &[[F; N]], intercepts: [F; N]) -> [F; N] {
    let add = |sum, cell: &Cell| add_scaled(sum, weights[cell.column as usize], cell.value);
    // Four independent sums let the processor overlap additions, where a single sum would wait for each.
    let (fours, rest) = row.as_chunks::<4>();
    let sums = fours.iter().fold([[F::zero(); N]; 4], |sums, cells| from_fn(|slot| add(sums[slot], &cells[slot])));
    let total =
        from_fn(|model| intercepts[model] + (sums[0][model] + sums[1][model]) + (sums[2][model] + sums[3][model]));
    rest.iter().fold(total, add)
}

/// Adds `factors × row` to `columns`, for each model.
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
