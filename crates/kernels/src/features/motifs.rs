//! How strongly each convolutional motif is present, as `ln(1 + total activation)`.
//!
//! Motifs are stored in the part `motif`, in a risk model as in a model of their own. A row has a code as its key. Its numbers
//! are that code's weights: for each lag, longest first, the weight in each motif.

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::motifs::{self, Motifs};
use crate::statistics::most_used;
use crate::stored::{ModelRows, NameTable, Names, damaged, numbered_names};
use crate::{Result, Rows};

pub const PART: &str = "motif";
/// The most bins that a motif may span.
pub const MAX_WIDTH: usize = 1000;
/// A risk model's motifs are on this many of the commonest codes.
const MAX_CODES: usize = 1000;

#[derive(Debug)]
pub struct ConvolutionalMotifs;

struct MotifActivations {
    motifs: Motifs,
    /// The model's number for each code that the motifs have.
    codes: Vec<u32>,
}

/// One weight of one motif.
pub struct MotifCell {
    pub code: u32,
    /// How many bins after the motif's start the cell is.
    pub lag: usize,
    pub weight: f32,
}

impl Featurizer for ConvolutionalMotifs {
    fn block(&self) -> BlockId {
        BlockId::new(7)
    }

    fn options(&self) -> &'static [&'static str] {
        &["k", "width", "bin", "sparsity", "max_iter", "tol"]
    }

    fn fit(&self, &Training { cohort, settings, control, .. }: &Training) -> Result<Option<Fitted>> {
        let records = &cohort.records;
        let is_common = most_used(&records.code_patients(), MAX_CODES);
        let codes: Vec<_> = (0..records.codes as u32).filter(|&code| is_common[code as usize]).collect();
        let options = motifs::Options { k: settings.signatures.k, ..settings.motifs };
        let fit =
            motifs::fit(&records.translated(&positions_among(&codes, records.codes), codes.len()), &options, control)?;
        let fitted = Fitted::new(MotifActivations { motifs: fit.motifs, codes }, vec![Scaling::Standardize; options.k]);
        Ok(Some(Fitted { converged: fit.converged, ..fitted }))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        let (motifs, code_names) = load(model.rows)?;
        let codes = code_names.iter().map(|name| model.names.codes.number(name, PART)).collect::<Result<_>>()?;
        Ok(Some(Box::new(MotifActivations { motifs, codes })))
    }
}

impl Transform for MotifActivations {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        let positions = positions_among(&self.codes, batch.cohort.records.codes);
        let records = batch.records().translated(&positions, self.codes.len());
        let row = |totals: Vec<f64>| {
            let active = (0..).zip(totals).filter(|&(_, total)| total > 0.0);
            active.map(|(column, total)| Feature { column, value: total.ln_1p() })
        };
        Ok(self.motifs.transform(&records, 0..records.samples()).into_iter().map(row).collect())
    }

    fn columns(&self, Names { codes, .. }: &Names) -> Columns<'_> {
        Columns::Named(feature_names(&self.motifs, &self.code_names(codes)))
    }

    fn store(&self, rows: &mut ModelRows, names: &Names) {
        store(rows, &self.motifs, &self.code_names(&names.codes));
    }
}

impl MotifActivations {
    fn code_names<'a>(&self, codes: &NameTable<'a>) -> Vec<&'a str> {
        self.codes.iter().map(|&code| codes.name(code)).collect()
    }
}

/// For each of `code_count` codes, its position among the `chosen` ones.
fn positions_among(chosen: &[u32], code_count: usize) -> Vec<Option<u32>> {
    let mut positions = vec![None; code_count];
    (0..).zip(chosen).for_each(|(position, &code)| positions[code as usize] = Some(position));
    positions
}

pub fn store(rows: &mut ModelRows, motifs: &Motifs, code_names: &[&str]) {
    rows.describe(&[("width", &motifs.width), ("bin", &motifs.bin), ("motif_sparsity", &motifs.sparsity)]);
    for (name, weights) in code_names.iter().zip(motifs.cells.chunks(motifs.width * motifs.k)) {
        rows.add(PART, name, "", weights.iter().map(|&weight| weight.into()));
    }
}

/// Gives the motifs, and the names of their codes.
pub fn load(rows: &ModelRows) -> Result<(Motifs, Vec<&str>)> {
    let k = rows.k()?;
    let width =
        Some(rows.info("width")?).filter(|width| (1..=MAX_WIDTH).contains(width)).ok_or_else(|| damaged("width"))?;
    let code_rows = rows.part(PART, k * width)?;
    let cells = code_rows.iter().flat_map(|row| &row.numbers).map(|&weight| weight as f32).collect();
    let motifs = Motifs { k, width, bin: rows.info("bin")?, sparsity: rows.info("motif_sparsity")?, cells };
    Ok((motifs, code_rows.iter().map(|row| row.key.as_str()).collect()))
}

pub fn cells_of(motifs: &Motifs, motif: usize) -> impl Iterator<Item = MotifCell> {
    let width = motifs.width;
    let weights = motifs.cells.iter().skip(motif).step_by(motifs.k).enumerate();
    weights.map(move |(index, &weight)| MotifCell {
        code: (index / width) as u32,
        lag: width - 1 - index % width,
        weight,
    })
}

pub fn feature_names(motifs: &Motifs, code_names: &[&str]) -> Vec<String> {
    let heaviest_cell = |motif| cells_of(motifs, motif).max_by(|a, b| a.weight.total_cmp(&b.weight));
    numbered_names(
        "motif",
        motifs.k,
        (0..motifs.k).filter_map(heaviest_cell).map(|cell| code_names[cell.code as usize]),
    )
}
