//! A model from `signature_fit`. Its rows are those of [the signatures](stored_signatures) and of [their guide](GraphGuide).

use phenosql_kernels::features::signatures as stored_signatures;
use phenosql_kernels::graph_guide::GraphGuide;
use phenosql_kernels::records::Scale;
use phenosql_kernels::signature::Signatures;

use crate::engine::{Input, Job, Result, fail};
use crate::relations::model::{Model, ModelKind};
use crate::relations::vocabulary::Vocabulary;

pub struct SignatureModel {
    pub codes: Vocabulary,
    pub signatures: Signatures,
    /// This is empty unless the signatures are guided.
    pub guide: GraphGuide,
    /// The share of the training graphs that the model's codes cover.
    pub coverage: f64,
    /// The scale of the training graphs, if the fit could see how they were made.
    pub scale: Option<Scale>,
}

impl SignatureModel {
    /// Drops the codes that are not `known`, and numbers the rest as a saved model does.
    pub fn keeping(self, known: &[bool]) -> Self {
        let codes = self.codes.subset(known);
        let translation = self.codes.translate(&codes);
        let renumber = |code: u32| translation[code as usize].expect("a kept edge's codes are known");
        let edges =
            self.signatures.edges.iter().map(|&(source, target)| (renumber(source), renumber(target))).collect();
        let guide = self.guide.renumbered(&translation);
        Self { codes, signatures: Signatures { edges, ..self.signatures }, guide, ..self }
    }

    pub fn read(input: Input) -> Result<Self> {
        Self::of(input.job, &Model::read_kind(input, ModelKind::SIGNATURE)?)
    }

    pub fn of(job: &Job, table: &Model) -> Result<Self> {
        let codes = table.codes()?;
        let code_names = codes.name_table();
        let signatures = stored_signatures::load(table, &code_names, job)?;
        let guide = GraphGuide::load(table, &code_names)?;
        let has_scale = table.info::<String>("ties").is_ok();
        let scale = has_scale.then(|| table.scale()).transpose()?;
        Ok(Self { codes, signatures, guide, coverage: table.info("coverage")?, scale })
    }

    /// Graphs of another scale have other weights, so their coefficients would mean something else.
    pub fn require_scale(&self, given: Option<Scale>) -> Result<()> {
        let Some((fitted, given)) = self.scale.zip(given) else { return Ok(()) };
        // A duration in days and the same as an INTERVAL can differ by rounding.
        let is_close = |a: f64, b: f64| a == b || (a - b).abs() <= 1e-9 * a.min(b);
        if !(is_close(fitted.r, given.r) && is_close(fitted.delta, given.delta) && fitted.ties == given.ties) {
            let spell = |Scale { r, delta, ties }| format!("r => {r}, delta => {delta}, ties => '{}'", ties.name());
            let [fitted, given] = [fitted, given].map(spell);
            fail!("the model was fitted on graphs with {fitted}, and these have {given}; build them in the same way");
        }
        Ok(())
    }

    pub fn write(&self, table: &mut Model) {
        if let Some(scale) = self.scale {
            table.describe_scale(scale);
        }
        table.add_codes(&self.codes);
        let code_names = self.codes.name_table();
        stored_signatures::store(table, &self.signatures, &code_names);
        if self.signatures.guide.is_some() {
            self.guide.store(table, &code_names);
        }
    }
}
