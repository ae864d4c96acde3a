//! The accumulator of all our aggregates. It keeps the rows as they came, with each one's group, and sorts them by
//! group at the end. Its partial state, which DataFusion passes between partitions, is a list of each column's values.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, LargeListArray, RecordBatch, UInt64Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat_batches, filter_record_batch, take_record_batch};
use arrow::datatypes::{Field, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::aggregate::{Aggregate, Groups};
use super::arguments::Arguments;
use super::notices::Notices;
use super::wording::{alternatives, plural};

/// Counts the rows that were skipped for a null, and tells the user when it is dropped.
pub struct SkippedRows {
    declaration: &'static Aggregate,
    notices: Arc<Notices>,
    rows: AtomicUsize,
}

impl SkippedRows {
    pub fn new(declaration: &'static Aggregate, notices: Arc<Notices>) -> Self {
        Self { declaration, notices, rows: AtomicUsize::new(0) }
    }
}

impl Drop for SkippedRows {
    fn drop(&mut self) {
        if let rows @ 1.. = *self.rows.get_mut() {
            let names: Vec<_> = self.declaration.columns.iter().map(|column| column.name).collect();
            let message = format!("skipped {} with a null {}", plural(rows, "row"), alternatives(&names));
            self.notices.tell(self.declaration.name, &message);
        }
    }
}

pub struct GroupRows {
    declaration: &'static Aggregate,
    arguments: Arguments,
    schema: SchemaRef,
    skipped: Arc<SkippedRows>,
    batches: Vec<RecordBatch>,
    group_of_row: Vec<u32>,
    group_count: usize,
}

impl GroupRows {
    pub fn new(
        declaration: &'static Aggregate,
        arguments: Arguments,
        schema: SchemaRef,
        skipped: Arc<SkippedRows>,
    ) -> Self {
        Self { declaration, arguments, schema, skipped, batches: Vec::new(), group_of_row: Vec::new(), group_count: 1 }
    }

    /// Returns the rows that pass `filter` and have no null, and a mask that says which they were.
    fn usable_rows(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<(RecordBatch, BooleanArray)> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), values[..self.schema.fields().len()].to_vec())?;
        let mut kept = NullBuffer::new_valid(batch.num_rows());
        // Narrows `kept` to the rows that are set in a mask, and returns how many have been dropped so far.
        let mut require = |valid: Option<NullBuffer>| {
            kept = NullBuffer::union(Some(&kept), valid.as_ref()).unwrap_or_else(|| kept.clone());
            kept.null_count()
        };
        require(filter.and_then(Array::logical_nulls));
        let filtered_out = require(filter.map(|filter| filter.values().clone().into()));
        let dropped = batch.columns().iter().fold(0, |_, column| require(column.logical_nulls()));
        self.skipped.rows.fetch_add(dropped - filtered_out, Ordering::Relaxed);
        let kept = BooleanArray::new(kept.into_inner(), None);
        Ok((filter_record_batch(&batch, &kept)?, kept))
    }

    /// Adds input rows. `group` gives the group of each row of `values`.
    fn update(
        &mut self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
        group: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let (batch, kept) = self.usable_rows(values, filter)?;
        self.group_of_row.extend(kept.values().set_indices().map(|row| group(row) as u32));
        self.batches.push(batch);
        Ok(())
    }

    /// Adds partial states. `group` gives the group of each list in `states`.
    fn merge(&mut self, states: &[ArrayRef], group: impl Fn(usize) -> usize) -> Result<()> {
        for (list, length) in states[0].as_list::<i64>().offsets().lengths().enumerate() {
            self.group_of_row.extend(std::iter::repeat_n(group(list) as u32, length));
        }
        let items = states.iter().map(|state| {
            let lists = state.as_list::<i64>();
            let (start, end) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
            lists.values().slice(start, end - start)
        });
        self.batches.push(RecordBatch::try_new(Arc::clone(&self.schema), items.collect())?);
        Ok(())
    }

    /// Returns the rows of the first `count` groups, put in order of group by a counting sort. They also stay in
    /// `self`.
    fn first_groups(&mut self, count: usize) -> Result<Groups> {
        let rows = concat_batches(&self.schema, &self.batches)?;
        self.batches = vec![rows.clone()];
        if self.group_count == 1 && count == 1 {
            return Ok(Groups { bounds: vec![0, rows.num_rows()], columns: rows.columns().to_vec() });
        }
        let emitted =
            || self.group_of_row.iter().map(|&group| group as usize).enumerate().filter(|&(_, group)| group < count);
        let mut bounds = vec![0; count + 1];
        for (_, group) in emitted() {
            bounds[group + 1] += 1;
        }
        for group in 0..count {
            bounds[group + 1] += bounds[group];
        }
        let mut next_slot = bounds.clone();
        let mut order = vec![0; bounds[count]];
        for (row, group) in emitted() {
            order[next_slot[group]] = row as u64;
            next_slot[group] += 1;
        }
        Ok(Groups { bounds, columns: take_record_batch(&rows, &UInt64Array::from(order))?.columns().to_vec() })
    }

    /// Removes the groups to be emitted, and numbers the others from zero again.
    fn take_groups(&mut self, emit: EmitTo) -> Result<Groups> {
        let count = match emit {
            EmitTo::All => self.group_count,
            EmitTo::First(count) => count,
        };
        let groups = self.first_groups(count)?;
        let remains: Vec<_> = self.group_of_row.iter().map(|&group| group as usize >= count).collect();
        self.batches = vec![filter_record_batch(&self.batches[0], &remains.into())?];
        self.group_of_row = self.group_of_row.iter().filter_map(|group| group.checked_sub(count as u32)).collect();
        self.group_count -= count;
        Ok(groups)
    }

    fn finish(&self, groups: &Groups) -> Result<ArrayRef> {
        (self.declaration.finish)(&self.arguments, groups)
            .map_err(|failure| failure.in_execution(self.declaration.name))
    }

    /// An estimate, which counts a value of variable width as 16 bytes.
    fn bytes(&self) -> usize {
        let width = |field: &Arc<Field>| field.data_type().primitive_width().unwrap_or(size_of::<u128>());
        self.group_of_row.len() * (size_of::<u32>() + self.schema.fields().iter().map(width).sum::<usize>())
    }
}

/// Turns groups into partial states: for each column, an array with one list for each group.
fn partial_states(groups: Groups) -> Vec<ArrayRef> {
    let offsets = OffsetBuffer::from_lengths(groups.ranges().map(|rows| rows.len()));
    let list = |column: ArrayRef| {
        let item = Field::new_list_field(column.data_type().clone(), true);
        Arc::new(LargeListArray::new(Arc::new(item), offsets.clone(), column, None)) as ArrayRef
    };
    groups.columns.into_iter().map(list).collect()
}

impl GroupsAccumulator for GroupRows {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        self.update(values, filter, |row| groups[row])
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.group_count = group_count;
        self.merge(states, |row| groups[row])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let groups = self.take_groups(emit)?;
        self.finish(&groups)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.take_groups(emit).map(partial_states)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (batch, kept) = self.usable_rows(values, filter)?;
        let ends = kept.values().iter().scan(0, |end, kept| {
            *end += usize::from(kept);
            Some(*end)
        });
        Ok(partial_states(Groups {
            bounds: std::iter::once(0).chain(ends).collect(),
            columns: batch.columns().to_vec(),
        }))
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}

/// The accumulator of a single group. A window evaluates it repeatedly, so evaluating keeps the rows.
impl Accumulator for GroupRows {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.update(values, None, |_| 0)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.merge(states, |_| 0)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let group = self.first_groups(1)?;
        ScalarValue::try_from_array(&self.finish(&group)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        partial_states(self.first_groups(1)?).iter().map(|list| ScalarValue::try_from_array(list, 0)).collect()
    }

    fn size(&self) -> usize {
        self.bytes()
    }
}

impl fmt::Debug for GroupRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.declaration.name)
    }
}
