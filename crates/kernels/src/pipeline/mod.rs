//! The one pipeline behind `risk_fit`, `cross_validate` and `classifier_fit`:
//!
//! ```text
//! Cohort → featurizers → FeatureMatrix → estimator, given an Outcome → Model
//! ```

mod effects;
mod explanation;
mod folds;
mod model;
mod presets;
mod reasons;
mod training;
mod tuning;

pub use effects::{Effect, Effects};
pub use explanation::{Explainer, Explanation, Line};
pub use folds::{RiskFit, fit};
pub use model::{Model, Prediction};
pub use presets::{PRESET_NAMES, PRESETS, Preset};
pub use reasons::{Reason, Reasons, Subject};
pub use training::{Settings, Trained, train_on_features};
pub use tuning::{Grid, Tuner};
