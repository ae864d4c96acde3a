//! Adapts an [`Aggregate`] declaration to DataFusion's trait for user-defined aggregates.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::function::{AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Expr, GroupsAccumulator, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;

use super::aggregate::Aggregate;
use super::failure::{Failure, Result, fail};
use super::group_rows::{GroupRows, SkippedRows};
use super::notices::Notices;
use super::shape::{Column, unpacked};

pub struct AggregateAdapter {
    declaration: &'static Aggregate,
    signature: Signature,
    notices: Arc<Notices>,
    /// A query's accumulators share one count, which is reported when the last of them is dropped.
    skipped: Mutex<Weak<SkippedRows>>,
}

impl AggregateAdapter {
    pub fn new(declaration: &'static Aggregate, notices: Arc<Notices>) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable).with_parameter_names(Self::names(declaration));
        Self {
            declaration,
            signature: signature.expect("parameter names are distinct"),
            notices,
            skipped: Mutex::default(),
        }
    }

    fn names(declaration: &Aggregate) -> Vec<&'static str> {
        let columns = declaration.columns.iter().map(|column| column.name);
        columns.chain(declaration.constants.iter().map(|constant| constant.name)).collect()
    }

    fn check_types(&self, types: &[DataType]) -> Result<()> {
        let Aggregate { name, columns, constants, .. } = self.declaration;
        let required = columns.len() + constants.iter().filter(|constant| constant.required).count();
        if !(required..=columns.len() + constants.len()).contains(&types.len()) {
            fail!("wrong number of arguments; use {name}({})", Self::names(self.declaration).join(", "));
        }
        columns
            .iter()
            .zip(types)
            .try_for_each(|(column, data_type)| column.check(&format!("`{}`", column.name), data_type))
    }

    fn new_accumulator(&self, call: &AccumulatorArgs) -> Result<GroupRows> {
        let Aggregate { columns, .. } = self.declaration;
        if call.is_distinct {
            fail!("DISTINCT is not supported; use SELECT DISTINCT in a subquery");
        }
        let literals: Vec<_> = call.exprs.iter().map(|expr| expr.downcast_ref().map(Literal::value)).collect();
        let arguments = self.declaration.bind(&literals)?;
        let fields = columns
            .iter()
            .zip(call.expr_fields)
            .map(|(column, field)| Field::new(column.name, field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let mut shared = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        let skipped =
            shared.upgrade().unwrap_or_else(|| Arc::new(SkippedRows::new(self.declaration, Arc::clone(&self.notices))));
        *shared = Arc::downgrade(&skipped);
        Ok(GroupRows::new(self.declaration, arguments, schema, skipped))
    }

    fn planning_error(&self, failure: Failure) -> DataFusionError {
        failure.in_planning(self.declaration.name)
    }
}

impl AggregateUDFImpl for AggregateAdapter {
    fn name(&self) -> &str {
        self.declaration.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Accepts any types, because DataFusion buries an error from here in its own text. `return_type` checks them
    /// instead.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>, DataFusionError> {
        Ok(types.iter().map(unpacked).cloned().collect())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        self.check_types(types).map_err(|failure| self.planning_error(failure))?;
        Ok((self.declaration.returns)())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>, DataFusionError> {
        let list = |(column, field): (&Column, &FieldRef)| {
            let name = format!("{}[{}]", call.name, column.name);
            Arc::new(Field::new_large_list(name, Field::new_list_field(field.data_type().clone(), true), true))
        };
        Ok(self.declaration.columns.iter().zip(call.input_fields).map(list).collect())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    /// Simplifies nothing, but is the only hook that sees the constants before the query runs.
    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        let declaration = self.declaration;
        (!declaration.constants.is_empty()).then_some(Box::new(move |call, context| {
            declaration
                .validate_constants(&call.params.args, context)
                .map_err(|failure| failure.in_planning(declaration.name))?;
            Ok(Expr::AggregateFunction(call))
        }))
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue, DataFusionError> {
        ScalarValue::try_from((self.declaration.returns)())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>, DataFusionError> {
        Ok(Box::new(self.new_accumulator(&call).map_err(|failure| self.planning_error(failure))?))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>, DataFusionError> {
        Ok(Box::new(self.new_accumulator(&call).map_err(|failure| self.planning_error(failure))?))
    }
}

impl fmt::Debug for AggregateAdapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.declaration.name)
    }
}

impl PartialEq for AggregateAdapter {
    fn eq(&self, other: &Self) -> bool {
        self.declaration.name == other.declaration.name
    }
}

impl Eq for AggregateAdapter {}

impl Hash for AggregateAdapter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.declaration.name.hash(state);
    }
}
