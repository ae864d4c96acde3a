//! Aggregates that need all of a group's rows, declared once and adapted to DataFusion's traits.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use datafusion::logical_expr::function::{AccumulatorArgs, AggregateFunctionSimplification, StateFieldsArgs};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Expr, GroupsAccumulator, Signature, Volatility};
use datafusion::physical_expr::expressions::Literal;

use super::group_rows::{GroupRows, Skipped};
use super::shape::unpacked;
use super::{Arguments, Column, Failure, Notices, Parameter, Result, fail};

pub struct Aggregate {
    pub name: &'static str,
    /// The first arguments. A row with a null in any of them is skipped.
    pub columns: &'static [Column],
    /// The arguments after them, which must be constants.
    pub constants: &'static [Parameter],
    pub returns: fn() -> DataType,
    /// One value for each group.
    pub finish: fn(&Arguments, &Groups) -> Result<ArrayRef>,
}

impl Aggregate {
    /// `literals` has the value of each argument that is a constant.
    fn bind(&self, literals: &[Option<&ScalarValue>]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for (at, parameter) in (self.columns.len()..).zip(self.constants) {
            if literals.get(at) == Some(&None) {
                fail!("`{}` must be a constant: {}", parameter.name, parameter.kind);
            }
            parameter.bind(literals.get(at).copied().flatten(), &mut arguments)?;
        }
        Ok(arguments)
    }

    /// Meets any fault in the constants, by finishing no groups.
    fn rehearse(&self, given: &[Expr], context: &SimplifyContext) -> Result<()> {
        // Constant folding, or a prepared statement's values, may be yet to come.
        if given[self.columns.len()..].iter().any(|expr| expr.as_literal().is_none() && !expr.any_column_refs()) {
            return Ok(());
        }
        let arguments = self.bind(&given.iter().map(Expr::as_literal).collect::<Vec<_>>())?;
        let empty = |expr| Ok(new_empty_array(unpacked(&context.get_data_type(expr)?)));
        let columns = given[..self.columns.len()].iter().map(empty).collect::<Result<_>>()?;
        (self.finish)(&arguments, &Groups { bounds: vec![0], columns }).map(drop)
    }
}

/// Group `i` is rows `bounds[i]..bounds[i + 1]` of the columns.
pub struct Groups {
    pub bounds: Vec<usize>,
    pub columns: Vec<ArrayRef>,
}

impl Groups {
    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.bounds.windows(2).map(|ends| ends[0]..ends[1])
    }
}

pub struct Adapter {
    declared: &'static Aggregate,
    signature: Signature,
    notices: Arc<Notices>,
    /// A query's accumulators share one count, which is told when the last of them is dropped.
    skipped: Mutex<Weak<Skipped>>,
}

impl Adapter {
    pub fn new(declared: &'static Aggregate, notices: Arc<Notices>) -> Self {
        let signature = Signature::user_defined(Volatility::Immutable).with_parameter_names(Self::names(declared));
        Self {
            declared,
            signature: signature.expect("parameter names are distinct"),
            notices,
            skipped: Mutex::default(),
        }
    }

    fn names(declared: &Aggregate) -> Vec<&'static str> {
        let columns = declared.columns.iter().map(|column| column.name);
        columns.chain(declared.constants.iter().map(|constant| constant.name)).collect()
    }

    fn check_types(&self, types: &[DataType]) -> Result<()> {
        let Aggregate { name, columns, constants, .. } = self.declared;
        let required = columns.len() + constants.iter().filter(|constant| constant.required).count();
        if !(required..=columns.len() + constants.len()).contains(&types.len()) {
            fail!("wrong number of arguments; use {name}({})", Self::names(self.declared).join(", "));
        }
        columns.iter().zip(types).try_for_each(|(column, found)| column.check(&format!("`{}`", column.name), found))
    }

    fn rows(&self, given: &AccumulatorArgs) -> Result<GroupRows> {
        let Aggregate { columns, .. } = self.declared;
        if given.is_distinct {
            fail!("DISTINCT is not supported; use SELECT DISTINCT in a subquery");
        }
        let literals: Vec<_> = given.exprs.iter().map(|expr| expr.downcast_ref().map(Literal::value)).collect();
        let arguments = self.declared.bind(&literals)?;
        let fields = columns
            .iter()
            .zip(given.expr_fields)
            .map(|(own, field)| Field::new(own.name, field.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));

        let mut shared = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        let skipped =
            shared.upgrade().unwrap_or_else(|| Arc::new(Skipped::new(self.declared, Arc::clone(&self.notices))));
        *shared = Arc::downgrade(&skipped);
        Ok(GroupRows::new(self.declared, arguments, schema, skipped))
    }

    fn refuse(&self, failure: Failure) -> DataFusionError {
        failure.in_planning(self.declared.name)
    }
}

impl AggregateUDFImpl for Adapter {
    fn name(&self) -> &str {
        self.declared.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Accepts anything, because DataFusion buries an error from here in text of its own.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>, DataFusionError> {
        Ok(types.iter().map(unpacked).cloned().collect())
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType, DataFusionError> {
        self.check_types(types).map_err(|failure| self.refuse(failure))?;
        Ok((self.declared.returns)())
    }

    fn state_fields(&self, given: StateFieldsArgs) -> Result<Vec<FieldRef>, DataFusionError> {
        let list = |(column, field): (&Column, &FieldRef)| {
            let name = format!("{}[{}]", given.name, column.name);
            Arc::new(Field::new_large_list(name, Field::new_list_field(field.data_type().clone(), true), true))
        };
        Ok(self.declared.columns.iter().zip(given.input_fields).map(list).collect())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    /// Simplifies nothing, but is the only hook that sees the constants before the query runs.
    fn simplify(&self) -> Option<AggregateFunctionSimplification> {
        let declared = self.declared;
        (!declared.constants.is_empty()).then_some(Box::new(move |call, context| {
            declared.rehearse(&call.params.args, context).map_err(|failure| failure.in_planning(declared.name))?;
            Ok(Expr::AggregateFunction(call))
        }))
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue, DataFusionError> {
        ScalarValue::try_from((self.declared.returns)())
    }

    fn accumulator(&self, given: AccumulatorArgs) -> Result<Box<dyn Accumulator>, DataFusionError> {
        Ok(Box::new(self.rows(&given).map_err(|failure| self.refuse(failure))?))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, given: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>, DataFusionError> {
        Ok(Box::new(self.rows(&given).map_err(|failure| self.refuse(failure))?))
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.declared.name)
    }
}

impl PartialEq for Adapter {
    fn eq(&self, other: &Self) -> bool {
        self.declared.name == other.declared.name
    }
}

impl Eq for Adapter {}

impl Hash for Adapter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.declared.name.hash(state);
    }
}
