//! Coefficients of graphs on fitted signatures. A sample's depend on its own graph alone.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use ndarray::Array2;

use super::simplex::{Hull, Simplex};
use super::{Signatures, dense};
use crate::graph::{EdgeMap, Edges, Graphs};
use crate::{Control, Result, in_waves};

pub struct Projection {
    /// Samples × signatures.
    pub coefficients: Array2<f64>,
    /// For each of the graphs' codes, how many edges' ends it is.
    pub code_uses: Vec<u64>,
    /// Samples that have none of the signatures' edges. All get the coefficients of an empty graph.
    pub unmatched: usize,
}

/// What is the same for all graphs.
pub struct Projector<'a> {
    signatures: &'a Signatures,
    codes: usize,
    pub(super) positions: EdgeMap<u32>,
    hull: Hull,
}

impl<'a> Projector<'a> {
    /// `translation` gives the graphs' number for each of the signatures' codes. The graphs' codes are below `codes`.
    pub fn new(signatures: &'a Signatures, translation: &[Option<u32>], codes: usize) -> Self {
        let translate = |(position, &(source, target)): (usize, &(u32, u32))| {
            Some((position as u32, (translation[source as usize]?, translation[target as usize]?)))
        };
        let positions = EdgeMap::new(codes, signatures.edges.iter().enumerate().filter_map(translate));
        let mut gram = dense::gram(signatures.weights.view());
        if let Some(guide) = &signatures.guide {
            gram.indexed_iter_mut().for_each(|((i, j), entry)| *entry += guide.weights[i] * guide.weights[j]);
        }
        Self { signatures, codes, positions, hull: Hull::new(&gram) }
    }

    /// Guided signatures need each sample's score from their guide.
    pub fn project(&self, graphs: &Graphs, scores: Option<&[f64]>, control: &dyn Control) -> Result<Projection> {
        let (codes, k) = (self.codes, self.signatures.weights.ncols());
        control.reserve(graphs.samples() * k * size_of::<f64>())?;
        let make = |samples: &Range<usize>| {
            let edges = graphs.edges(samples.clone())?;
            let (block, unmatched) = self.project_block(&edges, samples.clone(), scores);
            Result::<_>::Ok((block, unmatched, edges))
        };
        let mut coefficients = Vec::with_capacity(graphs.samples() * k);
        let (mut code_uses, mut unmatched) = (vec![0; codes], 0);
        in_waves(&graphs.chunks(), control, make, |wave| {
            for (block, own_unmatched, edges) in wave {
                unmatched += own_unmatched;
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

    /// The coefficients of `samples`, row by row, and how many of them have none of the signatures' edges.
    pub(crate) fn project_block(
        &self,
        edges: &Edges,
        samples: Range<usize>,
        scores: Option<&[f64]>,
    ) -> (Vec<f64>, usize) {
        let (k, guide) = (self.signatures.weights.ncols(), self.signatures.guide.as_ref().zip(scores));
        let weights = self.signatures.weights.as_standard_layout();
        let weights = weights.as_slice().expect("the layout is standard");
        let (mut block, mut unmatched) = (vec![0.0; samples.len() * k], 0);
        dispatch!(Level::new(), simd => {
            let (mut simplex, mut pull, mut found) = (Simplex::new(simd, &self.hull), vec![0.0; k], Vec::new());
            let graphs = samples.clone().zip(edges.by_sample(samples));
            for ((sample, fans), own) in graphs.zip(block.chunks_exact_mut(k)) {
                self.positions.find(edges, fans, &mut found);
                unmatched += usize::from(found.is_empty());
                find_pull(&found, weights, &mut pull);
                if let Some((guide, scores)) = guide {
                    let entry = guide.entry(scores[sample]);
                    pull.iter_mut().zip(&guide.weights).for_each(|(pull, weight)| *pull += entry * weight);
                }
                simplex.solve(&pull, 0.0, own);
            }
        });
        (block, unmatched)
    }
}

#[inline(always)]
fn find_pull(found: &[(u32, f64)], weights: &[f32], pull: &mut [f64]) {
    pull.fill(0.0);
    for &(edge, weight) in found {
        let row = &weights[edge as usize * pull.len()..][..pull.len()];
        pull.iter_mut().zip(row).for_each(|(sum, &basis)| *sum += weight * f64::from(basis));
    }
}
