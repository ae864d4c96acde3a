//! Projects graphs onto fitted signatures, to find their coefficients.
//!
//! A sample's coefficients depend on its own graph alone, so they are the same in any batch.

use std::borrow::Borrow;
use std::ops::Range;

use fearless_simd::{Level, dispatch};
use ndarray::Array2;

use super::dense;
use super::model::Signatures;
use super::simplex::{ShiftedGram, SimplexSolver};
use crate::graph::{EdgeMap, Edges, Graphs};
use crate::{Control, Result, in_waves};

/// The result of [`Projector::project`].
pub struct Projection {
    /// The coefficients, as samples × signatures.
    pub coefficients: Array2<f64>,
    /// For each of the graphs' codes, how often it is an endpoint of an edge.
    pub code_uses: Vec<u64>,
    /// The number of samples that have none of the signatures' edges. They get the coefficients of an empty graph.
    pub unmatched: usize,
}

/// Signatures prepared for projecting any number of graphs that share a numbering of codes.
///
/// `S` is `Signatures` or `&Signatures`, so that a projector can either own or borrow them.
pub struct Projector<S> {
    signatures: S,
    prepared: Prepared,
}

impl<S: Borrow<Signatures>> Projector<S> {
    /// `translation` gives the graphs' number for each of the signatures' codes. The graphs' codes are below `codes`.
    pub fn new(signatures: S, translation: &[Option<u32>], codes: usize) -> Self {
        let prepared = Prepared::new(signatures.borrow(), translation, codes);
        Self { signatures, prepared }
    }

    pub fn signatures(&self) -> &Signatures {
        self.signatures.borrow()
    }

    /// Finds the coefficients of every graph. Guided signatures need each sample's score from their guide.
    pub fn project(&self, graphs: &Graphs, scores: Option<&[f64]>, control: &dyn Control) -> Result<Projection> {
        self.prepared.project(self.signatures(), graphs, scores, control)
    }

    /// The coefficients of `samples`, row by row, and how many of them have none of the signatures' edges.
    pub(crate) fn project_block(
        &self,
        edges: &Edges,
        samples: Range<usize>,
        scores: Option<&[f64]>,
    ) -> (Vec<f64>, usize) {
        self.prepared.project_block(self.signatures(), edges, samples, scores)
    }

    /// The row of the signatures' weights for each edge, in the graphs' numbering.
    pub(super) fn edge_rows(&self) -> &EdgeMap<u32> {
        &self.prepared.edge_rows
    }
}

/// What a [`Projector`] computes once from its signatures. It is not generic, so that its loops are compiled once, in
/// this crate.
struct Prepared {
    codes: usize,
    edge_rows: EdgeMap<u32>,
    gram: ShiftedGram,
}

impl Prepared {
    fn new(signatures: &Signatures, translation: &[Option<u32>], codes: usize) -> Self {
        let translate = |(row, &(source, target)): (usize, &(u32, u32))| {
            Some((row as u32, (translation[source as usize]?, translation[target as usize]?)))
        };
        let edge_rows = EdgeMap::new(codes, signatures.edges.iter().enumerate().filter_map(translate));
        let mut gram = dense::gram(signatures.weights.view());
        if let Some(guide) = &signatures.guide {
            gram.indexed_iter_mut().for_each(|((i, j), entry)| *entry += guide.weights[i] * guide.weights[j]);
        }
        Self { codes, edge_rows, gram: ShiftedGram::new(&gram) }
    }

    fn project(
        &self,
        signatures: &Signatures,
        graphs: &Graphs,
        scores: Option<&[f64]>,
        control: &dyn Control,
    ) -> Result<Projection> {
        let k = signatures.weights.ncols();
        control.reserve(graphs.samples() * k * size_of::<f64>())?;
        let project_chunk = |samples: &Range<usize>| {
            let edges = graphs.edges(samples.clone())?;
            let (block, unmatched) = self.project_block(signatures, &edges, samples.clone(), scores);
            Result::<_>::Ok((block, unmatched, edges))
        };
        let mut coefficients = Vec::with_capacity(graphs.samples() * k);
        let mut code_uses = vec![0; self.codes];
        let mut unmatched = 0;
        in_waves(&graphs.chunks(), control, project_chunk, |wave| {
            for (block, block_unmatched, edges) in wave {
                unmatched += block_unmatched;
                coefficients.extend(block);
                edges.fans.iter().for_each(|fan| code_uses[fan.source as usize] += fan.edges.len() as u64);
                edges.targets.iter().for_each(|&target| code_uses[target as usize] += 1);
            }
            Ok(())
        })?;
        let coefficients =
            Array2::from_shape_vec((graphs.samples(), k), coefficients).expect("one row for each sample");
        Ok(Projection { coefficients, code_uses, unmatched })
    }

    fn project_block(
        &self,
        signatures: &Signatures,
        edges: &Edges,
        samples: Range<usize>,
        scores: Option<&[f64]>,
    ) -> (Vec<f64>, usize) {
        let k = signatures.weights.ncols();
        let guide_and_scores = signatures.guide.as_ref().zip(scores);
        let bases = signatures.weights.as_standard_layout();
        let bases = bases.as_slice().expect("the layout is standard");
        let mut block = vec![0.0; samples.len() * k];
        let mut unmatched = 0;
        dispatch!(Level::new(), simd => {
            let mut simplex = SimplexSolver::new(simd, &self.gram);
            let mut products = vec![0.0; k];
            let mut matched_edges = Vec::new();
            let graphs = samples.clone().zip(edges.by_sample(samples));
            for ((sample, fans), coefficients) in graphs.zip(block.chunks_exact_mut(k)) {
                self.edge_rows.look_up_all(edges, fans, &mut matched_edges);
                unmatched += usize::from(matched_edges.is_empty());
                inner_products(&matched_edges, bases, &mut products);
                if let Some((guide, scores)) = guide_and_scores {
                    let entry = guide.entry(scores[sample]);
                    products.iter_mut().zip(&guide.weights).for_each(|(product, weight)| *product += entry * weight);
                }
                simplex.solve(&products, 0.0, coefficients);
            }
        });
        (block, unmatched)
    }
}

/// Sets `products` to a graph's inner product with each signature. Each of `edges` is a row of `bases` and a weight.
#[inline(always)]
fn inner_products(edges: &[(u32, f64)], bases: &[f32], products: &mut [f64]) {
    products.fill(0.0);
    for &(edge, weight) in edges {
        let row = &bases[edge as usize * products.len()..][..products.len()];
        products.iter_mut().zip(row).for_each(|(sum, &basis)| *sum += weight * f64::from(basis));
    }
}
