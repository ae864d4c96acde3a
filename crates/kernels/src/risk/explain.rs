//! Applies a model: what each term of a history adds to its score.

use ndarray::ArrayView1;

use super::describe::{self, Representation};
use super::{Cohort, Model};
use crate::graph::{EdgeMap, Edges};
use crate::patterns::Tree;
use crate::records::Scale;
use crate::signature::Projector;
use crate::terms::{Described, Scorer, Term, edge_value};
use crate::{Control, Result, Scope};

/// A model, with the tables that are the same for every cohort.
pub struct Explainer<'a> {
    model: &'a Model,
    guide: Option<&'a Scorer>,
    /// Of each graph that the model looks at.
    scales: Vec<Scale>,
    /// For each scale whose edges are terms, their weights in the score and in the guide.
    edge_weights: Vec<EdgeMap<(f64, f64)>>,
    tree: Option<Tree>,
    projector: Option<Projector<'a>>,
}

impl<'a> Explainer<'a> {
    pub fn new(model: &'a Model, codes: usize) -> Self {
        let same: Vec<_> = (0..codes as u32).map(Some).collect();
        let mut own =
            Self { model, guide: None, scales: Vec::new(), edge_weights: Vec::new(), tree: None, projector: None };
        match &model.representation {
            Representation::Counts | Representation::Motifs(..) => {}
            Representation::Patterns(patterns) => own.tree = Some(Tree::new(patterns)),
            Representation::Edges => (own.scales, own.edge_weights) = (vec![model.scale], vec![own.weigh(0, codes)]),
            Representation::Signatures(signatures) => {
                (own.scales, own.projector) = (vec![model.scale], Some(Projector::new(signatures, &same, codes)));
            }
            Representation::Guided { views, guide, signatures } => {
                (own.guide, own.scales) = (Some(guide), views.scales(model.scale));
                (own.edge_weights, own.projector) = rayon::join(
                    || (0..own.scales.len()).map(|number| own.weigh(number as u8, codes)).collect(),
                    || Some(Projector::new(signatures, &same, codes)),
                );
            }
        }
        own
    }

    fn weigh(&self, number: u8, codes: usize) -> EdgeMap<(f64, f64)> {
        let in_guide = |(source, target)| self.guide?.weights.get(&Term::Edge(number, source, target)).copied();
        let both = |(weight, ends)| ((weight, in_guide(ends).unwrap_or(0.0)), ends);
        EdgeMap::new(codes, self.model.scorer.edges(number).map(both))
    }

    /// Each sample's terms, with what each adds to the intercept. The cohort is one of [`Cohort::chunks`].
    pub fn explain(&self, cohort: &Cohort, control: &dyn Control) -> Result<Described> {
        let scorer = &self.model.scorer;
        let (records, samples) = (&cohort.records, 0..cohort.records.samples());
        let graphs = self.scales.iter().map(|&scale| records.graphs(scale).edges(samples.clone()));
        let graphs = graphs.collect::<Result<Vec<Edges>>>()?;
        let parts = self.describe(cohort, &Scope::new(control))?;

        let (mut explained, mut guide_scores) = (Described::default(), Vec::new());
        let mut fans: Vec<_> = graphs.iter().map(|edges| edges.by_sample(samples.clone())).collect();
        for sample in samples.clone() {
            let mut guide_score = self.guide.map_or(0.0, |guide| guide.intercept);
            for row in parts.iter().map(|part| &part[sample]) {
                scorer.contributions(row).for_each(|own| explained.push(own));
                self.guide.iter().flat_map(|guide| guide.contributions(row)).for_each(|(_, own)| guide_score += own);
            }
            for (number, weights) in self.edge_weights.iter().enumerate() {
                weights.for_each(&graphs[number], fans[number].next().unwrap_or_default(), |(own, in_guide), edge| {
                    explained.push((Term::Edge(number as u8, edge.source, edge.target), edge_value(edge) * own));
                    guide_score += edge_value(edge) * in_guide;
                });
            }
            explained.end_row();
            guide_scores.push(guide_score);
        }

        let Some(projector) = &self.projector else { return Ok(explained) };
        let (coefficients, _) = projector.project_block(&graphs[0], samples.clone(), Some(&guide_scores));
        let rows = coefficients.chunks((coefficients.len() / samples.len().max(1)).max(1)).zip(records.events.iter());
        let mixes =
            describe::mixes(records, rows.filter(|(_, own)| !own.is_empty()).map(|(row, _)| ArrayView1::from(row)));
        let mut all = Described::with_capacity(samples.len(), explained.items().len() + mixes.items().len());
        samples.for_each(|sample| {
            all.push_row(explained[sample].iter().copied().chain(scorer.contributions(&mixes[sample])))
        });
        Ok(all)
    }

    /// The terms that need no graph.
    fn describe(&self, cohort: &Cohort, control: &dyn Control) -> Result<Vec<Described>> {
        let records = &cohort.records;
        // An indicator that the fit did not have has no weight.
        let mut parts = vec![describe::covariates(cohort, &self.model.imputation_means, |_| true)];
        match &self.model.representation {
            Representation::Counts => parts.push(describe::counts(records)),
            Representation::Motifs(own, codes) => parts.push(describe::motifs(records, own, codes, control)?),
            Representation::Guided { views, .. } => {
                parts.extend([describe::whole_record(cohort), describe::counts(records), describe::shares(records)]);
                parts.extend((0..).zip(&views.fades).map(|(number, &fade)| describe::recency(cohort, number, fade)));
            }
            Representation::Edges | Representation::Patterns(_) | Representation::Signatures(_) => {}
        }
        if let Some(tree) = &self.tree {
            parts.push(describe::patterns(records, tree, control)?);
        }
        Ok(parts)
    }
}
