//! What every featurizer provides.
//!
//! A [`Featurizer`] learns from training samples, or loads what it learned from a stored model. Either way the result is a
//! [`Transform`], which makes one block of columns. Training and scoring call that same transform.

use std::fmt::Debug;

use super::Batch;
use crate::classifier::Feature;
use crate::cohort::Cohort;
use crate::outcome::Outcome;
use crate::records::Scale;
use crate::stored::{ModelRows, Names};
use crate::{Control, Result, Rows, motifs, patterns, signature};

pub trait Featurizer: Debug + Sync {
    /// Tells this featurizer's weights from others' in a stored model, so it must never change.
    fn block(&self) -> BlockId;

    /// The arguments of `risk_fit` whose [`FeatureSettings`] it reads.
    fn options(&self) -> &'static [&'static str];

    /// Gives `None` if the featurizer has nothing to offer for these samples.
    fn fit(&self, training: &Training) -> Result<Option<Fitted>>;

    /// Reads back what [`Transform::store`] wrote. It gives `None` where the fit did.
    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>>;

    /// Whether it uses a hierarchy itself. Otherwise each code is replaced by its parent before the featurizer sees it.
    fn uses_hierarchy(&self) -> bool {
        false
    }

    /// Whether it reads the values on events.
    fn uses_values(&self) -> bool {
        false
    }
}

pub trait Transform: Send + Sync {
    /// A sparse row for each sample of the batch. A column with no cell is zero, and a cell of NaN is a missing value.
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>>;

    /// Says what each column stands for, which gives it its name in a stored model and in an explanation.
    fn columns(&self, names: &Names) -> Columns<'_>;

    /// Writes what was learned, apart from the weights of the columns.
    fn store(&self, rows: &mut ModelRows, names: &Names);

    /// What a column with no cell stands for. Only trees can take a block in which that is NaN, a missing value.
    fn absent_value(&self) -> f64 {
        0.0
    }

    /// The values that an explanation shows beside the names of these columns, in the units of the user's data.
    fn readable(&self, _: &Batch) -> Result<Option<Rows<Feature>>> {
        Ok(None)
    }

    /// The training mean of each column that can be missing, in order of column.
    fn imputation_means(&self) -> &[Feature] {
        &[]
    }
}

/// Identifies one transform's block of columns within a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockId {
    /// The kind of featurizer. 0 is the intercept, and 1 to 11 are taken by counts, shares, recency, edges, record size,
    /// patterns, motifs, signatures, given values, value summaries and value ranks.
    pub family: u8,
    /// Which of the family's time scales this is, from 0. A family with named columns has only one.
    pub variant: u8,
}

impl BlockId {
    pub const fn new(family: u8) -> Self {
        Self { family, variant: 0 }
    }
}

/// What the columns of a block stand for.
pub enum Columns<'a> {
    /// There is one for each code.
    Codes,
    /// There is one for each covariate.
    Covariates,
    /// There is one for each of these pairs of a source code and a target code, which are sorted.
    Edges(&'a [(u32, u32)]),
    /// Each has a name. An explanation adds up the columns that have the same one.
    Named(Vec<String>),
    /// Each is named after a summary of a variable, which is missing for a sample that has no values of it.
    Summaries(Vec<String>),
}

/// The options of all featurizers. Each reads those that it needs.
#[derive(Clone, Copy, Debug)]
pub struct FeatureSettings {
    pub scale: Scale,
    /// Whether the fit is to replace the `r` and `delta` of `scale` with ones that suit the training windows.
    pub learns_scale: bool,
    /// Its `k` is the number of motifs too, and its limits on edges also hold where edges are features.
    pub signatures: signature::Options,
    /// A share of the patients, or a number of them. `None` takes the lowest that stays within `max_patterns`.
    pub min_support: Option<f64>,
    pub patterns: patterns::Options,
    pub motifs: motifs::Options,
}

/// What a featurizer may learn from.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    pub cohort: &'a Cohort,
    pub outcome: &'a Outcome,
    pub settings: &'a FeatureSettings,
    /// The scores of the model's guide, for a featurizer that is fitted after it.
    pub guide: Option<GuideScores<'a>>,
    pub control: &'a dyn Control,
}

/// The log-odds that a guide gives each training sample.
#[derive(Clone, Copy)]
pub struct GuideScores<'a> {
    /// These come from fits that left the sample out, so they are as uncertain as a new patient's score will be.
    pub out_of_fold: &'a [f64],
    /// These come from the guide that the model keeps.
    pub of_final_model: &'a [f64],
}

/// What a featurizer loads from.
#[derive(Clone, Copy)]
pub struct StoredModel<'a> {
    pub rows: &'a ModelRows,
    pub names: &'a Names<'a>,
    pub control: &'a dyn Control,
}

/// How a linear estimator brings a column to the scale on which all weights have the same penalty.
#[derive(Clone, Copy, Debug)]
pub enum Scaling {
    /// The column is divided by its spread. This suits a column with a unit of its own.
    Standardize,
    /// The column is multiplied by this. It suits sparse columns that share a unit, where standardising would inflate the faint ones.
    Multiply(f64),
}

/// A transform that has just been fitted, with what the rest of the fit needs to know of it.
pub struct Fitted {
    pub transform: Box<dyn Transform>,
    /// There is one for each column.
    pub scalings: Vec<Scaling>,
    /// The number of cells that the training samples have, if it is known. It only saves reallocation.
    pub cell_count: Option<usize>,
    /// The training samples' rows, if the fit has computed them already.
    pub training_rows: Option<Rows<Feature>>,
    /// Where `training_rows` rest on out-of-fold guide scores, these are the rows under the final guide.
    pub final_training_rows: Option<Rows<Feature>>,
    /// Whether a sample's own label shaped the columns. If so, the pipeline calibrates on folds that repeat this fit.
    pub has_seen_labels: bool,
    pub converged: bool,
    /// What the user should be told about the fit.
    pub warnings: Vec<String>,
}

impl Fitted {
    /// For a fit that used no labels, and has nothing to report.
    pub fn new(transform: impl Transform + 'static, scalings: Vec<Scaling>) -> Self {
        Self {
            transform: Box::new(transform),
            scalings,
            cell_count: None,
            training_rows: None,
            final_training_rows: None,
            has_seen_labels: false,
            converged: true,
            warnings: Vec::new(),
        }
    }
}
