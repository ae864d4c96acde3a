//! `DISTINCT ON`, and `DISTINCT` of intervals, as aggregates.
//!
//! DataFusion's own form of `DISTINCT ON` loses its columns' names in some rewrites, and tells 1 day from 24 hours.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan, Sort, SortExpr, ident};

use super::order;
use super::plans::{columns, fresh_name, named_as, project, without_repeats};
use super::types::{Kind, Typed};

pub fn as_aggregate(node: LogicalPlan) -> Result<LogicalPlan> {
    match &node {
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let order = distinct.sort_expr.as_deref().unwrap_or_default();
            first_of_each(&node, &distinct.on_expr, order, &distinct.select_expr)
        }
        LogicalPlan::Distinct(Distinct::All(rows))
            if rows.schema().fields().iter().any(|field| Kind::of(field.data_type()) == Kind::Interval) =>
        {
            first_of_each(&node, &columns(rows), &[], &columns(rows))
        }
        _ => Ok(node),
    }
}

/// The `results` of the first row for each value of `keys`. An `order` begins with the keys, and also sorts the output.
fn first_of_each(node: &LogicalPlan, keys: &[Expr], order: &[SortExpr], results: &[Expr]) -> Result<LogicalPlan> {
    let rows = node.inputs()[0];
    let sort_key = |key: &Expr| Ok(Typed::new(key.clone(), rows.schema())?.sort_key());
    let named = |value: Expr| value.alias(fresh_name("__first"));
    let column = |named: &Expr| ident(named.qualified_name().1);
    let groups = keys.iter().map(|key| sort_key(key).map(named)).collect::<Result<Vec<_>>>()?;
    let within_group = order.iter().skip(keys.len()).map(|key| Ok(key.with_expr(sort_key(&key.expr)?)));
    let within_group = without_repeats(within_group.collect::<Result<Vec<_>>>()?);
    let firsts: Vec<_> =
        results.iter().map(|result| named(first_value(result.clone().unalias(), within_group.clone()))).collect();
    let outputs: Vec<_> =
        firsts.iter().zip(node.schema().columns()).map(|(first, name)| named_as(column(first), &name)).collect();
    let output_order: Vec<_> = order.iter().zip(&groups).map(|(key, group)| key.with_expr(column(group))).collect();

    let mut plan =
        order::inherited(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows.clone()), groups, firsts)?))?;
    if !output_order.is_empty() {
        plan = LogicalPlan::Sort(Sort { expr: output_order, input: Arc::new(plan), fetch: None });
    }
    project(plan, outputs)
}
