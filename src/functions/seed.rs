//! The `seed` argument, which every function that draws random numbers declares and reads in the same way.

use crate::engine::{Arguments, Kind, Parameter, Value};

impl Parameter {
    pub const SEED: Self = Self::with_default("seed", Kind::Integer(0, i64::MAX), Value::Integer(0));
}

impl Arguments {
    /// The value of [`Parameter::SEED`].
    pub fn seed(&self) -> u64 {
        self.count(Parameter::SEED.name) as u64
    }
}
