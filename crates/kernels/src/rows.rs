//! Rows of different lengths in one allocation.

use std::ops::{Index, Range};

use rayon::prelude::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Rows<T> {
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

    /// Rows with no items.
    pub fn empty(rows: usize) -> Self {
        Self { bounds: vec![0; rows + 1], items: Vec::new() }
    }

    /// Row `i` is `items[bounds[i]..bounds[i + 1]]`.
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

    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The position of a row's first item.
    pub fn start(&self, row: usize) -> usize {
        self.bounds[row]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.len()).map(|row| &self[row])
    }

    /// Adds to the row that the next `end_row` closes.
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

    /// `fill` adds a row's items to the end of its argument. There are about `items` in all.
    pub fn in_parallel(rows: usize, items: usize, fill: impl Fn(usize, &mut Vec<T>) + Sync) -> Self
    where
        T: Copy + Send,
    {
        const PART_ITEMS: usize = 8192;
        let step = (PART_ITEMS * rows / items.max(1)).max(1);
        let part = |&first: &usize| {
            let mut part = Self::with_capacity(step.min(rows), items.min(2 * PART_ITEMS));
            for row in first..rows.min(first + step) {
                fill(row, &mut part.items);
                part.end_row();
            }
            part
        };
        let (mut all, firsts) = (Self::with_capacity(rows, items), (0..rows).step_by(step).collect::<Vec<_>>());
        for wave in firsts.chunks(16 * rayon::current_num_threads()) {
            wave.par_iter().map(part).collect::<Vec<_>>().iter().for_each(|part| all.append(part));
        }
        all
    }

    pub fn select(&self, rows: &[usize]) -> Self
    where
        T: Copy,
    {
        let mut chosen = Self::with_capacity(rows.len(), rows.iter().map(|&row| self[row].len()).sum());
        rows.iter().for_each(|&row| chosen.push_row(self[row].iter().copied()));
        chosen
    }

    /// Becomes the rows `sources`, which rise, with the items that `change` keeps. `None` is an empty row.
    pub fn keep(&mut self, sources: &[Option<usize>], change: impl Fn(T) -> Option<T>)
    where
        T: Copy,
    {
        let (old, mut kept) = (std::mem::replace(&mut self.bounds, vec![0]), 0);
        for source in sources {
            for at in source.map_or(0..0, |row| old[row]..old[row + 1]) {
                if let Some(item) = change(self.items[at]) {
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

    pub fn for_each_row(&mut self, change: impl Fn(&mut [T]) + Sync + Send)
    where
        T: Send,
    {
        let mut rest = self.items.as_mut_slice();
        let lengths = self.bounds.windows(2).map(|row| row[1] - row[0]);
        let rows: Vec<_> = lengths.filter_map(|length| rest.split_off_mut(..length)).collect();
        rows.into_par_iter().for_each(change);
    }

    /// Folds each item into the one before it in its row, wherever `absorb` says that it did so.
    pub fn merge_neighbours(&mut self, mut absorb: impl FnMut(&mut T, T) -> bool)
    where
        T: Copy,
    {
        let (mut read, mut kept) = (0, 0);
        for end in &mut self.bounds[1..] {
            let first = kept;
            for at in read..*end {
                let item = self.items[at];
                if kept == first || !absorb(&mut self.items[kept - 1], item) {
                    self.items[kept] = item;
                    kept += 1;
                }
            }
            read = std::mem::replace(end, kept);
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
        let mut all = Self::default();
        rows.into_iter().for_each(|row| all.push_row(row));
        all
    }
}
