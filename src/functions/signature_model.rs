//! The rows of a signature model.
//!
//! | part | key | text | numbers |
//! |---|---|---|---|
//! | `code` | a known code | | |
//! | `edge` | source | target | pairs of a signature's number, from 0, and the edge's weight in it |
//! | `share`, `patients` | | | each signature's usage |

use ndarray::Array2;
use phenosql_kernels::Control;
use phenosql_kernels::signature::{Fit, Options, Signatures, Usage};
use twox_hash::XxHash64;

use crate::engine::{Input, Result};
use crate::relations::graph::SampleGraphs;
use crate::relations::model::{Model, damaged};
use crate::relations::vocabulary::Vocabulary;

pub const MAX_K: usize = 1024;
const KIND: &str = "signature";

pub struct SignatureModel {
    pub codes: Vocabulary,
    pub signatures: Signatures,
    pub usage: Vec<Usage>,
    pub coverage: f64,
}

impl SignatureModel {
    /// Keeps the known codes alone, as a saved model does.
    pub fn fitted(codes: &Vocabulary, fit: Fit) -> Self {
        let known = codes.subset(&fit.known_codes);
        let translation = codes.translate(&known);
        let renumber = |code: u32| translation[code as usize].expect("a kept edge's codes are known");
        let edges = fit.signatures.edges.iter().map(|&(source, target)| (renumber(source), renumber(target))).collect();
        Self {
            codes: known,
            signatures: Signatures { edges, ..fit.signatures },
            usage: fit.usage,
            coverage: fit.coverage,
        }
    }

    /// Such as `signature_qkzt_01`. The letters come from each signature's heaviest edge, so the features of unlike
    /// fits can be combined, and a classifier cannot mistake one set for the other.
    pub fn feature_names(&self) -> Vocabulary {
        let heaviest = self.signatures.weights.columns().into_iter().map(|weights| {
            let top = weights.iter().zip(&self.signatures.edges).max_by(|a, b| a.0.total_cmp(b.0));
            top.map_or([""; 2], |(_, &(source, target))| [source, target].map(|code| self.codes.name(code)))
        });
        let hash = XxHash64::oneshot(0, heaviest.flatten().collect::<Vec<_>>().join("\n").as_bytes());
        let letters: String = hash.to_le_bytes()[..4].iter().map(|byte| char::from(b'a' + byte % 26)).collect();
        let digits = self.usage.len().to_string().len();
        Vocabulary::new((1..=self.usage.len()).map(|number| format!("signature_{letters}_{number:0digits$}")))
    }

    pub fn read(input: Input) -> Result<Self> {
        let job = input.job;
        let model = Model::read_kind(input, KIND)?;
        let k = Some(model.info("k")?).filter(|k| (1..=MAX_K).contains(k)).ok_or_else(|| damaged("k"))?;
        let codes = Vocabulary::new(model.part("code", 0)?.iter().map(|row| &row.key));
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
        let signatures = Signatures { edges, weights };
        let ([shares], [patients]) = (model.part("share", k)?, model.part("patients", k)?) else {
            return Err(damaged("share"));
        };
        let usage = shares.numbers.iter().zip(&patients.numbers).map(|(&share, &patients)| Usage { share, patients });
        Ok(Self { usage: usage.collect(), coverage: model.info("coverage")?, signatures, codes: codes.clone() })
    }
}

pub fn table(input: &SampleGraphs, options: &Options, fit: Fit) -> Model {
    let mut table = Model::new(KIND);
    table.describe(&[
        ("k", &options.k),
        ("lambda", &options.sparsity),
        ("sparsity", &options.sparsity),
        ("min_patients", &options.min_patients),
        ("max_edges", &options.max_edges),
        ("max_iter", &options.max_iter),
        ("tol", &options.tol),
        ("seed", &options.seed),
        ("samples", &input.samples.len()),
        ("patients", &input.samples.patient_count()),
        ("codes", &fit.known_codes.iter().filter(|&&known| known).count()),
        ("coverage", &fit.coverage),
        ("edges_seen", &fit.edges_seen),
        ("edges", &fit.edges_kept),
        ("dropped_share", &fit.dropped_share),
        ("nonzeros", &fit.signatures.weights.iter().filter(|&&weight| weight > 0.0).count()),
        ("iterations", &fit.iterations),
        ("converged", &fit.converged),
        ("relative_error", &fit.relative_error),
    ]);
    let SignatureModel { codes, signatures, usage, .. } = SignatureModel::fitted(&input.codes, fit);
    table.add("share", "", "", usage.iter().map(|own| own.share));
    table.add("patients", "", "", usage.iter().map(|own| own.patients));
    codes.names().for_each(|code| table.add("code", code, "", []));
    for (&(source, target), weights) in signatures.edges.iter().zip(signatures.weights.rows()) {
        let pairs = (0..)
            .zip(weights)
            .filter(|&(_, &weight)| weight > 0.0)
            .flat_map(|(k, &weight)| [f64::from(k), weight.into()]);
        table.add("edge", codes.name(source), codes.name(target), pairs);
    }
    table
}
