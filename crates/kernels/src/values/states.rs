//! Learns the cut points that turn values into states, such as `high` and `rising`.
//!
//! They are stored in the part `state`. A row's key is a variable, and its text is that variable's code. Its numbers are
//! the four fields of [`CutPoints`] for each of the variable's scales.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Measurement, variable_patients};
use crate::statistics::to_significant_digits;
use crate::stored::{ModelRows, NameTable, damaged};
use crate::{Result, Rows};

pub const PART: &str = "state";
/// Cut points from fewer patients would be noise, and would show those patients' values.
const MIN_PATIENTS: u64 = 5;
/// A closely monitored patient must not decide the cut points alone, so each sample gives at most this many values.
const VALUES_PER_SAMPLE: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// About this share of the values become `low`, and the same share `high`.
    pub tail: f64,
    /// Whether an unusually large change from the previous value becomes `rising` or `falling`.
    pub trends: bool,
}

impl Options {
    pub const DEFAULT: Self = Self { tail: 0.2, trends: true };
}

/// The cut points for one scale of a variable. A variable has two scales if it mixes units without saying so.
#[derive(Clone, Copy, Debug)]
pub struct CutPoints {
    /// The greatest value that is on this scale.
    pub scale_end: f64,
    /// A value below this is low.
    pub low: f64,
    /// A value above this is high.
    pub high: f64,
    /// A change of more than this is a rise or a fall.
    pub step: f64,
}

#[derive(Clone)]
pub struct StateRule {
    pub code: String,
    /// They are in increasing order, and the last one has no end.
    pub scales: Vec<CutPoints>,
}

/// A rule for each variable, by its name.
#[derive(Clone, Default)]
pub struct States(pub BTreeMap<String, StateRule>);

/// A range of normal values that the user gave. Either end may be infinite.
pub struct NormalRange {
    pub code: String,
    /// The name of the one variable that it is for. Without one, it is for the code in any unit.
    pub variable: Option<String>,
    pub low: f64,
    pub high: f64,
}

/// What the training samples have for one variable.
#[derive(Clone, Default)]
struct Observed {
    code: u32,
    values: Vec<f64>,
    /// Pairs of a value and the next one in time.
    successions: Vec<[f64; 2]>,
}

impl States {
    /// `names` has the names of the codes and of the variables, which share one numbering here.
    pub fn fit(
        measurements: &Rows<Measurement>,
        patients: &[u32],
        names: &NameTable,
        ranges: &[NormalRange],
        options: Options,
    ) -> Self {
        let patient_counts = variable_patients(measurements, patients, names.count());
        let learn = |(variable, mut observed): (usize, Observed)| {
            let name = names.name(variable as u32);
            let code = names.name(observed.code);
            observed.values.sort_unstable_by(f64::total_cmp);
            let is_constant = observed.values.first()? == observed.values.last()?;
            let has_enough_patients = patient_counts[variable] >= MIN_PATIENTS;
            let mut scales = match NormalRange::find(ranges, code, name) {
                Some(position) => vec![ranges[position].cut_points()],
                None if has_enough_patients && !is_constant => learn_scales(&observed.values, options.tail),
                None => return None,
            };
            if options.trends && has_enough_patients {
                learn_steps(&mut scales, &observed.successions, options.tail);
            }
            Some((name.to_owned(), StateRule { code: code.to_owned(), scales }))
        };
        let mut rules: BTreeMap<_, _> =
            observe(measurements, names.count()).into_par_iter().enumerate().filter_map(learn).collect();
        // A range also holds for a variable that training never saw.
        for range in ranges {
            let name = range.variable.as_ref().unwrap_or(&range.code).clone();
            rules
                .entry(name)
                .or_insert_with(|| StateRule { code: range.code.clone(), scales: vec![range.cut_points()] });
        }
        Self(rules)
    }

    pub fn store(&self, rows: &mut ModelRows) {
        for (variable, StateRule { code, scales }) in &self.0 {
            rows.add(
                PART,
                variable,
                code,
                scales.iter().flat_map(|cuts| [cuts.scale_end, cuts.low, cuts.high, cuts.step]),
            );
        }
    }

    pub fn load(rows: &ModelRows) -> Result<Self> {
        let mut rules = BTreeMap::new();
        for row in rows.ragged_part(PART) {
            let (groups @ [.., [f64::INFINITY, ..]], []) = row.numbers.as_chunks::<4>() else {
                return Err(damaged(PART));
            };
            let scales =
                groups.iter().map(|&[scale_end, low, high, step]| CutPoints { scale_end, low, high, step }).collect();
            rules.insert(row.key.clone(), StateRule { code: row.text.clone(), scales });
        }
        Ok(Self(rules))
    }
}

impl NormalRange {
    /// The position of the range for a variable, or else of one for its code with no unit.
    pub fn find(ranges: &[Self], code: &str, variable: &str) -> Option<usize> {
        let for_variable = ranges.iter().position(|range| range.variable.as_deref() == Some(variable));
        for_variable.or_else(|| ranges.iter().position(|range| range.variable.is_none() && range.code == code))
    }

    fn cut_points(&self) -> CutPoints {
        CutPoints { scale_end: f64::INFINITY, low: self.low, high: self.high, step: f64::INFINITY }
    }
}

/// The position among `scales` of the one that `value` is on.
pub fn scale_of(scales: &[CutPoints], value: f64) -> usize {
    scales.partition_point(|cuts| cuts.scale_end < value)
}

fn observe(measurements: &Rows<Measurement>, variable_count: usize) -> Vec<Observed> {
    let mut by_variable = vec![Observed::default(); variable_count];
    let mut values = Vec::new();
    for series in measurements.iter().flat_map(Measurement::series) {
        let observed = &mut by_variable[series[0].variable as usize];
        observed.code = series[0].code;
        let stride = series.len().div_ceil(VALUES_PER_SAMPLE);
        observed.values.extend(series.iter().step_by(stride).map(|measurement| measurement.value));
        values.clear();
        values.extend(Measurement::by_time(series).map(|(_, value)| value));
        observed.successions.extend(values.array_windows().step_by(stride));
    }
    by_variable
}

fn learn_scales(sorted: &[f64], tail: f64) -> Vec<CutPoints> {
    let cut_points = |values: &[f64], scale_end| {
        let mirrored: Vec<_> = values.iter().rev().map(|value| -value).collect();
        CutPoints { scale_end, low: lower_cut(values, tail), high: -lower_cut(&mirrored, tail), step: f64::INFINITY }
    };
    match change_of_unit(sorted) {
        None => vec![cut_points(sorted, f64::INFINITY)],
        Some(boundary) => {
            let (smaller, larger) = sorted.split_at(sorted.partition_point(|&value| value <= boundary));
            vec![cut_points(smaller, boundary), cut_points(larger, f64::INFINITY)]
        }
    }
}

/// The value that about `tail` of the values are below.
fn lower_cut(sorted: &[f64], tail: f64) -> f64 {
    let cut = sorted[(tail * sorted.len() as f64) as usize];
    // If many values tie for the least, as a flag's do, none would be below the cut. They are low unless they are the norm.
    let tied_count = sorted.partition_point(|&value| value <= cut);
    if cut == sorted[0] && 2 * tied_count < sorted.len() { sorted[tied_count] } else { cut }
}

/// Finds a boundary with two separate clusters on its sides, such as temperatures in Celsius and in Fahrenheit make.
fn change_of_unit(sorted: &[f64]) -> Option<f64> {
    const LEAST_RATIO: f64 = 2.0;
    const LEAST_DISTINCT_VALUES: usize = 8;
    let positive = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
    // Each cluster must have 2% of the values, and a few mistyped ones may lie in the gap between them.
    let least_size = (positive.len() / 50).max(LEAST_DISTINCT_VALUES);
    let stray_count = positive.len() / 200;
    let gap = |start: usize| positive[start + stray_count] / positive[start - 1];
    let start = (least_size..=positive.len().checked_sub(least_size + stray_count)?)
        .max_by(|&a, &b| gap(a).total_cmp(&gap(b)))?;
    let is_cluster = |values: &[f64]| {
        let quartile_ratio = values[3 * values.len() / 4] / values[values.len() / 4];
        quartile_ratio < gap(start) && values.chunk_by(|a, b| a == b).count() >= LEAST_DISTINCT_VALUES
    };
    let is_split =
        gap(start) >= LEAST_RATIO && is_cluster(&positive[..start]) && is_cluster(&positive[start + stray_count..]);
    is_split.then(|| positive[start - 1] * gap(start).sqrt())
}

/// Sets each scale's step to the size that `tail` of the changes within that scale exceed.
fn learn_steps(scales: &mut [CutPoints], successions: &[[f64; 2]], tail: f64) {
    for scale in 0..scales.len() {
        let within = successions.iter().filter(|pair| pair.iter().all(|&value| scale_of(scales, value) == scale));
        let mut changes: Vec<_> = within.map(|[earlier, later]| (later - earlier).abs()).collect();
        if !changes.is_empty() {
            let rank = changes.len() - 1 - (tail * changes.len() as f64) as usize;
            scales[scale].step = to_significant_digits(*changes.select_nth_unstable_by(rank, f64::total_cmp).1, 10);
        }
    }
}
