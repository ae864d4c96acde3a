//! The guide of `signature_fit`, which has graphs and no events: a ridge logistic model on the common edges.

use std::ops::Range;

use crate::classifier::{self, Feature, Linear, Loss, Options};
use crate::features::edges::{EDGE_FACTOR, EdgeColumns, GraphEdges};
use crate::features::featurizer::Featurizer;
use crate::folds::pick;
use crate::graph::Graphs;
use crate::outcome::Outcome;
use crate::signature::{EdgeLimits, common_edges};
use crate::stored::{ModelRows, NameTable};
use crate::{Control, Result, Rows, Scope, in_waves};

const PART: &str = "guide";

#[derive(Default)]
pub struct GraphGuide {
    pub intercept: f64,
    /// Each edge's source and target, and its weight. They are sorted.
    pub edge_weights: Vec<((u32, u32), f64)>,
}

#[derive(Default)]
pub struct GuideFit {
    pub guide: GraphGuide,
    /// The log-odds of each sample, whether it has a label or not.
    pub scores: Vec<f64>,
    /// Whether labelled samples were scored out of fold, which takes a few patients in each class.
    pub is_out_of_fold: bool,
}

/// `patients` and `labels` have an item for each graph, and the graphs' codes are below `code_count`.
pub fn fit(
    graphs: &Graphs,
    patients: &[u32],
    code_count: usize,
    labels: &[Option<bool>],
    limits: EdgeLimits,
    seed: u64,
    control: &dyn Control,
) -> Result<GuideFit> {
    let control = &Scope::new(control);
    let kept = common_edges(graphs, patients, code_count, limits, control)?;
    let columns = EdgeColumns::of_kept(&kept, code_count);
    let cell_count = kept.iter().map(|edge| edge.samples).sum();
    // This covers the rows of all samples, and the copy of the labelled ones.
    control.reserve(2 * cell_count * size_of::<Feature>())?;
    let mut rows = Rows::with_capacity(labels.len(), cell_count);
    for_each_batch(graphs, &columns, control, |batch| rows.append(&batch))?;

    let labelled: Vec<_> = (0..labels.len()).filter(|&sample| labels[sample].is_some()).collect();
    let outcome = Outcome {
        labels: labels.iter().copied().flatten().collect(),
        patients: pick(patients, &labelled),
        weights: None,
    };
    let options = Options { loss: Loss::Logistic, c: None, l1_ratio: 0.0, hold_out: true, seed };
    let factors = vec![Some(EDGE_FACTOR); kept.len()];
    let fit = classifier::fit(&rows.select(&labelled), &factors, outcome.targets(), &options, control)?;

    let mut scores: Vec<_> = rows.iter().map(|row| fit.linear.score(row.iter().copied())).collect();
    labelled.iter().zip(fit.out_of_fold_scores()).for_each(|(&sample, &score)| scores[sample] = score);
    // An edge that only unlabelled samples have gets no weight.
    let edge_weights = columns.edges.into_iter().zip(fit.linear.weights).filter(|&(_, weight)| weight != 0.0).collect();
    let guide = GraphGuide { intercept: fit.linear.intercept, edge_weights };
    Ok(GuideFit { guide, scores, is_out_of_fold: fit.held_out.is_some() })
}

impl GraphGuide {
    /// The guide in another numbering of codes that keeps their order, without the edges whose codes have no number there.
    pub fn renumbered(&self, new_numbers: &[Option<u32>]) -> Self {
        let renumber = |&((source, target), weight): &((u32, u32), f64)| {
            Some(((new_numbers[source as usize]?, new_numbers[target as usize]?), weight))
        };
        Self { intercept: self.intercept, edge_weights: self.edge_weights.iter().filter_map(renumber).collect() }
    }

    /// The graphs' codes have the guide's numbers, and are below `code_count`.
    pub fn scores(&self, graphs: &Graphs, code_count: usize, control: &dyn Control) -> Result<Vec<f64>> {
        let (edges, weights) = self.edge_weights.iter().copied().unzip();
        let linear = Linear { weights, intercept: self.intercept };
        let mut scores = Vec::new();
        for_each_batch(graphs, &EdgeColumns::new(edges, code_count), control, |batch| {
            scores.extend(batch.iter().map(|row| linear.score(row.iter().copied())));
        })?;
        Ok(scores)
    }

    /// The rows are laid out as [a risk model's weights](crate::estimators::stored_weights) are.
    pub fn store(&self, rows: &mut ModelRows, codes: &NameTable) {
        rows.add(PART, "", "", [0.0, 0.0, self.intercept]);
        let family = f64::from(GraphEdges::Main.block().family);
        for &((source, target), weight) in &self.edge_weights {
            rows.add(PART, codes.name(source), codes.name(target), [family, 0.0, weight]);
        }
    }

    pub fn load(rows: &ModelRows, codes: &NameTable) -> Result<Self> {
        let mut guide = Self::default();
        for row in rows.part(PART, 3)? {
            let (family, weight) = (row.numbers[0], row.numbers[2]);
            if family == 0.0 {
                guide.intercept = weight;
            } else {
                guide.edge_weights.push(((codes.number(&row.key, PART)?, codes.number(&row.text, PART)?), weight));
            }
        }
        Ok(guide)
    }
}

/// Gives `take` the rows of all graphs, a batch at a time and in order.
fn for_each_batch(
    graphs: &Graphs,
    columns: &EdgeColumns,
    control: &dyn Control,
    mut take: impl FnMut(Rows<Feature>),
) -> Result<()> {
    let rows_of =
        |samples: &Range<usize>| Result::<_>::Ok(columns.rows(&graphs.edges(samples.clone())?, samples.clone()));
    in_waves(&graphs.chunks(), control, rows_of, |wave| {
        wave.into_iter().for_each(&mut take);
        Ok(())
    })
}
