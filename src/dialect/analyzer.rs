//! The rewrites that every plan gets before DataFusion analyses it, whether our binder made it or DataFusion's.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{LogicalPlan, WriteOp};
use datafusion::optimizer::AnalyzerRule;

use super::kernels::INTERVAL;
use super::optimizer::hide_keys;
use super::plans::{columns, has_node, input_schema, named_as, project, union};
use super::types::{Typed, settle};
use super::{distinct, null_keys, order, subqueries};

#[derive(Debug)]
pub struct Analyzer;

impl AnalyzerRule for Analyzer {
    fn name(&self) -> &str {
        "phenosql_dialect"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        analyze(plan)
    }
}

pub fn analyze(plan: LogicalPlan) -> Result<LogicalPlan> {
    refuse_lossy_change(&plan)?;
    refuse_unwritable(&plan)?;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let node = typed(node)?;
        let node = order::inherited(node)?;
        let node = match node {
            LogicalPlan::Limit(_) | LogicalPlan::Copy(_) | LogicalPlan::Dml(_) => {
                node.map_children(|rows| order::sorted_last(rows).map(Transformed::yes))?.data
            }
            LogicalPlan::Join(join) => null_keys::as_conditions(join)?,
            _ => node,
        };
        distinct::as_aggregate(subqueries::decorrelate(node)?).map(Transformed::yes)
    });
    hide_keys(order::sorted_last(rewritten.data()?)?)
}

/// Settles the expressions of `node`, and the types of a union.
fn typed(node: LogicalPlan) -> Result<LogicalPlan> {
    if matches!(
        node,
        LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::Unnest(_) | LogicalPlan::Extension(_)
    ) {
        return node.recompute_schema();
    }
    let schema = input_schema(&node);
    let preserver = NamePreserver::new(&node);
    let is_sort = matches!(node, LogicalPlan::Sort(_));
    let settled = node.map_expressions(|expr| {
        let name = preserver.save(&expr);
        let settled = expr.transform_up(|part| settle(part, &schema).map(Transformed::yes))?.data;
        Ok(Transformed::yes(if is_sort { Typed::new(settled, &schema)?.sort_key() } else { name.restore(settled) }))
    });
    match settled?.data {
        LogicalPlan::Union(all) => {
            let names = all.schema.columns();
            let rebuilt = union(all.inputs.into_iter().map(Arc::unwrap_or_clone).collect())?;
            let renamed: Vec<_> =
                columns(&rebuilt).into_iter().zip(&names).map(|(column, name)| named_as(column, name)).collect();
            if renamed == columns(&rebuilt) { Ok(rebuilt) } else { project(rebuilt, renamed) }
        }
        other => other.recompute_schema(),
    }
}

/// Parquet holds a difference of timestamps, but no interval with months or days of its own.
fn refuse_unwritable(plan: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Copy(copy) = plan else { return Ok(()) };
    match copy.input.schema().fields().iter().find(|field| *field.data_type() == INTERVAL) {
        Some(field) if copy.file_type.get_ext() == "parquet" => {
            plan_err!(
                "Parquet cannot hold the interval {}; write a number, such as EXTRACT(EPOCH FROM x) / 86400 for days",
                field.name()
            )
        }
        _ => Ok(()),
    }
}

/// Refuses an `UPDATE` or `DELETE` whose subquery DataFusion would drop, which would change every row.
fn refuse_lossy_change(plan: &LogicalPlan) -> Result<()> {
    let has_subquery = |node: &LogicalPlan| matches!(node, LogicalPlan::Subquery(_) | LogicalPlan::Join(_));
    match plan {
        LogicalPlan::Dml(change)
            if matches!(change.op, WriteOp::Update | WriteOp::Delete) && has_node(plan, has_subquery) =>
        {
            plan_err!("this {} cannot have a subquery; write CREATE OR REPLACE TABLE … AS SELECT", change.op)
        }
        _ => Ok(()),
    }
}
