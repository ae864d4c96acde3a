//! DataFusion 55 does not read a Parquet column whose least and greatest values are equal, and fills in that value.
//! But those statistics pass over NaN, so every NaN would become a number.

use std::sync::Arc;

use datafusion::common::ColumnStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

#[derive(Debug)]
pub struct ReadFloats;

impl PhysicalOptimizerRule for ReadFloats {
    fn name(&self) -> &str {
        "read_floats"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let is_misleading = |file: &PartitionedFile| {
            file.statistics.iter().flat_map(|statistics| &statistics.column_statistics).any(seems_constant)
        };
        plan.transform_up(|node| {
            let scan = node
                .downcast_ref::<DataSourceExec>()
                .and_then(|exec| exec.data_source().downcast_ref::<FileScanConfig>());
            let Some(scan) = scan.filter(|scan| scan.file_groups.iter().flat_map(FileGroup::iter).any(is_misleading))
            else {
                return Ok(Transformed::no(node));
            };
            let mut scan = scan.clone();
            for group in &mut scan.file_groups {
                *group = group.iter().cloned().map(without_false_constants).collect();
            }
            Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
        })
        .data()
    }
}

fn seems_constant(column: &ColumnStatistics) -> bool {
    column.min_value == column.max_value
        && column.min_value.get_value().is_some_and(|least| least.data_type().is_floating())
}

fn without_false_constants(mut file: PartitionedFile) -> PartitionedFile {
    let columns = file.statistics.iter_mut().flat_map(|statistics| &mut Arc::make_mut(statistics).column_statistics);
    columns.filter(|column| seems_constant(column)).for_each(|column| column.max_value = Precision::Absent);
    file
}
