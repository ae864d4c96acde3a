//! A jagged array: rows of different lengths, stored end to end as in a compressed sparse row (CSR) matrix.

use std::ops::{Index, Range};

use rayon::prelude::*;

/// A list of rows, each a slice of items. Indexing gives a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows<T> {
    /// Row `i` is `items[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    items: Vec<T>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl<T> Rows<T> {
    pub fn with_capacity(rows: usize, items: usize) -> Self {
        let mut bounds = Vec::with_capacity(rows + 1);
        bounds.push(0);
        Self { bounds, items: Vec::with_capacity(items) }
    }

    /// Makes the given number of rows, all with no items.
    pub fn empty(rows: usize) -> Self {
        Self { bounds: vec![0; rows + 1], items: Vec::new() }
    }

    /// Makes rows in which row `i` is `items[bounds[i]..bounds[i + 1]]`.
    pub fn from_bounds(bounds: Vec<usize>, items: Vec<T>) -> Self {
        assert!(bounds.first() == Some(&0) && bounds.last() == Some(&items.len()));
        Self { bounds, items }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the items of all rows, end to end.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// Returns the position of a row's first item in [`Self::items`].
    pub fn start(&self, row: usize) -> usize {
        self.bounds[row]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.len()).map(|row| &self[row])
    }

    /// Adds an item to the row that the next `end_row` closes.
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items.push(item);
    }

    #[inline]
    pub fn end_row(&mut self) {
        self.bounds.push(self.items.len());
    }

    pub fn push_row(&mut self, row: impl IntoIterator<Item = T>) {
        self.items.extend(row);
        self.end_row();
    }

    pub fn append(&mut self, other: &Self)
    where
        T: Copy,
    {
        let shift = self.items.len();
        self.bounds.extend(other.bounds[1..].iter().map(|end| end + shift));
        self.items.extend_from_slice(&other.items);
    }

    /// Builds the rows in parallel. `fill(row, buffer)` must append that row's items to the buffer. `items` is an
    /// estimate of their total number, which sets the size of the tasks.
    pub fn in_parallel(rows: usize, items: usize, fill: impl Fn(usize, &mut Vec<T>) + Sync) -> Self
    where
        T: Copy + Send,
    {
        const PART_ITEMS: usize = 8192;
        let rows_per_part = (PART_ITEMS * rows / items.max(1)).max(1);
        let build_part = |&first_row: &usize| {
            let mut part = Self::with_capacity(rows_per_part.min(rows), items.min(2 * PART_ITEMS));
            for row in first_row..rows.min(first_row + rows_per_part) {
                fill(row, &mut part.items);
                part.end_row();
            }
            part
        };
        let mut joined = Self::with_capacity(rows, items);
        let first_rows: Vec<_> = (0..rows).step_by(rows_per_part).collect();
        // Building a few parts at a time avoids holding every item twice.
        for wave in first_rows.chunks(16 * rayon::current_num_threads()) {
            let parts: Vec<_> = wave.par_iter().map(build_part).collect();
            parts.iter().for_each(|part| joined.append(part));
        }
        joined
    }

    /// Copies the given rows, in the given order.
    pub fn select(&self, rows: &[usize]) -> Self
    where
        T: Copy,
    {
        let mut chosen = Self::with_capacity(rows.len(), rows.iter().map(|&row| self[row].len()).sum());
        rows.iter().for_each(|&row| chosen.push_row(self[row].iter().copied()));
        chosen
    }

    /// Selects rows and filters their items, in place.
    ///
    /// New row `i` comes from old row `sources[i]`, or is empty if that is `None`. The sources must increase. Each item
    /// is replaced by what `change` returns for it, or dropped if that is `None`.
    pub fn keep(&mut self, sources: &[Option<usize>], change: impl Fn(T) -> Option<T>)
    where
        T: Copy,
    {
        let old_bounds = std::mem::replace(&mut self.bounds, vec![0]);
        let mut kept = 0;
        for source in sources {
            for position in source.map_or(0..0, |row| old_bounds[row]..old_bounds[row + 1]) {
                if let Some(item) = change(self.items[position]) {
                    self.items[kept] = item;
                    kept += 1;
                }
            }
            self.bounds.push(kept);
        }
        self.items.truncate(kept);
    }

    /// Cuts the rows into ranges of about `items` items each.
    pub fn chunks(&self, items: usize) -> Vec<Range<usize>> {
        let mut chunks = Vec::new();
        let mut start = 0;
        for end in 1..=self.len() {
            if self.bounds[end] - self.bounds[start] >= items || end == self.len() {
                chunks.push(start..end);
                start = end;
            }
        }
        chunks
    }

    /// Calls `change` on every row, in parallel.
    pub fn for_each_row(&mut self, change: impl Fn(&mut [T]) + Sync + Send)
    where
        T: Send,
    {
        let mut rest = self.items.as_mut_slice();
        let lengths = self.bounds.array_windows().map(|[start, end]| end - start);
        let rows: Vec<_> = lengths.filter_map(|length| rest.split_off_mut(..length)).collect();
        rows.into_par_iter().for_each(change);
    }

    /// Merges runs of adjacent items within each row, in place. `absorb(previous, item)` either merges `item` into
    /// `previous` and returns true, or returns false to keep both.
    pub fn merge_neighbours(&mut self, mut absorb: impl FnMut(&mut T, T) -> bool)
    where
        T: Copy,
    {
        let mut old_start = 0;
        let mut kept = 0;
        for end in &mut self.bounds[1..] {
            let new_start = kept;
            for position in old_start..*end {
                let item = self.items[position];
                if kept == new_start || !absorb(&mut self.items[kept - 1], item) {
                    self.items[kept] = item;
                    kept += 1;
                }
            }
            old_start = std::mem::replace(end, kept);
        }
        self.items.truncate(kept);
    }
}

impl<T> Index<usize> for Rows<T> {
    type Output = [T];

    #[inline(always)]
    fn index(&self, row: usize) -> &[T] {
        &self.items[self.bounds[row]..self.bounds[row + 1]]
    }
}

impl<T, Row: IntoIterator<Item = T>> FromIterator<Row> for Rows<T> {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut collected = Self::default();
        rows.into_iter().for_each(|row| collected.push_row(row));
        collected
    }
}
