//! The functions of the chronological model.

mod cross_validate;
mod describe;
mod due;
mod fit;
mod model;
mod predict;

pub use cross_validate::CROSS_VALIDATE;
pub use describe::{TRANSITIONS, TRENDS};
pub use due::DUE;
pub use fit::{ASSIGN, CLUSTER, FIT};
pub use predict::{BACKTEST, PREDICT};

use crate::engine::{Kind, Parameter};
use crate::relations::events::EVENTS;

const OBS: Parameter = Parameter::required("obs", Kind::Relation(&EVENTS));
