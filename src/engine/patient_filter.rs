//! Tells the scans beneath a function which patients it will use, so that Parquet row groups with none are not read.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options, sort};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_plan::ExecutionPlan;

/// More patients than this are described by the range of their ids alone.
const MAX_LISTED_IDS: usize = 20;
/// A literal among a filter's children, which tells our dynamic filters from DataFusion's.
const MARKER: &str = "wanted patients";

/// A dynamic filter on the patient's id. It only saves work, so a scan is free to ignore it.
#[derive(Clone, Debug)]
pub struct PatientFilter {
    pub predicate: Arc<DynamicFilterPhysicalExpr>,
    id_column: Arc<dyn PhysicalExpr>,
    id_type: DataType,
}

impl PatientFilter {
    /// Makes a filter that passes every row until it is narrowed. Returns `None` if `input` has no such column.
    pub fn on(input: &dyn ExecutionPlan, id_column_name: &str) -> Option<Self> {
        let schema = input.schema();
        let (index, field) = schema.column_with_name(id_column_name)?;
        let id_column: Arc<dyn PhysicalExpr> = Arc::new(Column::new(field.name(), index));
        let predicate = Arc::new(DynamicFilterPhysicalExpr::new(vec![Arc::clone(&id_column), lit(MARKER)], lit(true)));
        Some(Self { predicate, id_column, id_type: field.data_type().clone() })
    }

    pub fn is_patient_filter(filter: &dyn PhysicalExpr) -> bool {
        filter.downcast_ref::<DynamicFilterPhysicalExpr>().is_some() && filter.children().contains(&&lit(MARKER))
    }

    /// Narrows the filter to `ids`, which must have no nulls. If they do not fit the column's type, every row passes.
    pub fn narrow_to(&self, ids: &ArrayRef) -> Result<()> {
        let fail_on_loss = CastOptions { safe: false, ..CastOptions::default() };
        let Ok(sorted_ids) = cast_with_options(ids, &self.id_type, &fail_on_loss).and_then(|ids| sort(&ids, None))
        else {
            return self.predicate.update(lit(true));
        };
        let binary = |left, operator, right| Arc::new(BinaryExpr::new(left, operator, right)) as Arc<dyn PhysicalExpr>;
        let compare = |operator, row| -> Result<_> {
            Ok(binary(Arc::clone(&self.id_column), operator, lit(ScalarValue::try_from_array(&sorted_ids, row)?)))
        };
        self.predicate.update(match sorted_ids.len() {
            0 => lit(true),
            count @ ..=MAX_LISTED_IDS => {
                let mut is_listed = compare(Operator::Eq, 0)?;
                for row in 1..count {
                    is_listed = binary(is_listed, Operator::Or, compare(Operator::Eq, row)?);
                }
                is_listed
            }
            count => binary(compare(Operator::GtEq, 0)?, Operator::And, compare(Operator::LtEq, count - 1)?),
        })
    }
}
