//! The rows of signatures, in a model of their own or within a risk model.
//!
//! | part | key | text | numbers |
//! |---|---|---|---|
//! | `edge` | source | target | pairs of a signature's number, from 0, and the edge's weight in it |
//! | `share`, `patients` | | | each signature's usage |
//! | `guide_column` | | | its floor and scale, then its weight in each signature |
//! | `guide` | | | the guide's [terms](crate::relations::scorer) |

use ndarray::Array2;
use phenosql_kernels::Control;
use phenosql_kernels::records::Scale;
use phenosql_kernels::signature::{GuideColumn, Signatures, Usage};
use phenosql_kernels::terms::{Scorer, Term};

use crate::engine::{Input, Job, Result, fail};
use crate::functions::temporal_graph::{ties, ties_name};
use crate::relations::features;
use crate::relations::model::{Model, damaged};
use crate::relations::scorer::{self, Names};
use crate::relations::vocabulary::Vocabulary;

pub const KIND: &str = "signature";

pub struct SignatureModel {
    pub codes: Vocabulary,
    pub signatures: Signatures,
    /// Empty unless the signatures are guided.
    pub guide: Scorer,
    pub coverage: f64,
    /// Of the graphs that it was fitted on, if the fit could see how they were made.
    pub scale: Option<Scale>,
}

impl SignatureModel {
    /// In the `known` codes alone, as a saved model is.
    pub fn keeping(self, known: &[bool]) -> Self {
        let codes = self.codes.subset(known);
        let translation = self.codes.translate(&codes);
        let renumber = |code: u32| translation[code as usize].expect("a kept edge's codes are known");
        let edges =
            self.signatures.edges.iter().map(|&(source, target)| (renumber(source), renumber(target))).collect();
        let weights = self.guide.weights.into_iter().map(|(term, weight)| match term {
            Term::Edge(scale, source, target) => (Term::Edge(scale, renumber(source), renumber(target)), weight),
            other => (other, weight),
        });
        let guide = Scorer { weights: weights.collect(), ..self.guide };
        Self { codes, signatures: Signatures { edges, ..self.signatures }, guide, ..self }
    }

    pub fn read(input: Input) -> Result<Self> {
        Self::of(input.job, &Model::read_kind(input, KIND)?)
    }

    pub fn of(job: &Job, model: &Model) -> Result<Self> {
        let codes = model.codes()?;
        let guide = scorer::read(model, "guide", Names { codes: &codes, covariates: &Vocabulary::default() })?;
        let scale = match model.info::<String>("ties") {
            Ok(name) => Some(Scale { r: model.info("r")?, delta: model.info("delta")?, ties: ties(&name) }),
            Err(_) => None,
        };
        Ok(Self { signatures: read(job, model, &codes)?, guide, coverage: model.info("coverage")?, codes, scale })
    }

    /// Graphs of another scale have other weights, so their coefficients would mean something else.
    pub fn require_scale(&self, given: Option<Scale>) -> Result<()> {
        let Some((fitted, given)) = self.scale.zip(given) else { return Ok(()) };
        // A duration in days and the same as an INTERVAL can differ by rounding.
        let is_close = |a: f64, b: f64| a == b || (a - b).abs() <= 1e-9 * a.min(b);
        if !(is_close(fitted.r, given.r) && is_close(fitted.delta, given.delta) && fitted.ties == given.ties) {
            let [fitted, given] = [fitted, given]
                .map(|Scale { r, delta, ties }| format!("r => {r}, delta => {delta}, ties => '{}'", ties_name(ties)));
            fail!("the model was fitted on graphs with {fitted}, and these have {given}; build them in the same way");
        }
        Ok(())
    }

    pub fn write(&self, model: &mut Model) {
        if let Some(Scale { r, delta, ties }) = self.scale {
            model.describe(&[("r", &r), ("delta", &delta), ("ties", &ties_name(ties))]);
        }
        model.add_codes(&self.codes);
        write(model, &self.signatures, &self.codes);
        if self.signatures.guide.is_some() {
            scorer::write(
                model,
                "guide",
                &self.guide,
                Names { codes: &self.codes, covariates: &Vocabulary::default() },
            );
        }
    }
}

pub fn feature_names(signatures: &Signatures, codes: &Vocabulary) -> Vocabulary {
    let heaviest = signatures.weights.columns().into_iter().map(|weights| {
        let top = weights.iter().zip(&signatures.edges).max_by(|a, b| a.0.total_cmp(b.0));
        top.map_or([""; 2], |(_, &(source, target))| [source, target].map(|code| codes.name(code)))
    });
    features::numbered("signature", signatures.usage.len(), heaviest.flatten())
}

pub fn write(model: &mut Model, signatures: &Signatures, codes: &Vocabulary) {
    model.add("share", "", "", signatures.usage.iter().map(|own| own.share));
    model.add("patients", "", "", signatures.usage.iter().map(|own| own.patients));
    if let Some(GuideColumn { floor, scale, weights }) = &signatures.guide {
        model.add("guide_column", "", "", [floor, scale].into_iter().chain(weights).copied());
    }
    for (&(source, target), weights) in signatures.edges.iter().zip(signatures.weights.rows()) {
        let pairs = (0..)
            .zip(weights)
            .filter(|&(_, &weight)| weight > 0.0)
            .flat_map(|(k, &weight)| [f64::from(k), weight.into()]);
        model.add("edge", codes.name(source), codes.name(target), pairs);
    }
}

pub fn read(job: &Job, model: &Model, codes: &Vocabulary) -> Result<Signatures> {
    let k = model.k()?;
    let (rows, index) = (model.ragged_part("edge"), codes.index());
    let number = |code: &str| index.get(code).copied().ok_or_else(|| damaged("code"));
    let edges = rows.iter().map(|row| Ok((number(&row.key)?, number(&row.text)?))).collect::<Result<_>>()?;
    job.reserve(rows.len() * k * size_of::<f32>())?;
    let mut weights = Array2::zeros((rows.len(), k));
    for (edge, row) in rows.iter().enumerate() {
        for &[signature, weight] in row.numbers.as_chunks().0 {
            *weights.get_mut([edge, signature as usize]).ok_or_else(|| damaged("edge"))? = weight as f32;
        }
    }
    let ([shares], [patients]) = (model.part("share", k)?, model.part("patients", k)?) else {
        return Err(damaged("share"));
    };
    let usage =
        shares.numbers.iter().zip(&patients.numbers).map(|(&share, &patients)| Usage { share, patients }).collect();
    let guide = model.part("guide_column", k + 2)?.first().map(|row| &row.numbers);
    let guide =
        guide.map(|numbers| GuideColumn { floor: numbers[0], scale: numbers[1], weights: numbers[2..].to_vec() });
    Ok(Signatures { edges, weights, guide, usage })
}
