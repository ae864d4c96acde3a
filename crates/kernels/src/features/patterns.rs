//! How often each frequent sequential pattern occurs, as `ln(1 + occurrences)`.
//!
//! Patterns are stored in the part `pattern`, in a risk model as in a model of their own. A row has the pattern's number as
//! its key and its last code as its text. Its numbers are the pattern that it extends (or -1), whether the code is
//! simultaneous with that pattern's last, and how many patients have it.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::patterns::{self, Counter, Patterns, Step, Tree};
use crate::stored::{ModelRows, NameTable, Names, Row, damaged};
use crate::{Result, Rows};

pub const PART: &str = "pattern";

#[derive(Debug)]
pub struct FrequentPatterns;

struct PatternCounts {
    patterns: Patterns,
    tree: Tree,
}

impl PatternCounts {
    fn new(patterns: Patterns) -> Self {
        Self { tree: Tree::new(&patterns), patterns }
    }
}

impl Featurizer for FrequentPatterns {
    fn block(&self) -> BlockId {
        BlockId::new(6)
    }

    fn options(&self) -> &'static [&'static str] {
        &["min_support", "max_length", "max_gap", "max_patterns"]
    }

    fn fit(&self, training: &Training) -> Result<Option<Fitted>> {
        let patterns = mine(training)?;
        let scalings = vec![Scaling::Multiply(1.0); patterns.steps.len()];
        Ok(Some(Fitted::new(PatternCounts::new(patterns), scalings)))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        Ok(Some(Box::new(PatternCounts::new(load(model.rows, &model.names.codes)?))))
    }
}

impl Transform for PatternCounts {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let mut counter = Counter::new(&self.tree, &batch.cohort.records);
        let mut rows = Rows::default();
        for sample in batch.samples.clone() {
            rows.push_row(
                counter
                    .count(sample)
                    .iter()
                    .map(|&(column, occurrences)| Feature { column, value: occurrences.ln_1p() }),
            );
        }
        Ok(rows)
    }

    fn columns(&self, Names { codes, .. }: &Names) -> Columns<'_> {
        Columns::Named(feature_names(&self.patterns, codes))
    }

    fn store(&self, rows: &mut ModelRows, names: &Names) {
        store(rows, &self.patterns, &names.codes);
    }
}

/// Without a given `min_support`, the support rises from 0.5% of the patients until there are few enough patterns.
fn mine(&Training { cohort, settings, control, .. }: &Training) -> Result<Patterns> {
    let records = &cohort.records;
    if let Some(min_support) = settings.min_support {
        return patterns::mine_or_fail(records, min_support, settings.patterns, control);
    }
    let patient_count = records.patient_count();
    let mut min_support = patient_count.div_ceil(200).max(2).min(patient_count);
    loop {
        match patterns::mine(records, patterns::Options { min_support, ..settings.patterns }, control)? {
            Some(patterns) => return Ok(patterns),
            // No support is high enough, so this gives the error that says what else to change.
            None if min_support == patient_count => {
                return patterns::mine_or_fail(records, patient_count as f64, settings.patterns, control);
            }
            None => min_support = (min_support * 3).div_ceil(2).min(patient_count),
        }
    }
}

pub fn store(rows: &mut ModelRows, patterns: &Patterns, codes: &NameTable) {
    rows.describe(&[("max_gap", &patterns.max_gap), ("patterns", &patterns.steps.len())]);
    for (number, &(Step { prefix, together, code }, patient_count)) in patterns.steps.iter().enumerate() {
        let numbers = [prefix.map_or(-1.0, f64::from), f64::from(together), patient_count as f64];
        // Keys are padded so that they sort in numeric order.
        rows.add(PART, &format!("{number:08}"), codes.name(code), numbers);
    }
}

pub fn load(rows: &ModelRows, codes: &NameTable) -> Result<Patterns> {
    let step = |(number, row): (usize, &Row)| match row.numbers[..] {
        [prefix, together, patient_count] if prefix < number as f64 => {
            let prefix = (prefix >= 0.0).then_some(prefix as u32);
            Ok((
                Step { prefix, together: together == 1.0, code: codes.number(&row.text, PART)? },
                patient_count as usize,
            ))
        }
        _ => Err(damaged(PART)),
    };
    let steps = rows.ragged_part(PART).iter().enumerate().map(step).collect::<Result<_>>()?;
    Ok(Patterns { steps, max_gap: rows.info("max_gap")? })
}

/// Spells each pattern. For example, `a + b > c` is `a` and `b` at one time, and `c` later.
pub fn spell(patterns: &Patterns, codes: &NameTable) -> Vec<String> {
    let mut spellings: Vec<String> = Vec::new();
    for &(Step { prefix, together, code }, _) in &patterns.steps {
        let joint = if together { '+' } else { '>' };
        let start = prefix.map(|prefix| format!("{} {joint} ", spellings[prefix as usize])).unwrap_or_default();
        let name = codes.name(code);
        let needs_quotes = name.starts_with('"') || name.split(' ').any(|word| word == ">" || word == "+");
        spellings.push(if needs_quotes { format!("{start}{name:?}") } else { start + name });
    }
    spellings
}

pub fn feature_names(patterns: &Patterns, codes: &NameTable) -> Vec<String> {
    spell(patterns, codes).iter().map(|spelling| format!("pattern:{spelling}")).collect()
}
