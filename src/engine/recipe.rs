//! A call without its inputs, from which another process can make it again.

use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::LogicalPlan;

use super::arguments::Arguments;
use super::call::Call;
use super::declaration::{Basis, Function};
use super::failure::Result;

#[derive(Clone)]
pub struct Recipe {
    pub function: &'static Function,
    /// The constant arguments by name. Those that the function does not take are ignored.
    pub constants: Vec<(String, ScalarValue)>,
    /// The names of the relation arguments, in the order of the inputs.
    pub relations: Vec<String>,
    /// The output columns that are used, or `None` for all of them.
    pub wanted: Option<Vec<String>>,
}

impl Recipe {
    /// Returns `None` unless `plan` is a call of a table function.
    pub fn of(plan: &LogicalPlan) -> Option<Self> {
        Call::of(plan).map(|Call { function, arguments, used_columns, .. }| Self {
            function,
            constants: arguments.as_written.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
            relations: arguments.relations.iter().map(|(name, _)| name.to_string()).collect(),
            wanted: used_columns.clone(),
        })
    }

    /// Whether the call can be run separately on each of several shares of the patients.
    pub fn is_by_patient(&self) -> bool {
        match self.function.basis {
            Basis::Patient | Basis::PatientAndModel | Basis::PatientAndPopulation => true,
            Basis::Everyone => false,
        }
    }

    /// Makes the call again, with `inputs` as its relations.
    pub fn applied_to(&self, inputs: Vec<LogicalPlan>) -> Result<LogicalPlan, DataFusionError> {
        self.call(inputs).map(Call::into_plan).map_err(|failure| failure.in_planning(self.function.name))
    }

    fn call(&self, inputs: Vec<LogicalPlan>) -> Result<Call> {
        let parameters = self.function.parameters;
        let mut constants = Arguments::default();
        for parameter in parameters.iter().filter(|parameter| parameter.kind.shape().is_none()) {
            let constant = self.constants.iter().find(|(name, _)| name == parameter.name);
            parameter.bind(constant.map(|(_, value)| value), &mut constants)?;
        }
        let declared = |name: &String| parameters.iter().map(|parameter| parameter.name).find(|known| known == name);
        let inputs = self.relations.iter().zip(inputs).filter_map(|(name, input)| Some((declared(name)?, input)));
        Call::new(self.function, constants, inputs.collect(), self.wanted.clone())
    }
}
