//! The logical node of a table function.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use super::arguments::Arguments;
use super::declaration::Function;
use super::failure::Result;
use super::shape::Shape;

/// A call whose arguments have been checked.
#[derive(Clone, Debug)]
pub struct Call {
    pub function: &'static Function,
    pub arguments: Arguments,
    pub inputs: Vec<LogicalPlan>,
    pub schema: DFSchemaRef,
    /// The output columns that the query uses, once that is known.
    pub(super) used_columns: Option<Vec<String>>,
}

impl Call {
    /// Checks the types of the inputs' columns, and asks the function for its output columns.
    pub fn new(
        function: &'static Function,
        constants: Arguments,
        inputs: Vec<(&'static str, LogicalPlan)>,
        used_columns: Option<Vec<String>>,
    ) -> Result<Self> {
        let relations = inputs.iter().map(|(name, input)| (*name, Arc::clone(input.schema().inner()))).collect();
        let arguments = Arguments { relations, ..constants };
        for (name, schema) in &arguments.relations {
            shape_of(function, name).check(name, schema)?;
        }
        let mut fields = (function.plan)(&arguments)?;
        fields.retain(|field| used_columns.as_ref().is_none_or(|used_columns| used_columns.contains(field.name())));
        let schema = Arc::new(DFSchema::try_from(Schema::new(fields))?);
        Ok(Self {
            function,
            arguments,
            inputs: inputs.into_iter().map(|(_, input)| input).collect(),
            schema,
            used_columns,
        })
    }

    /// Returns the call at the root of `plan`, if there is one.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }

    /// The declared shape of each input.
    pub fn shapes(&self) -> impl Iterator<Item = &'static Shape> {
        self.arguments.relations.iter().map(|(name, _)| shape_of(self.function, name))
    }

    /// Returns this call with new inputs. It is planned again, since type coercion can change an input's types, and so
    /// the output's. If `used_columns` is `None`, the output keeps the columns that it has.
    pub fn rebuilt(
        &self,
        inputs: Vec<LogicalPlan>,
        used_columns: Option<Vec<String>>,
    ) -> Result<Self, DataFusionError> {
        let inputs = self.arguments.relations.iter().map(|(name, _)| *name).zip(inputs).collect();
        Self::new(self.function, self.arguments.clone(), inputs, used_columns.or_else(|| self.used_columns.clone()))
            .map_err(|failure| failure.in_planning(self.function.name))
    }

    /// What two nodes are compared and hashed by.
    fn identity(&self) -> (&str, String, &Option<Vec<String>>, &[LogicalPlan]) {
        (self.function.name, self.arguments.to_string(), &self.used_columns, &self.inputs)
    }
}

fn shape_of(function: &Function, relation: &str) -> &'static Shape {
    let parameter = function.parameters.iter().find(|parameter| parameter.name == relation);
    parameter.and_then(|parameter| parameter.kind.shape()).expect("inputs are bound to relation parameters")
}

impl UserDefinedLogicalNodeCore for Call {
    fn name(&self) -> &str {
        self.function.name
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.inputs.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}({})", self.function.name, self.arguments)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self, DataFusionError> {
        self.rebuilt(inputs, None)
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Call {}

impl PartialOrd for Call {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
