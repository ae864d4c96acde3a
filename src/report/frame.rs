//! A result's columns, by name.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use foldhash::HashMap;

/// Each with its name and its rows.
pub type Groups = Vec<(String, Vec<usize>)>;

#[derive(Clone, Copy)]
pub struct Frame<'a>(pub &'a RecordBatch);

impl<'a> Frame<'a> {
    pub fn column(&self, name: &str) -> Option<&'a ArrayRef> {
        let at = self.0.schema_ref().fields().iter().position(|own| own.name().eq_ignore_ascii_case(name))?;
        Some(self.0.column(at))
    }

    pub fn has(&self, name: &str) -> bool {
        self.column(name).is_some()
    }

    pub fn has_numbers(&self, name: &str) -> bool {
        self.column(name).is_some_and(|own| own.data_type().is_numeric() || *own.data_type() == DataType::Boolean)
    }

    /// NaN stands for null, and for every row of a column that has no numbers.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let Some(column) = self.column(name).filter(|_| self.has_numbers(name)) else {
            return Ok(vec![f64::NAN; self.0.num_rows()]);
        };
        let wide = cast(column, &DataType::Float64)?;
        Ok(wide.as_primitive::<Float64Type>().iter().map(|own| own.unwrap_or(f64::NAN)).collect())
    }

    /// Empty for null, and for every row of a column that is not there.
    pub fn texts(&self, name: &str) -> Result<Vec<String>> {
        let Some(column) = self.column(name) else { return Ok(vec![String::new(); self.0.num_rows()]) };
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
        Ok((0..column.len()).map(|row| formatter.value(row).to_string()).collect())
    }

    /// The rows that agree on those of the columns that are there, in order of first appearance. A group's name has
    /// each of its values after that column's prefix.
    pub fn groups(&self, columns: &[(&str, &str)]) -> Result<Groups> {
        let mut names = vec![String::new(); self.0.num_rows()];
        for (column, prefix) in columns.iter().filter(|(column, _)| self.has(column)) {
            for (name, value) in names.iter_mut().zip(self.texts(column)?).filter(|(_, value)| !value.is_empty()) {
                name.extend([if name.is_empty() { "" } else { ", " }, prefix, &value]);
            }
        }
        let (mut groups, mut positions) = (Groups::new(), HashMap::default());
        for (row, name) in names.into_iter().enumerate() {
            let at = *positions.entry(name).or_insert_with_key(|name: &String| {
                groups.push((name.clone(), Vec::new()));
                groups.len() - 1
            });
            groups[at].1.push(row);
        }
        Ok(groups)
    }

    pub fn samples(&self) -> Result<Groups> {
        self.groups(&[("patient_id", "Patient "), ("index_time", "at ")])
    }
}

/// Each name's total, the largest in size first.
pub fn ranked<K: Ord + std::hash::Hash + Clone>(values: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut totals = HashMap::<K, f64>::default();
    values.filter(|(_, value)| value.is_finite()).for_each(|(name, value)| *totals.entry(name).or_default() += value);
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()).then_with(|| a.0.cmp(&b.0)));
    totals
}
