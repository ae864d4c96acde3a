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
        let is_misleading =
            |file: &PartitionedFile| file.statistics.iter().flat_map(|own| &own.column_statistics).any(seems_constant);
        plan.transform_up(|node| {
            let scan = node
                .downcast_ref::<DataSourceExec>()
                .and_then(|own| own.data_source().downcast_ref::<FileScanConfig>());
            let Some(scan) = scan.filter(|own| own.file_groups.iter().flat_map(FileGroup::iter).any(is_misleading))
            else {
                return Ok(Transformed::no(node));
            };
            let mut scan = scan.clone();
            for group in &mut scan.file_groups {
                *group = group.iter().cloned().map(doubting).collect();
            }
            Ok(Transformed::yes(DataSourceExec::from_data_source(scan) as _))
        })
        .data()
    }
}

fn seems_constant(column: &ColumnStatistics) -> bool {
    column.min_value == column.max_value
        && column.min_value.get_value().is_some_and(|own| own.data_type().is_floating())
}

fn doubting(mut file: PartitionedFile) -> PartitionedFile {
    let columns = file.statistics.iter_mut().flat_map(|own| &mut Arc::make_mut(own).column_statistics);
    columns.filter(|own| seems_constant(own)).for_each(|own| own.max_value = Precision::Absent);
    file
}
