//! Each sample's coefficients on temporal signatures: the mix of signatures that comes closest to its graph.
//!
//! Signatures are stored in these parts, in a risk model as in a model of their own.
//!
//! | part | key | text | numbers |
//! |---|---|---|---|
//! | `edge` | source | target | pairs of a signature's number, from 0, and the edge's weight in it |
//! | `share`, `patients` | | | each signature's usage |
//! | `guide_column` | | | the column's floor and scale, and then its weight in each signature |

use ndarray::{Array2, ArrayView1};

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::{Feature, Loss};
use crate::folds::pick;
use crate::graph::Event;
use crate::records::Scale;
use crate::signature::{self, GuideColumn, Omega, Problem, Projector, Signatures, Supervision, Usage};
use crate::stored::{ModelRows, NameTable, Names, Row, damaged, numbered_names};
use crate::{Control, Result, Rows};

/// Every model that holds signatures has this part.
pub const SHARE_PART: &str = "share";
/// A signature that rests on fewer patients than this may show their records.
const FEW_PATIENTS: f64 = 5.0;

/// What steers the signatures, besides the graphs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SignatureMixes {
    Unsupervised,
    /// The paper's regulariser that draws the coefficients of samples with the same label together.
    Similarity,
    /// The paper's regulariser that makes the labels predictable from the coefficients, under this loss.
    Margin(Loss),
    /// The scores of the model's guide are factorised along with the graphs.
    Guided,
}

struct SignatureProjection {
    scale: Scale,
    projector: Projector<Signatures>,
}

impl SignatureProjection {
    fn new(signatures: Signatures, scale: Scale, code_count: usize) -> Self {
        let same_codes: Vec<_> = (0..code_count as u32).map(Some).collect();
        Self { scale, projector: Projector::new(signatures, &same_codes, code_count) }
    }
}

impl Featurizer for SignatureMixes {
    fn block(&self) -> BlockId {
        BlockId::new(8)
    }

    fn options(&self) -> &'static [&'static str] {
        const OPTIONS: &[&str] =
            &["lambda", "r", "delta", "ties", "min_patients", "max_edges", "k", "sparsity", "max_iter", "tol"];
        if *self == Self::Unsupervised { &OPTIONS[1..] } else { OPTIONS }
    }

    fn fit(&self, &Training { cohort, outcome, settings, guide, control }: &Training) -> Result<Option<Fitted>> {
        // Samples with no events take no part, since they would claim a signature for the empty graph.
        let histories = &cohort.records.events;
        let samples: Vec<_> = (0..histories.len()).filter(|&sample| !histories[sample].is_empty()).collect();
        let records = cohort.records.select(&samples);
        let labels: Vec<_> = samples.iter().map(|&sample| Some(outcome.labels[sample])).collect();
        let has_both_classes = labels.contains(&Some(true)) && labels.contains(&Some(false));
        let guide_scores =
            guide.map(|guide| [guide.out_of_fold, guide.of_final_model].map(|scores| pick(scores, &samples)));
        let supervision = match *self {
            Self::Unsupervised => None,
            Self::Similarity => has_both_classes.then_some(Supervision::Regulariser(Omega::Classes(&labels))),
            Self::Margin(loss) => has_both_classes.then_some(Supervision::Regulariser(Omega::Margin(loss, &labels))),
            Self::Guided => guide_scores
                .as_ref()
                .map(|[scores, final_scores]| Supervision::Guide { scores, final_scores: Some(final_scores) }),
        };
        let problem = Problem {
            graphs: &records.graphs(settings.scale),
            patients: &records.patients,
            codes: records.codes,
            supervision: supervision.unwrap_or(Supervision::None),
            parents: cohort.parents.as_deref(),
        };
        let fit = signature::fit(&problem, &settings.signatures, control)?;

        let rows_of = |coefficients: &Array2<f64>| {
            let mut mixes = coefficients.rows().into_iter();
            histories.iter().map(|history| row((!history.is_empty()).then(|| mixes.next()).flatten())).collect()
        };
        let scalings = vec![Scaling::Standardize; fit.coefficients.ncols()];
        Ok(Some(Fitted {
            training_rows: Some(rows_of(&fit.coefficients)),
            final_training_rows: fit.final_coefficients.as_ref().map(rows_of),
            has_seen_labels: matches!(self, Self::Similarity | Self::Margin(_)),
            converged: fit.report.converged,
            warnings: warnings(&fit.signatures),
            ..Fitted::new(SignatureProjection::new(fit.signatures, settings.scale, records.codes), scalings)
        }))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        let codes = &model.names.codes;
        let signatures = load(model.rows, codes, model.control)?;
        Ok(Some(Box::new(SignatureProjection::new(signatures, model.rows.scale()?, codes.count()))))
    }

    /// The fit starts from signatures of the codes' parents.
    fn uses_hierarchy(&self) -> bool {
        true
    }
}

impl Transform for SignatureProjection {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let graphs = batch.graphs(self.scale)?;
        let (coefficients, _) =
            self.projector.project_block(&graphs, 0..batch.samples.len(), Some(&batch.guide_scores));
        let mixes = coefficients.chunks(self.projector.signatures().usage.len()).map(ArrayView1::from);
        let row_of = |(history, mix): (&[Event], _)| row((!history.is_empty()).then_some(mix));
        Ok(batch.histories().zip(mixes).map(row_of).collect())
    }

    fn columns(&self, Names { codes, .. }: &Names) -> Columns<'_> {
        Columns::Named(feature_names(self.projector.signatures(), codes))
    }

    fn store(&self, rows: &mut ModelRows, names: &Names) {
        store(rows, self.projector.signatures(), &names.codes);
    }
}

/// The cells of a sample's mix. A sample with no events has none.
fn row(mix: Option<ArrayView1<'_, f64>>) -> impl Iterator<Item = Feature> {
    let coefficients = (0..).zip(mix.into_iter().flatten());
    coefficients.filter(|&(_, &value)| value > 0.0).map(|(column, &value)| Feature { column, value })
}

/// What the user should be told about signatures that have just been fitted.
pub fn warnings(signatures: &Signatures) -> Vec<String> {
    let k = signatures.usage.len();
    let is_empty = signatures.weights.columns().into_iter().map(|weights| weights.iter().all(|&weight| weight == 0.0));
    let (empty, others): (Vec<_>, Vec<_>) = is_empty.zip(&signatures.usage).partition(|&(is_empty, _)| is_empty);
    let mut warnings = Vec::new();
    if let count @ 1.. = empty.len() {
        let share: f64 = empty.iter().map(|(_, usage)| usage.share).sum();
        warnings.push(format!(
            "signatures with no edges, which signature_edges does not list: {count} of {k}, with a share of {share:.2}"
        ));
    }
    if let count @ 1.. = others.iter().filter(|(_, usage)| usage.patients < FEW_PATIENTS).count() {
        warnings.push(format!(
            "signatures that rest on fewer than {FEW_PATIENTS} patients, and may show their records: {count} of {k}"
        ));
    }
    warnings
}

pub fn feature_names(signatures: &Signatures, codes: &NameTable) -> Vec<String> {
    let ends_of_heaviest_edges = signatures.weights.columns().into_iter().flat_map(|weights| {
        let heaviest = weights.iter().zip(&signatures.edges).max_by(|a, b| a.0.total_cmp(b.0));
        heaviest.map_or([""; 2], |(_, &(source, target))| [codes.name(source), codes.name(target)])
    });
    numbered_names("signature", signatures.usage.len(), ends_of_heaviest_edges)
}

pub fn store(rows: &mut ModelRows, signatures: &Signatures, codes: &NameTable) {
    rows.add(SHARE_PART, "", "", signatures.usage.iter().map(|usage| usage.share));
    rows.add("patients", "", "", signatures.usage.iter().map(|usage| usage.patients));
    if let Some(GuideColumn { floor, scale, weights }) = &signatures.guide {
        rows.add("guide_column", "", "", [floor, scale].into_iter().chain(weights).copied());
    }
    for (&(source, target), weights) in signatures.edges.iter().zip(signatures.weights.rows()) {
        let used = (0..).zip(weights).filter(|&(_, &weight)| weight > 0.0);
        let pairs = used.flat_map(|(signature, &weight)| [f64::from(signature), weight.into()]);
        rows.add("edge", codes.name(source), codes.name(target), pairs);
    }
}

pub fn load(rows: &ModelRows, codes: &NameTable, control: &dyn Control) -> Result<Signatures> {
    let k = rows.k()?;
    let edge_rows = rows.ragged_part("edge");
    let ends = |row: &Row| Ok((codes.number(&row.key, "code")?, codes.number(&row.text, "code")?));
    let edges = edge_rows.iter().map(ends).collect::<Result<_>>()?;
    control.reserve(edge_rows.len() * k * size_of::<f32>())?;
    let mut weights = Array2::zeros((edge_rows.len(), k));
    for (edge, row) in edge_rows.iter().enumerate() {
        for &[signature, weight] in row.numbers.as_chunks().0 {
            *weights.get_mut([edge, signature as usize]).ok_or_else(|| damaged("edge"))? = weight as f32;
        }
    }
    let ([shares], [patients]) = (rows.part(SHARE_PART, k)?, rows.part("patients", k)?) else {
        return Err(damaged(SHARE_PART));
    };
    let usage =
        shares.numbers.iter().zip(&patients.numbers).map(|(&share, &patients)| Usage { share, patients }).collect();
    let guide_numbers = rows.part("guide_column", k + 2)?.first().map(|row| &row.numbers);
    let guide = guide_numbers.map(|numbers| GuideColumn {
        floor: numbers[0],
        scale: numbers[1],
        weights: numbers[2..].to_vec(),
    });
    Ok(Signatures { edges, weights, guide, usage })
}
