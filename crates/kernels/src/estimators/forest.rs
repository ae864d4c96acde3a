//! Decision trees whose leaves add up to a score.
//!
//! Every node has a value, and a root's is zero. A step down a tree changes the value, and that change is credited to the feature
//! which decided the step. So the contributions of the features add up exactly to the score.
//!
//! The part `tree_input` has [a row for each column](super::stored_columns) that a tree tests, with its number among the inputs.
//! The part `tree` has a row for each tree, with the five fields of each [`Node`] in turn.

use std::collections::BTreeMap;

use super::stored_columns::Layout;
use crate::Result;
use crate::classifier::Feature;
use crate::features::featurizer::BlockId;
use crate::stored::{ModelRows, Row, damaged};

const INPUT_PART: &str = "tree_input";
const PART: &str = "tree";

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    /// The position of the left child, which the right child follows. This is zero for a leaf.
    pub left_child: u32,
    /// The number of the input that the node tests.
    pub input: u32,
    /// A value goes left unless it is above this.
    pub threshold: f64,
    pub missing_goes_left: bool,
    pub value: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Forest {
    /// The block and the column of each input.
    inputs: Vec<(BlockId, u32)>,
    /// For each block that has inputs, the input of each column. Columns past the end have none.
    input_of_column: BTreeMap<BlockId, Vec<Option<u32>>>,
    /// The nodes of each tree, with the root first.
    trees: Vec<Vec<Node>>,
}

impl Node {
    #[inline]
    fn child(&self, inputs: &[f64]) -> usize {
        let value = inputs[self.input as usize];
        let goes_right = (value > self.threshold) | (value.is_nan() & !self.missing_goes_left);
        self.left_child as usize + usize::from(goes_right)
    }
}

impl Forest {
    pub fn inputs(&self) -> &[(BlockId, u32)] {
        &self.inputs
    }

    pub fn tree_count(&self) -> usize {
        self.trees.len()
    }

    pub fn uses(&self, block: BlockId) -> bool {
        self.input_of_column.contains_key(&block)
    }

    /// Adds a tree whose values are multiplied by `factor`. `column_of` says which column each of its inputs is.
    pub fn add_tree(&mut self, nodes: &[Node], factor: f64, column_of: impl Fn(u32) -> (BlockId, u32)) {
        let copy = |node: &Node| {
            let input = if node.left_child == 0 { 0 } else { self.input_for(column_of(node.input)) };
            Node { input, value: factor * node.value, ..*node }
        };
        let tree = nodes.iter().map(copy).collect();
        self.trees.push(tree);
    }

    /// Adds `factor` times the score of `other` to this forest's score.
    pub fn add(&mut self, other: &Self, factor: f64) {
        other.trees.iter().for_each(|tree| self.add_tree(tree, factor, |input| other.inputs[input as usize]));
    }

    fn input_for(&mut self, (block, column): (BlockId, u32)) -> u32 {
        let of_block = self.input_of_column.entry(block).or_default();
        of_block.resize(of_block.len().max(column as usize + 1), None);
        *of_block[column as usize].get_or_insert_with(|| {
            self.inputs.push((block, column));
            self.inputs.len() as u32 - 1
        })
    }

    /// Copies a sample's cells of one block into its `inputs`, and returns how many of them the trees test.
    pub fn set_inputs(&self, block: BlockId, row: &[Feature], inputs: &mut [f64]) -> usize {
        let input_of_column = &self.input_of_column[&block];
        let tested = row.iter().filter_map(|cell| Some(((*input_of_column.get(cell.column as usize)?)?, cell.value)));
        tested.map(|(input, value)| inputs[input as usize] = value).count()
    }

    pub fn score(&self, inputs: &[f64]) -> f64 {
        let leaf_value = |tree: &Vec<Node>| {
            let mut node = &tree[0];
            while node.left_child != 0 {
                node = &tree[node.child(inputs)];
            }
            node.value
        };
        self.trees.iter().map(leaf_value).sum()
    }

    /// What each input adds to the score.
    pub fn contributions(&self, inputs: &[f64]) -> Vec<f64> {
        let mut contributions = vec![0.0; inputs.len()];
        for tree in &self.trees {
            let mut node = &tree[0];
            while node.left_child != 0 {
                let child = &tree[node.child(inputs)];
                contributions[node.input as usize] += child.value - node.value;
                node = child;
            }
        }
        contributions
    }

    pub fn store(&self, rows: &mut ModelRows, layout: &Layout) {
        for (input, &(block, column)) in self.inputs.iter().enumerate() {
            layout.store(rows, INPUT_PART, block, column, input as f64);
        }
        let fields = |node: &Node| {
            [node.left_child.into(), node.input.into(), node.threshold, node.missing_goes_left.into(), node.value]
        };
        for (number, tree) in self.trees.iter().enumerate() {
            rows.add(PART, &format!("{number:08}"), "", tree.iter().flat_map(fields));
        }
    }

    pub fn load(rows: &ModelRows, layout: &Layout) -> Result<Self> {
        let mut input_rows: Vec<_> = rows.part(INPUT_PART, 3)?.iter().collect();
        input_rows.sort_by(|a, b| a.numbers[2].total_cmp(&b.numbers[2]));
        let columns: Vec<_> = input_rows.into_iter().map(|row| layout.find(row)).collect::<Result<_>>()?;
        let mut forest = Self::default();
        for row in rows.ragged_part(PART) {
            forest.add_tree(&read_tree(row, columns.len())?, 1.0, |input| columns[input as usize]);
        }
        Ok(forest)
    }
}

fn read_tree(row: &Row, input_count: usize) -> Result<Vec<Node>> {
    let node = |&[left_child, input, threshold, missing_goes_left, value]: &[f64; 5]| Node {
        left_child: left_child as u32,
        input: input as u32,
        threshold,
        missing_goes_left: missing_goes_left == 1.0,
        value,
    };
    let nodes: Vec<_> = row.numbers.as_chunks().0.iter().map(node).collect();
    // Children come after their parent, so every walk ends.
    let is_sound = |(position, node): (usize, &Node)| {
        node.left_child == 0
            || ((position + 1..nodes.len() - 1).contains(&(node.left_child as usize))
                && (node.input as usize) < input_count)
    };
    if nodes.is_empty() || !nodes.iter().enumerate().all(is_sound) {
        return Err(damaged(PART));
    }
    Ok(nodes)
}
