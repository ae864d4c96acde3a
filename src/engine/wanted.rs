//! Tells the scans beneath a function which patients it will use, so that Parquet row groups with none are not read.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options, sort};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::ExecutionPlan;

/// More patients than this are described by the range of their ids alone.
const LISTED: usize = 20;
/// A child that tells our filters from DataFusion's.
const MARK: &str = "wanted patients";

/// A scan may use it or not: it only ever spares work.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub filter: Arc<DynamicFilterPhysicalExpr>,
    column: Arc<dyn PhysicalExpr>,
    data_type: arrow::datatypes::DataType,
}

impl Wanted {
    pub fn of(events: &dyn ExecutionPlan) -> Option<Self> {
        let schema = events.schema();
        let (at, field) = schema.column_with_name("patient_id")?;
        let column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), at));
        let filter = Arc::new(DynamicFilterPhysicalExpr::new(vec![Arc::clone(&column), lit(MARK)], lit(true)));
        Some(Self { filter, column, data_type: field.data_type().clone() })
    }

    pub fn is_one(filter: &dyn PhysicalExpr) -> bool {
        filter.downcast_ref::<DynamicFilterPhysicalExpr>().is_some() && filter.children().contains(&&lit(MARK))
    }

    /// `ids` has no nulls.
    pub fn narrow_to(&self, ids: &ArrayRef) -> Result<()> {
        let exactly = CastOptions { safe: false, ..CastOptions::default() };
        let Ok(ids) = cast_with_options(ids, &self.data_type, &exactly).and_then(|own| sort(&own, None)) else {
            return self.filter.update(lit(true));
        };
        let join = |a, operator, b| Arc::new(BinaryExpr::new(a, operator, b)) as Arc<dyn PhysicalExpr>;
        let compare = |operator, row| -> Result<_> {
            Ok(join(Arc::clone(&self.column), operator, lit(ScalarValue::try_from_array(&ids, row)?)))
        };
        self.filter.update(match ids.len() {
            0 => lit(true),
            few @ ..=LISTED => (1..few).try_fold(compare(Operator::Eq, 0)?, |all, row| {
                compare(Operator::Eq, row).map(|own| join(all, Operator::Or, own))
            })?,
            many => join(compare(Operator::GtEq, 0)?, Operator::And, compare(Operator::LtEq, many - 1)?),
        })
    }
}
