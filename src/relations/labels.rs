//! Reads the relations that list samples, such as `cohort`, `labels` and `patients`, with their labels and weights.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, take_record_batch};
use arrow::row::{RowConverter, SortField};
use phenosql_kernels::time::is_yyyymmdd;

use super::columns::{
    INDEX_TIME_OF_LABELS, LABEL, PATIENT_ID, SAMPLE_WEIGHT, complete_rows, present, read_numbers, read_texts, show,
};
use super::samples::{KEY_COLUMNS, SampleKey, Samples};
use crate::engine::{CANDIDATE_PREFIX, Input, Job, Others, Result, Shape, fail, plural};
use crate::sources::csv;

pub const LABELS: Shape =
    Shape { columns: &[PATIENT_ID, INDEX_TIME_OF_LABELS, LABEL, SAMPLE_WEIGHT], others: Others::Ignored };

/// A relation that lists samples, held whole. A sample may have several rows.
pub struct Population {
    /// The rows that have an id, and an index time if the relation has that column.
    pub rows: RecordBatch,
    pub samples: Samples,
    /// For each of `rows`, its sample's number in `samples`.
    pub sample_of_row: Vec<u32>,
}

impl Population {
    pub fn read(input: Input, key: &SampleKey) -> Result<Self> {
        let job = input.job;
        let relation = input.name;
        let required = present(&input.schema(), &KEY_COLUMNS);
        let (rows, skipped) = complete_rows(without_candidates(input.collect()?, relation)?, &required)?;
        job.report_skipped(relation, skipped, &required);
        let (samples, sample_of_row) = key.group(&rows)?;
        Ok(Self { rows, samples, sample_of_row })
    }

    /// Returns each sample's label, or `None` if none of its rows has one. Contradictory labels are an error.
    pub fn labels(&self) -> Result<Vec<Option<bool>>> {
        let mut labels = vec![None; self.samples.len()];
        let Some(column) = self.rows.column_by_name("label") else { return Ok(labels) };
        for (&sample, label) in self.sample_of_row.iter().zip(read_classes("label", column)?) {
            if let Some(label) = label
                && labels[sample as usize].replace(label) == Some(!label)
            {
                fail!(
                    "{} is labelled both true and false; keep one label for it",
                    self.samples.describe(sample as usize)
                );
            }
        }
        Ok(labels)
    }

    /// Returns the number and the label of each sample that has a label, and so can be used in a fit.
    pub fn labelled(&self, job: &Job) -> Result<Vec<(usize, bool)>> {
        let labelled: Vec<_> =
            self.labels()?.into_iter().enumerate().filter_map(|(sample, label)| Some((sample, label?))).collect();
        if labelled.is_empty() {
            fail!("`labels` is empty, or has only nulls, so there is nothing to fit");
        }
        if let unlabelled @ 1.. = self.samples.len() - labelled.len() {
            job.notify(&format!("left out {} with a null label", plural(unlabelled, "sample")));
        }
        Ok(labelled)
    }

    /// Returns the `sample_weight` of each of the `labelled` samples, if the relation has that column.
    pub fn weights(&self, labelled: impl Iterator<Item = usize>) -> Result<Option<Vec<f64>>> {
        let Some(column) = self.rows.column_by_name("sample_weight") else { return Ok(None) };
        let values = read_numbers(column)?;
        let nulls = column.logical_nulls();
        let value_at = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| values[row]);
        let mut row_of_sample = vec![None; self.samples.len()];
        for (row, &sample) in self.sample_of_row.iter().enumerate() {
            let earlier_row = row_of_sample[sample as usize].replace(row);
            if earlier_row
                .is_some_and(|earlier_row| value_at(earlier_row).map(f64::to_bits) != value_at(row).map(f64::to_bits))
            {
                fail!("{} has two values of sample_weight; keep one", self.samples.describe(sample as usize));
            }
        }
        let weight = |sample: usize| {
            let row = row_of_sample[sample].expect("every sample has a row");
            match value_at(row) {
                Some(weight) if (1e-30..=1e30).contains(&weight) => Ok(weight),
                invalid => fail!(
                    "{} has the sample_weight {}; give it a number above 0, or leave the sample out",
                    self.samples.describe(sample),
                    invalid.map_or("NULL".into(), |_| show(column, row))
                ),
            }
        };
        labelled.map(weight).collect::<Result<_>>().map(Some)
    }

    /// Like [`Self::weights`], but scaled to a mean of 1, so that the penalty `c` means the same as without weights.
    pub fn weights_to_fit(&self, labelled: &[(usize, bool)]) -> Result<Option<Vec<f64>>> {
        Ok(self.weights(labelled.iter().map(|&(sample, _)| sample))?.map(|weights| {
            let mean = weights.iter().sum::<f64>() / weights.len() as f64;
            weights.iter().map(|weight| weight / mean).collect()
        }))
    }

    /// Returns one row for each sample, in the samples' order. If a sample's rows differ, the one that sorts first is
    /// kept, so that the choice does not depend on the order of the input.
    pub fn one_row_each(&self, job: &Job) -> Result<RecordBatch> {
        let mut row_of_sample = vec![0; self.samples.len()];
        self.sample_of_row.iter().zip(0..).for_each(|(&sample, row)| row_of_sample[sample as usize] = row);
        if row_of_sample.len() < self.rows.num_rows() {
            let nulls_last = SortOptions { descending: false, nulls_first: false };
            let sort_field = |column: &ArrayRef| SortField::new_with_options(column.data_type().clone(), nulls_last);
            let converter = RowConverter::new(self.rows.columns().iter().map(sort_field).collect())?;
            let keys = converter.convert_columns(self.rows.columns())?;
            let mut differing = vec![false; row_of_sample.len()];
            for (row, &sample) in self.sample_of_row.iter().enumerate() {
                let kept_row = &mut row_of_sample[sample as usize];
                let order = keys.row(row).cmp(&keys.row(*kept_row as usize));
                differing[sample as usize] |= order.is_ne();
                *kept_row = if order.is_lt() { row as u32 } else { *kept_row };
            }
            if let count @ 1.. = differing.into_iter().filter(|&differs| differs).count() {
                job.notify(&format!("kept one row each for {} whose rows differ", plural(count, "sample")));
            }
        }
        Ok(take_record_batch(&self.rows, &UInt32Array::from(row_of_sample))?)
    }
}

/// Drops the columns that were read only in case one is the index time under another name. It is an error if one of them
/// holds dates, as text or as `YYYYMMDD`, since a fit would then see each patient's future.
fn without_candidates(rows: RecordBatch, relation: &str) -> Result<RecordBatch> {
    let mut kept = Vec::new();
    for (position, field) in rows.schema().fields().iter().enumerate() {
        let Some(name) = field.name().strip_prefix(CANDIDATE_PREFIX) else {
            kept.push(position);
            continue;
        };
        if holds_dates(rows.column(position))? {
            fail!("{}", INDEX_TIME_OF_LABELS.lookalike_advice(relation, name));
        }
    }
    Ok(rows.project(&kept)?)
}

/// Whether most values of a column of text or integers spell dates.
pub fn holds_dates(column: &dyn Array) -> Result<bool> {
    const INSPECTED_VALUES: usize = 100;
    let is_date = |text: &str| csv::is_date(text.trim()) || text.parse().is_ok_and(is_yyyymmdd);
    let values = read_texts(column)?;
    let filled: Vec<_> = values.iter().flatten().filter(|text| !text.trim().is_empty()).collect();
    let inspected = filled.iter().step_by(filled.len().div_ceil(INSPECTED_VALUES).max(1));
    Ok(2 * inspected.clone().filter(|text| is_date(text)).count() > inspected.count())
}

/// Reads a column of binary labels, written as booleans, as 0/1 or as -1/1. A column that has both 0 and -1 is refused,
/// because it may have three classes. `name` is the column to blame in an error.
pub fn read_classes(name: &str, column: &dyn Array) -> Result<Vec<Option<bool>>> {
    let values = read_numbers(column)?;
    let nulls = column.logical_nulls();
    let mut negative_value = None;
    let class = |(row, &value): (usize, &f64)| match value {
        _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(None),
        1.0 => Ok(Some(true)),
        0.0 | -1.0 if *negative_value.get_or_insert(value) == value => Ok(Some(false)),
        _ if value.is_nan() => fail!("{name} has the value NaN; make it null with nanvl({name}, NULL)"),
        0.0 | -1.0 => fail!("{name} has both 0 and -1; use one of them for the negative class, and NULL for no label"),
        _ => fail!(
            "{name} has the value {value}, but must be boolean, 0/1 or -1/1; compare it, as in ({name} = {value})"
        ),
    };
    values.iter().enumerate().map(class).collect()
}
