//! Relations that list samples: a cohort, `labels` or `patients`.

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{SortOptions, take_record_batch};
use arrow::row::{RowConverter, SortField};

use super::columns::{
    INDEX_TIME_OF_LABELS, LABEL, PATIENT_ID, SAMPLE_WEIGHT, complete_rows, present, read_numbers, show,
};
use super::samples::{KEY_COLUMNS, SampleKey, Samples};
use crate::engine::{Input, Job, Others, Result, Shape, fail, plural};

pub const LABELS: Shape =
    Shape { columns: &[PATIENT_ID, INDEX_TIME_OF_LABELS, LABEL, SAMPLE_WEIGHT], others: Others::Ignored };

pub struct Population {
    /// The rows that have an id, and an index time if the relation has that column.
    pub rows: RecordBatch,
    pub samples: Samples,
    pub sample_of_row: Vec<u32>,
}

impl Population {
    pub fn read(input: Input, key: &SampleKey) -> Result<Self> {
        let (job, relation, required) = (input.job, input.name, present(&input.schema(), &KEY_COLUMNS));
        let (rows, skipped) = complete_rows(input.collect()?, &required)?;
        job.report_skipped(relation, skipped, &required);
        let (samples, sample_of_row) = key.group(&rows)?;
        Ok(Self { rows, samples, sample_of_row })
    }

    /// Each sample's label, if one of its rows has one.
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

    /// The samples that a fit can use, with their labels.
    pub fn labelled(&self, job: &Job) -> Result<Vec<(usize, bool)>> {
        let labelled: Vec<_> =
            self.labels()?.into_iter().enumerate().filter_map(|(at, label)| Some((at, label?))).collect();
        if labelled.is_empty() {
            fail!("`labels` is empty, or has only nulls, so there is nothing to fit");
        }
        if let unlabelled @ 1.. = self.samples.len() - labelled.len() {
            job.notify(&format!("left out {} with a null label", plural(unlabelled, "sample")));
        }
        Ok(labelled)
    }

    /// The `sample_weight` of each of the `labelled` samples, if the relation has that column.
    pub fn weights(&self, labelled: impl Iterator<Item = usize>) -> Result<Option<Vec<f64>>> {
        let Some(column) = self.rows.column_by_name("sample_weight") else { return Ok(None) };
        let (values, nulls) = (read_numbers(column)?, column.logical_nulls());
        let value_at = |row: usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| values[row]);
        let mut row_of_sample = vec![None; self.samples.len()];
        for (row, &sample) in self.sample_of_row.iter().enumerate() {
            let earlier = row_of_sample[sample as usize].replace(row);
            if earlier.is_some_and(|earlier| value_at(earlier).map(f64::to_bits) != value_at(row).map(f64::to_bits)) {
                fail!("{} has two values of sample_weight; keep one", self.samples.describe(sample as usize));
            }
        }
        let weight = |sample: usize| {
            let row = row_of_sample[sample].expect("every sample has a row");
            match value_at(row) {
                Some(weight) if (1e-30..=1e30).contains(&weight) => Ok(weight),
                found => fail!(
                    "{} has the sample_weight {}; give it a number above 0, or leave the sample out",
                    self.samples.describe(sample),
                    found.map_or("NULL".into(), |_| show(column, row))
                ),
            }
        };
        labelled.map(weight).collect::<Result<_>>().map(Some)
    }

    /// As [`Self::weights`], with a mean of 1, so that `c` means what it does with no weights.
    pub fn weights_to_fit(&self, labelled: &[(usize, bool)]) -> Result<Option<Vec<f64>>> {
        Ok(self.weights(labelled.iter().map(|&(sample, _)| sample))?.map(|weights| {
            let mean = weights.iter().sum::<f64>() / weights.len() as f64;
            weights.iter().map(|weight| weight / mean).collect()
        }))
    }

    /// One row for each sample, in their order. Of rows that differ, it is the one that sorts first.
    pub fn one_row_each(&self, job: &Job) -> Result<RecordBatch> {
        let mut chosen = vec![0; self.samples.len()];
        self.sample_of_row.iter().zip(0..).for_each(|(&sample, row)| chosen[sample as usize] = row);
        if chosen.len() < self.rows.num_rows() {
            let values_first = SortOptions { descending: false, nulls_first: false };
            let field = |column: &ArrayRef| SortField::new_with_options(column.data_type().clone(), values_first);
            let keys = RowConverter::new(self.rows.columns().iter().map(field).collect())?
                .convert_columns(self.rows.columns())?;
            let mut differing = vec![false; chosen.len()];
            for (row, &sample) in self.sample_of_row.iter().enumerate() {
                let best = &mut chosen[sample as usize];
                let order = keys.row(row).cmp(&keys.row(*best as usize));
                differing[sample as usize] |= order.is_ne();
                *best = if order.is_lt() { row as u32 } else { *best };
            }
            if let count @ 1.. = differing.into_iter().filter(|&differs| differs).count() {
                job.notify(&format!("kept one row each for {} whose rows differ", plural(count, "sample")));
            }
        }
        Ok(take_record_batch(&self.rows, &UInt32Array::from(chosen))?)
    }
}

/// Boolean, 0/1 or -1/1. Both 0 and -1 in one column would be a third class.
pub fn read_classes(name: &str, column: &dyn Array) -> Result<Vec<Option<bool>>> {
    let (values, nulls) = (read_numbers(column)?, column.logical_nulls());
    let mut negative = None;
    let class = |(row, &value): (usize, &f64)| match value {
        _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Ok(None),
        1.0 => Ok(Some(true)),
        0.0 | -1.0 if *negative.get_or_insert(value) == value => Ok(Some(false)),
        _ if value.is_nan() => fail!("{name} has the value NaN; make it null with nanvl({name}, NULL)"),
        0.0 | -1.0 => fail!("{name} has both 0 and -1; use one of them for the negative class, and NULL for no label"),
        _ => fail!(
            "{name} has the value {value}, but must be boolean, 0/1 or -1/1; compare it, as in ({name} = {value})"
        ),
    };
    values.iter().enumerate().map(class).collect()
}
