//! A call without its inputs, from which another process can make it again.

use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;

use super::{Arguments, Basis, Call, Function, Result};

#[derive(Clone)]
pub struct Recipe {
    pub function: &'static Function,
    /// Those that the function does not take are ignored.
    pub constants: Vec<(String, ScalarValue)>,
    /// In the order of the inputs.
    pub relations: Vec<String>,
    /// The output columns, unless all are wanted.
    pub wanted: Option<Vec<String>>,
}

impl Recipe {
    pub fn of(plan: &LogicalPlan) -> Option<Self> {
        Call::of(plan).map(|Call { function, arguments, wanted, .. }| Self {
            function,
            constants: arguments.given.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
            relations: arguments.relations.iter().map(|(name, _)| name.to_string()).collect(),
            wanted: wanted.clone(),
        })
    }

    /// Whether it can be run apart on each of several shares of the patients.
    pub fn is_by_patient(&self) -> bool {
        self.function.basis != Basis::Everyone
    }

    pub fn applied_to(&self, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan, DataFusionError> {
        self.call(inputs).map(Call::into_plan).map_err(|failure| failure.in_planning(self.function.name))
    }

    fn call(&self, inputs: Vec<LogicalPlan>) -> Result<Call> {
        let (parameters, mut constants) = (self.function.parameters, Arguments::default());
        for parameter in parameters.iter().filter(|own| own.kind.shape().is_none()) {
            let given = self.constants.iter().find(|(name, _)| name == parameter.name);
            parameter.bind(given.map(|(_, value)| value), &mut constants)?;
        }
        let declared = |name: &String| parameters.iter().map(|own| own.name).find(|own| own == name);
        let inputs = self.relations.iter().zip(inputs).filter_map(|(name, input)| Some((declared(name)?, input)));
        Call::new(self.function, constants, inputs.collect(), self.wanted.clone())
    }
}
