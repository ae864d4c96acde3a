//! Reads the columns of a result by name, and groups its rows, for the code that draws it.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use foldhash::HashMap;

/// Rows that agree on some columns.
pub struct Group {
    /// The values that the rows share, written for a reader, such as "Patient 7, at 2020-01-01".
    pub name: String,
    pub rows: Vec<usize>,
}

/// A result whose columns are looked up by name, in any case.
#[derive(Clone, Copy)]
pub struct Frame<'a>(pub &'a RecordBatch);

impl<'a> Frame<'a> {
    pub fn row_count(&self) -> usize {
        self.0.num_rows()
    }

    pub fn column(&self, name: &str) -> Option<&'a ArrayRef> {
        let index = self.0.schema_ref().fields().iter().position(|field| field.name().eq_ignore_ascii_case(name))?;
        Some(self.0.column(index))
    }

    pub fn has(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    /// Whether the column is there, and holds numbers or booleans.
    pub fn has_numbers(&self, name: &str) -> bool {
        self.column(name)
            .is_some_and(|column| column.data_type().is_numeric() || *column.data_type() == DataType::Boolean)
    }

    /// Returns a column as numbers. NaN stands for null, and for every row if the column is missing or has no numbers.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let Some(column) = self.column(name).filter(|_| self.has_numbers(name)) else {
            return Ok(vec![f64::NAN; self.row_count()]);
        };
        let doubles = cast(column, &DataType::Float64)?;
        Ok(doubles.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect())
    }

    /// Returns a column as text. The text is empty for null, and for every row if the column is missing.
    pub fn texts(&self, name: &str) -> Result<Vec<String>> {
        let Some(column) = self.column(name) else { return Ok(vec![String::new(); self.row_count()]) };
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
        Ok((0..column.len()).map(|row| formatter.value(row).to_string()).collect())
    }

    /// Groups the rows by those of `columns` that are there, in order of first appearance. Each column is given with a
    /// prefix, which goes before its value in a group's name.
    pub fn groups(&self, columns: &[(&str, &str)]) -> Result<Vec<Group>> {
        let mut names = vec![String::new(); self.row_count()];
        for (column, prefix) in columns.iter().filter(|(column, _)| self.has(column)) {
            for (name, value) in names.iter_mut().zip(self.texts(column)?).filter(|(_, value)| !value.is_empty()) {
                name.extend([if name.is_empty() { "" } else { ", " }, prefix, &value]);
            }
        }
        let mut groups = Vec::new();
        let mut positions = HashMap::default();
        for (row, name) in names.into_iter().enumerate() {
            let position = *positions.entry(name).or_insert_with_key(|name: &String| {
                groups.push(Group { name: name.clone(), rows: Vec::new() });
                groups.len() - 1
            });
            groups[position].rows.push(row);
        }
        Ok(groups)
    }

    /// Groups the rows by sample, which is a patient at an index time.
    pub fn samples(&self) -> Result<Vec<Group>> {
        self.groups(&[("patient_id", "Patient "), ("index_time", "at ")])
    }
}

/// Sorts groups by name, with shorter names first, so that "Group 2" comes before "Group 10".
pub fn sort_naturally(groups: &mut [Group]) {
    groups.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
}

/// Adds up the finite values of each key, and returns the totals with the largest in magnitude first.
pub fn ranked_totals<K: Ord + std::hash::Hash + Clone>(values: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut totals = HashMap::<K, f64>::default();
    for (key, value) in values.filter(|(_, value)| value.is_finite()) {
        *totals.entry(key).or_default() += value;
    }
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()).then_with(|| a.0.cmp(&b.0)));
    totals
}
