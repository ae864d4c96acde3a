//! Learns a representation and its classifier.

use super::describe::{self, Representation};
use super::{Cohort, Fit, Model, Settings, guided};
use crate::classifier::{self, Loss};
use crate::folds::pick;
use crate::missing::{Columns, INDICATOR_FACTOR, Imputation};
use crate::records::{Records, Scale};
use crate::signature::{self, Omega, Problem, Supervision};
use crate::statistics::{most_used, ranks_of};
use crate::terms::{self, Described, Scorer, Table, Term};
use crate::{Control, Error, Result, Scope, motifs, patterns};

/// The motifs of the pipeline are on at most this many codes.
const MOTIF_CODES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Counts,
    Patterns,
    Motifs,
    Signature,
    Similarity,
    Logistic,
    Hinge,
    Guided,
    Edges,
}

impl Method {
    pub const ALL: [Self; 9] = [
        Self::Counts,
        Self::Patterns,
        Self::Motifs,
        Self::Signature,
        Self::Similarity,
        Self::Logistic,
        Self::Hinge,
        Self::Guided,
        Self::Edges,
    ];
    /// In the order of [`Self::ALL`].
    pub const NAMES: [&str; 9] =
        ["counts", "patterns", "motifs", "signature", "similarity", "logistic", "hinge", "guided", "edges"];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|method| method.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn uses_graphs(self) -> bool {
        !matches!(self, Self::Counts | Self::Patterns | Self::Motifs)
    }

    pub fn uses_k(self) -> bool {
        !matches!(self, Self::Counts | Self::Patterns | Self::Edges)
    }

    pub fn has_signatures(self) -> bool {
        self.uses_graphs() && self.uses_k()
    }

    pub fn uses_lambda(self) -> bool {
        self == Self::Guided || self.fits_signatures_to_labels()
    }

    pub(super) fn fits_signatures_to_labels(self) -> bool {
        matches!(self, Self::Similarity | Self::Logistic | Self::Hinge)
    }
}

pub(super) struct Learned {
    pub representation: Representation,
    pub head: terms::Fit,
    pub converged: bool,
}

pub(super) fn fit(all: &Cohort, labels: &[bool], settings: &Settings, control: &dyn Control) -> Result<Fit> {
    let control = &Scope::new(control);
    classifier::require_both_classes(labels.iter().copied())?;
    if all.records.events.items().is_empty() {
        let advice = "check that patient_id matches, and that the window is where the events are";
        return Err(Error::Invalid(format!("no training sample has an event, so there is nothing to fit; {advice}")));
    }
    let [known_codes, known_covariates] =
        [all.records.code_uses(), all.covariate_uses()].map(|uses| most_used(&uses, usize::MAX));
    let cohort = &all.keeping(&known_codes, &known_covariates);
    let Imputation { means, indicated } =
        Imputation::learn(cohort.covariates.iter(), labels, cohort.covariate_count, Columns::Covariates);
    let covariates = &describe::covariates(cohort, &means, |column| indicated.binary_search(&column).is_ok());
    let Learned { representation, head, converged } = match settings.method {
        Method::Guided => guided::learn(cohort, covariates, labels, settings, control)?,
        _ => learn_plainly(cohort, covariates, labels, settings, control)?,
    };
    let terms::Fit { scorer, report } = head;
    Ok(Fit {
        model: Model { scale: settings.scale, representation, scorer, imputation_means: means },
        known_codes,
        known_covariates,
        c: report.c,
        calibrated: report.held_out.is_some(),
        training_scores: report.scores,
        iterations: report.iterations,
        converged: converged && report.converged,
    })
}

fn learn_plainly(
    cohort: &Cohort,
    covariates: &Described,
    labels: &[bool],
    settings: &Settings,
    control: &dyn Control,
) -> Result<Learned> {
    let (records, scale) = (&cohort.records, settings.scale);
    let (described, representation, converged) = match settings.method {
        Method::Counts => (describe::counts(records), Representation::Counts, true),
        Method::Edges => (Described::empty(labels.len()), Representation::Edges, true),
        Method::Patterns => {
            let patterns = mine(records, settings, control)?;
            (
                describe::patterns(records, &patterns::Tree::new(&patterns), control)?,
                Representation::Patterns(patterns),
                true,
            )
        }
        Method::Motifs => {
            let (translation, count) = ranks_of(&most_used(&records.code_patients(), MOTIF_CODES));
            let codes: Vec<_> =
                (0..records.codes as u32).filter(|&code| translation[code as usize].is_some()).collect();
            let options = motifs::Options { k: settings.signatures.k, ..settings.motifs };
            let fit = motifs::fit(&records.translated(&translation, count), &options, control)?;
            (
                describe::motifs(records, &fit.motifs, &codes, control)?,
                Representation::Motifs(fit.motifs, codes),
                fit.converged,
            )
        }
        _ => {
            let fit = signatures(cohort, labels, None, settings, control)?;
            let mixes = describe::mixes(records, fit.coefficients.rows());
            (mixes, Representation::Signatures(fit.signatures), fit.report.converged)
        }
    };
    let mut table = Table::new(covariates, vec![described], control)?;
    if settings.method == Method::Edges {
        table = with_common_edges(table, records, 0, scale, settings, control)?;
    }
    let head = Scorer::fit(&table, cohort.outcomes(labels), &settings.classifier, natural_factor, control)?;
    Ok(Learned { representation, head, converged })
}

/// Terms of one sparse kind share a unit, and scaling each alone would only inflate the faint ones.
pub(super) fn natural_factor(term: Term) -> Option<f64> {
    match term {
        Term::Count(_) | Term::Recent(..) | Term::Pattern(_) => Some(1.0),
        // Their values are a few times smaller than a count's.
        Term::Share(_) | Term::Edge(..) => Some(4.0),
        Term::Missing(_) => Some(INDICATOR_FACTOR),
        Term::Record(_) | Term::Motif(_) | Term::Signature(_) | Term::Covariate(_) => None,
    }
}

pub(super) fn with_common_edges(
    table: Table,
    records: &Records,
    number: u8,
    scale: Scale,
    settings: &Settings,
    control: &dyn Control,
) -> Result<Table> {
    let graphs = &records.graphs(scale);
    let kept = signature::common_edges(graphs, &records.patients, records.codes, settings.signatures.limits, control)?;
    table.with_edges(graphs, number, &kept, records.codes, control)
}

/// Samples with no events take no part: they would claim a signature for the empty graph. `guide` has the out-of-fold
/// scores, and then the final ones.
pub(super) fn signatures(
    cohort: &Cohort,
    labels: &[bool],
    guide: Option<[&[f64]; 2]>,
    settings: &Settings,
    control: &dyn Control,
) -> Result<signature::Fit> {
    let samples: Vec<_> = (0..labels.len()).filter(|&sample| !cohort.records.events[sample].is_empty()).collect();
    let (records, guide) =
        (cohort.records.select(&samples), guide.map(|both| both.map(|scores| pick(scores, &samples))));
    let labels: Vec<_> = samples.iter().map(|&sample| Some(labels[sample])).collect();
    let supervision = match (settings.method, &guide) {
        (_, Some([scores, final_scores])) => Supervision::Guide { scores, final_scores: Some(final_scores) },
        _ if !labels.contains(&Some(true)) || !labels.contains(&Some(false)) => Supervision::None,
        (Method::Similarity, _) => Supervision::Regulariser(Omega::Classes(&labels)),
        (Method::Logistic, _) => Supervision::Regulariser(Omega::Margin(Loss::Logistic, &labels)),
        (Method::Hinge, _) => Supervision::Regulariser(Omega::Margin(Loss::Hinge, &labels)),
        _ => Supervision::None,
    };
    let (graphs, parents) = (&records.graphs(settings.scale), cohort.parents.as_deref());
    signature::fit(
        &Problem { graphs, patients: &records.patients, codes: records.codes, supervision, parents },
        &settings.signatures,
        control,
    )
}

fn mine(records: &Records, settings: &Settings, control: &dyn Control) -> Result<patterns::Patterns> {
    let Some(min_support) = settings.min_support else {
        let patients = records.patient_count();
        let mut min_support = patients.div_ceil(200).max(2).min(patients);
        loop {
            match patterns::mine(records, patterns::Options { min_support, ..settings.patterns }, control)? {
                Some(found) => return Ok(found),
                None if min_support == patients => {
                    return patterns::mine_or_advise(records, patients as f64, settings.patterns, control);
                }
                None => min_support = (min_support * 3).div_ceil(2).min(patients),
            }
        }
    };
    patterns::mine_or_advise(records, min_support, settings.patterns, control)
}
