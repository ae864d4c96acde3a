//! The guided method: a risk score steers the signatures.
//!
//! The guide is a blend of ridge logistic models, each on one view of a history. Blends and signatures are fitted to
//! out-of-fold scores, which are as uncertain as a new patient's will be.

use std::cell::Cell;

use rayon::prelude::*;

use super::describe::{self, Representation, Views};
use super::learn::{self, Learned, natural_factor, with_common_edges};
use super::{Cohort, Settings};
use crate::classifier::{self, Loss, Options, Outcomes};
use crate::folds::pick;
use crate::graph::Graphs;
use crate::records::Scale;
use crate::signature::{EdgeLimits, common_edges};
use crate::statistics::mean_and_spread;
use crate::terms::{self, Described, Scorer, Table, Term};
use crate::{Control, Extent, Result, Rows, Scope};

/// The ridge on a blend's weights, which are in log-odds for a standard deviation of a view's score. Views agree
/// closely, and without it the blend would follow the noise in their small differences.
const BLEND_RIDGE: f64 = 10.0;

pub(super) fn learn(
    cohort: &Cohort,
    covariates: &Described,
    labels: &[bool],
    settings: &Settings,
    control: &dyn Control,
) -> Result<Learned> {
    let (records, views) = (&cohort.records, choose_views(cohort, settings));
    let options = Options { loss: Loss::Logistic, hold_out: true, ..settings.classifier };
    let outcomes = cohort.outcomes(labels);
    let whole_record = describe::whole_record(cohort);
    let rarity = records
        .code_patients()
        .into_iter()
        .map(|own| ((1 + records.patient_count()) as f64 / (1 + own) as f64).ln() + 1.0);
    let rarity: Vec<_> = rarity.collect();
    // Shares are weighed as in tf-idf, so one view leans on rare codes.
    let factor = |term| if let Term::Share(code) = term { Some(rarity[code as usize]) } else { natural_factor(term) };
    let (done, extent) = (Cell::new(0), Extent::Exactly(3 + views.fades.len() + views.scales(settings.scale).len()));
    let fit = |view: Vec<Described>, graph: Option<(u8, Scale)>| {
        control.report("view", done.replace(done.get() + 1), extent);
        let memory = &Scope::new(control);
        let mut table = Table::new(covariates, view, memory)?;
        if let Some((number, scale)) = graph {
            table = with_common_edges(table, records, number, scale, settings, memory)?;
        }
        Scorer::fit(&table, outcomes, &options, factor, memory)
    };

    let mut fits = vec![
        fit(vec![describe::counts(records)], None)?,
        fit(vec![describe::shares(records), whole_record.clone()], None)?,
    ];
    for (number, &fade) in (0..).zip(&views.fades) {
        fits.push(fit(vec![describe::recency(cohort, number, fade)], None)?);
    }
    for graph in (0..).zip(views.scales(settings.scale)) {
        fits.push(fit(vec![whole_record.clone()], Some(graph))?);
    }
    let (guide, scores) = blend(&fits, outcomes, control)?;
    let signatures = learn::signatures(cohort, labels, Some([&scores, &guide.report.scores]), settings, control)?;
    let mut on_mixes = fit(vec![describe::mixes(records, signatures.coefficients.rows())], None)?;
    if let Some(coefficients) = &signatures.final_coefficients {
        let mixes = describe::mixes(records, coefficients.rows());
        let terms = |sample: usize| {
            [&covariates[sample], &mixes[sample]].into_iter().flat_map(|row| on_mixes.scorer.contributions(row))
        };
        let score = |sample| on_mixes.scorer.intercept + terms(sample).map(|(_, part)| part).sum::<f64>();
        on_mixes.report.scores = (0..labels.len()).map(score).collect();
    }
    fits.push(on_mixes);

    let (mut head, _) = blend(&fits, outcomes, control)?;
    // A view that the last blend drops must still be described for the guide.
    head.scorer.add(&guide.scorer, 0.0);
    let representation = Representation::Guided { views, guide: guide.scorer, signatures: signatures.signatures };
    Ok(Learned { representation, head, converged: signatures.report.converged })
}

/// Recency fades over the age of the latest sixth of events, and of the latest half. Where events come much closer
/// together than `r`, as in a hospital stay, a second graph is built at their usual gap.
fn choose_views(cohort: &Cohort, settings: &Settings) -> Views {
    let records = &cohort.records;
    let quantiles = |values: Vec<f64>, shares: &[f64]| {
        let mut values: Vec<_> = values.into_iter().filter(|&value| value > 0.0).collect();
        values.par_sort_unstable_by(f64::total_cmp);
        let mut found: Vec<_> =
            shares.iter().filter_map(|share| values.get((share * values.len() as f64) as usize).copied()).collect();
        found.dedup();
        found
    };
    let ages = records
        .events
        .iter()
        .enumerate()
        .flat_map(|(sample, own)| own.iter().map(move |event| describe::age(cohort, sample, event)));
    let gaps = records
        .events
        .iter()
        .flat_map(|own| own.windows(2))
        .map(|pair| records.units_between(pair[0].time, pair[1].time));
    let mut finer_graphs = quantiles(gaps.collect(), &[0.5]);
    finer_graphs.retain(|&r| r < settings.scale.r / 4.0);
    Views { fades: quantiles(ages.collect(), &[1.0 / 6.0, 0.5]), finer_graphs }
}

/// A logistic model on the views' held-out scores, with no negative weight. Also gives its held-out scores.
fn blend(views: &[terms::Fit], outcomes: Outcomes, control: &dyn Control) -> Result<(terms::Fit, Vec<f64>)> {
    let scores: Vec<_> = views.iter().map(|view| view.report.honest_scores()).collect();
    let options = Options { loss: Loss::Logistic, c: Some(1.0 / BLEND_RIDGE), l1_ratio: 0.0, hold_out: false, seed: 0 };
    let mut kept: Vec<_> = (0..views.len()).filter(|&view| mean_and_spread(scores[view]).1 > 1e-9).collect();
    loop {
        let row = |sample: usize| {
            (0..).zip(pick(&scores, &kept)).map(move |(column, own)| classifier::Feature { column, value: own[sample] })
        };
        let features: Rows<_> = (0..outcomes.labels.len()).map(row).collect();
        let mut report = classifier::fit(&features, &vec![None; kept.len()], outcomes, &options, control)?;
        let weights = &report.linear.weights;
        // The last view stays even so: scores with no signal keep an order, though all are near the base rate.
        match (0..kept.len()).filter(|&at| weights[at] < 0.0).min_by(|&a, &b| weights[a].total_cmp(&weights[b])) {
            Some(worst) if kept.len() > 1 => drop(kept.remove(worst)),
            _ => {
                let mut scorer = Scorer { intercept: report.linear.intercept, ..Scorer::default() };
                // The report's scores are those of the scorer, which uses the views' final fits and not their folds'.
                let mut training_scores = vec![scorer.intercept; outcomes.labels.len()];
                for (&view, &fitted) in kept.iter().zip(weights) {
                    let weight = fitted.max(1e-3);
                    let offset = (fitted - weight) * mean_and_spread(scores[view]).0;
                    scorer.add(&views[view].scorer, weight);
                    scorer.intercept += offset;
                    let parts = training_scores.iter_mut().zip(&views[view].report.scores);
                    parts.for_each(|(total, score)| *total += weight * score + offset);
                }
                let blended = std::mem::replace(&mut report.scores, training_scores);
                report.held_out = views[0].report.held_out.as_ref().map(|_| blended.clone());
                report.converged &= kept.iter().all(|&view| views[view].report.converged);
                return Ok((terms::Fit { scorer, report }, blended));
            }
        }
    }
}

/// A ridge logistic model on the edges of graphs.
#[derive(Default)]
pub struct GraphGuide {
    pub scorer: Scorer,
    /// Of each sample.
    pub scores: Vec<f64>,
    /// Whether labelled samples were scored out of fold, which takes a few patients in each class.
    pub is_held_out: bool,
}

pub fn guide_graphs(
    graphs: &Graphs,
    patients: &[u32],
    codes: usize,
    labels: &[Option<bool>],
    limits: EdgeLimits,
    seed: u64,
    control: &dyn Control,
) -> Result<GraphGuide> {
    let control = &Scope::new(control);
    let kept = common_edges(graphs, patients, codes, limits, control)?;
    let all = Table::new(&Described::empty(labels.len()), Vec::new(), control)?
        .with_edges(graphs, 0, &kept, codes, control)?;
    let labelled: Vec<_> = (0..labels.len()).filter(|&sample| labels[sample].is_some()).collect();
    let known: Vec<_> = labels.iter().copied().flatten().collect();
    let options = Options { loss: Loss::Logistic, c: None, l1_ratio: 0.0, hold_out: true, seed };
    control.reserve(size_of_val(all.rows.items()))?;
    let table = Table { terms: all.terms, rows: all.rows.select(&labelled) };
    let outcomes = Outcomes { labels: &known, patients: &pick(patients, &labelled), weights: None };
    let mut fit = Scorer::fit(&table, outcomes, &options, natural_factor, control)?;
    // Such as edges that only unlabelled samples have.
    fit.scorer.weights.retain(|_, weight| *weight != 0.0);
    let mut scores: Vec<_> = all.rows.iter().map(|row| fit.report.linear.score(row.iter().copied())).collect();
    labelled.iter().zip(fit.report.honest_scores()).for_each(|(&sample, &score)| scores[sample] = score);
    Ok(GraphGuide { is_held_out: fit.report.held_out.is_some(), scorer: fit.scorer, scores })
}
