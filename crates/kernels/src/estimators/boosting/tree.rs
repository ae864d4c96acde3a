//! Grows one tree, a level at a time.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::bins::{BINS, BinnedColumn, row_and_bin};
use super::splits::{Derivatives, Histogram, Split, SplitRules};
use crate::estimators::forest::Node;

pub const MAX_DEPTH: usize = 6;
/// The most nodes that a level of splits can have.
const MAX_WIDTH: usize = 1 << (MAX_DEPTH - 1);
/// A thread is given columns with about this many rows in all, so that a small fit is not spent on handing out work.
const ROWS_PER_TASK: usize = 200_000;

#[derive(Clone, Copy, Debug)]
pub struct TreeShape {
    pub depth: usize,
    /// How many columns each level looks at.
    pub columns_per_level: usize,
    pub learning_rate: f64,
    pub rules: SplitRules,
}

pub struct TreeGrower<'a> {
    pub columns: &'a [BinnedColumn],
    pub shape: TreeShape,
    /// These rows are led down the tree, but have no say in it.
    pub held_out: Range<usize>,
    pub rng: ChaCha8Rng,
}

impl TreeGrower<'_> {
    /// Grows a tree that follows the rows' `derivatives`, and adds its values to their `scores`. Its inputs are positions
    /// in the feature matrix.
    pub fn grow(&mut self, derivatives: &[Derivatives], scores: &mut [f64]) -> Vec<Node> {
        let TreeShape { learning_rate, rules, .. } = self.shape;
        let node_with = |sums| Node { value: learning_rate * rules.leaf_value(sums), ..Node::default() };
        let training = derivatives[..self.held_out.start].iter().chain(&derivatives[self.held_out.end..]);
        let root_sums = training.fold(Derivatives::default(), |sums, &row| sums + row);
        let mut nodes = vec![node_with(root_sums)];
        // Each node that has no children yet, with its sums. Each row knows its node by its position here.
        let mut leaves = vec![(0, root_sums)];
        let mut leaf_of_row = vec![0; scores.len()];
        for _ in 0..self.shape.depth {
            let splits = self.best_splits(&leaves, &leaf_of_row, derivatives);
            let mut next_leaves = Vec::new();
            let mut first_successors = Vec::new();
            for (&(node, sums), split) in leaves.iter().zip(&splits) {
                first_successors.push(next_leaves.len() as u8);
                let Some(split) = split else {
                    next_leaves.push((node, sums));
                    continue;
                };
                let column = &self.columns[split.column];
                nodes[node] = Node {
                    left_child: nodes.len() as u32,
                    input: column.position,
                    threshold: column.cuts[split.last_left_bin],
                    missing_goes_left: split.missing_goes_left,
                    value: nodes[node].value,
                };
                for child_sums in [split.left, sums - split.left] {
                    next_leaves.push((nodes.len(), child_sums));
                    nodes.push(node_with(child_sums));
                }
            }
            leaf_of_row = self.descend(&leaf_of_row, &splits, &first_successors);
            leaves = next_leaves;
        }
        scores.iter_mut().zip(leaf_of_row).for_each(|(score, leaf)| *score += nodes[leaves[usize::from(leaf)].0].value);
        nodes
    }

    /// For each leaf, its best split among a random few columns.
    fn best_splits(
        &mut self,
        leaves: &[(usize, Derivatives)],
        leaf_of_row: &[u8],
        derivatives: &[Derivatives],
    ) -> Vec<Option<Split>> {
        let chosen = rand::seq::index::sample(&mut self.rng, self.columns.len(), self.shape.columns_per_level);
        let candidates: Vec<(usize, f64)> = chosen.into_iter().map(|column| (column, self.rng.random())).collect();
        let search = |candidates: &[(usize, f64)]| {
            let mut histograms = Box::new([[Derivatives::default(); BINS]; MAX_WIDTH]);
            let mut best = vec![None; leaves.len()];
            for &(number, random) in candidates {
                let column = &self.columns[number];
                histograms[..leaves.len()].as_flattened_mut().fill(Derivatives::default());
                for cells in column.cells_outside(&self.held_out) {
                    add_to_histograms(cells, leaf_of_row, derivatives, &mut histograms);
                }
                for (leaf, &(_, sums)) in leaves.iter().enumerate() {
                    // Steps of the golden ratio give the leaves thresholds that are spread evenly.
                    let random = (random + 0.618_034 * leaf as f64).fract();
                    best[leaf] = better(
                        best[leaf],
                        self.shape.rules.best_split((number, column), &histograms[leaf], sums, random),
                    );
                }
            }
            best
        };
        let by_task: Vec<_> = candidates.par_chunks(ROWS_PER_TASK.div_ceil(derivatives.len())).map(search).collect();
        (0..leaves.len()).map(|leaf| by_task.iter().fold(None, |best, splits| better(best, splits[leaf]))).collect()
    }

    /// Moves each row to its leaf on the next level. A leaf that has split has two successors there, and any other has one.
    fn descend(&self, leaf_of_row: &[u8], splits: &[Option<Split>], first_successors: &[u8]) -> Vec<u8> {
        let absent_goes_right = |split: &Split| split.goes_right(self.columns[split.column].absent_bin);
        let successors = splits.iter().zip(first_successors);
        let if_absent: Vec<_> =
            successors.map(|(split, first)| first + u8::from(split.as_ref().is_some_and(absent_goes_right))).collect();
        let mut next: Vec<_> = leaf_of_row.iter().map(|&leaf| if_absent[usize::from(leaf)]).collect();
        for (leaf, split) in splits.iter().enumerate() {
            let Some(split) = split else { continue };
            let by_bin: [u8; BINS] =
                std::array::from_fn(|bin| first_successors[leaf] + u8::from(split.goes_right(bin)));
            for (row, bin) in self.columns[split.column].cells.iter().map(|&cell| row_and_bin(cell)) {
                next[row] =
                    std::hint::select_unpredictable(usize::from(leaf_of_row[row]) == leaf, by_bin[bin], next[row]);
            }
        }
        next
    }
}

/// Nearly all of a fit's time is spent here.
fn add_to_histograms(
    cells: &[u32],
    leaf_of_row: &[u8],
    derivatives: &[Derivatives],
    histograms: &mut [Histogram; MAX_WIDTH],
) {
    // Slices of one length need only one bounds check for each cell.
    let leaf_of_row = &leaf_of_row[..derivatives.len()];
    for &cell in cells {
        let (row, bin) = row_and_bin(cell);
        histograms[usize::from(leaf_of_row[row]) % MAX_WIDTH][bin] += derivatives[row];
    }
}

/// The first of equals wins.
fn better(first: Option<Split>, second: Option<Split>) -> Option<Split> {
    let gain = |split: Option<Split>| split.map_or(0.0, |split| split.gain);
    if gain(second) > gain(first) { second } else { first }
}
