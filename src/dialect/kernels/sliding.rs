//! Aggregates over a frame that rows leave.
//!
//! DataFusion subtracts a row that leaves, so one NaN or one huge value spoils every later sum, and `bool_or` cannot
//! slide at all. Here the frame is a queue made of two stacks, and nothing is ever subtracted.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;

/// The aggregates that can slide: their results ignore the order of rows, and their states can be read more than once.
const AGGREGATES: [&str; 11] =
    ["sum", "avg", "var", "var_pop", "stddev", "stddev_pop", "corr", "covar_samp", "covar_pop", "bool_and", "bool_or"];

pub fn all() -> impl Iterator<Item = Arc<AggregateUDF>> {
    all_default_aggregate_functions().into_iter().filter_map(|aggregate| sliding(&aggregate))
}

/// Gives the sliding form of an aggregate, or `None` if it has none.
pub fn sliding(aggregate: &Arc<AggregateUDF>) -> Option<Arc<AggregateUDF>> {
    let name = AGGREGATES.contains(&aggregate.name()).then(|| format!("__sliding_{}", aggregate.name()))?;
    Some(Arc::new(Sliding { name, aggregate: Arc::clone(aggregate) }.into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sliding {
    name: String,
    aggregate: Arc<AggregateUDF>,
}

impl AggregateUDFImpl for Sliding {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.aggregate.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.aggregate.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.aggregate.return_type(types)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.aggregate.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let maker = Maker {
            aggregate: Arc::clone(&self.aggregate),
            return_field: call.return_field,
            schema: call.schema.clone(),
            arguments: call.exprs.to_vec(),
            argument_fields: call.expr_fields.to_vec(),
        };
        Ok(Box::new(Queue { total_of_newer: maker.make()?, maker, newer: Vec::new(), older: Vec::new() }))
    }
}

/// Makes empty accumulators of the aggregate.
#[derive(Debug)]
struct Maker {
    aggregate: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    argument_fields: Vec<FieldRef>,
}

impl Maker {
    fn make(&self) -> Result<Box<dyn Accumulator>> {
        self.aggregate.accumulator(AccumulatorArgs {
            return_field: Arc::clone(&self.return_field),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.aggregate.name(),
            is_distinct: false,
            exprs: &self.arguments,
            expr_fields: &self.argument_fields,
        })
    }
}

#[derive(Debug)]
struct Queue {
    maker: Maker,
    /// The batches of arguments that have entered since `older` was filled.
    newer: Vec<Vec<ArrayRef>>,
    total_of_newer: Box<dyn Accumulator>,
    /// For each older row, the state of it and the older rows that follow it. The last is the next to leave.
    older: Vec<Vec<ScalarValue>>,
}

impl Queue {
    fn total(&mut self) -> Result<Box<dyn Accumulator>> {
        let mut total = self.maker.make()?;
        for state in self.older.last().into_iter().chain([&self.total_of_newer.state()?]) {
            total.merge_batch(&state.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?)?;
        }
        Ok(total)
    }

    fn refill_older(&mut self) -> Result<()> {
        let mut total = self.maker.make()?;
        for batch in self.newer.drain(..).rev() {
            for row in (0..batch[0].len()).rev() {
                total.update_batch(&batch.iter().map(|argument| argument.slice(row, 1)).collect::<Vec<_>>())?;
                self.older.push(total.state()?);
            }
        }
        self.total_of_newer = self.maker.make()?;
        Ok(())
    }
}

impl Accumulator for Queue {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.newer.push(arguments.to_vec());
        self.total_of_newer.update_batch(arguments)
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for _ in 0..arguments[0].len() {
            if self.older.is_empty() {
                self.refill_older()?;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total()?.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.total()?.state()
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame is never merged with another")
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.older.iter().map(ScalarValue::size_of_vec).sum::<usize>()
    }
}
