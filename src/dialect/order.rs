//! Keeps the order of a sorted subquery, view or CTE where the query above it can show that order.
//!
//! DataFusion keeps only a sort that is the last step of a query.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr, SubqueryAlias, Window, WindowFrameUnits, ident,
};

use super::plans::{column_named, columns, extend, filter, fresh_name, named_as, project};

/// The rows of a plan before they are sorted, with a further column for each key of their order.
pub struct Unsorted {
    pub plan: LogicalPlan,
    pub keys: Vec<SortExpr>,
}

/// Separates a plan from its final sort. Gives `None` if its rows have no order.
pub fn unsorted(plan: &LogicalPlan) -> Result<Option<Unsorted>> {
    if let LogicalPlan::Sort(Sort { expr: keys, input, fetch }) = plan {
        let rows = if fetch.is_some() { plan } else { input };
        let copies: Vec<_> = keys.iter().map(|key| key.expr.clone().alias(fresh_name("__order"))).collect();
        let keys = keys.iter().zip(&copies).map(|(key, copy)| key.with_expr(ident(copy.qualified_name().1)));
        let keys = keys.collect();
        return Ok(Some(Unsorted { plan: extend(rows.clone(), copies)?, keys }));
    }
    let Some(Unsorted { plan: input, keys }) = input_in_order(plan).map(unsorted).transpose()?.flatten() else {
        return Ok(None);
    };
    let rebuilt = match plan {
        LogicalPlan::Projection(select) => {
            project(input, select.expr.iter().cloned().chain(keys.iter().map(|key| key.expr.clone())))?
        }
        LogicalPlan::Filter(condition) => filter(input, [condition.predicate.clone()])?,
        LogicalPlan::SubqueryAlias(aliased) => {
            LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(Arc::new(input), aliased.alias.clone())?)
        }
        _ => {
            plan.with_new_exprs(plan.expressions(), vec![LogicalPlanBuilder::new(input).sort(keys.clone())?.build()?])?
        }
    };
    let keys = keys.iter().map(|key| Ok(key.with_expr(column_named(&rebuilt, &key.expr.qualified_name().1)?)));
    Ok(Some(Unsorted { keys: keys.collect::<Result<_>>()?, plan: rebuilt }))
}

/// The input of a node that passes rows on in the order in which it gets them.
fn input_in_order(plan: &LogicalPlan) -> Option<&LogicalPlan> {
    use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias};
    matches!(plan, Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_)).then(|| plan.inputs()[0])
}

/// Moves a plan's sort, if it has one, to the top, so that only a projection comes after it.
pub fn sorted_last(plan: LogicalPlan) -> Result<LogicalPlan> {
    let only_renames = |node: &LogicalPlan| match node {
        LogicalPlan::Projection(select) => select.expr.iter().all(|expr| expr.clone().unalias().try_as_col().is_some()),
        _ => !matches!(node, LogicalPlan::Filter(_)),
    };
    let mut above_sort = std::iter::successors(Some(&plan), |node| input_in_order(node));
    if above_sort.all(only_renames) {
        return Ok(plan);
    }
    match unsorted(&plan)? {
        Some(rows) => project(LogicalPlanBuilder::new(rows.plan).sort(rows.keys)?.build()?, columns(&plan)),
        None => Ok(plan),
    }
}

/// Gives its input's order to each call, such as `array_agg(x)` or `row_number() OVER ()`, that has none of its own.
pub fn inherited(node: LogicalPlan) -> Result<LogicalPlan> {
    let mut calls = match &node {
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.clone(),
        LogicalPlan::Window(window) => window.window_expr.clone(),
        _ => return Ok(node),
    };
    if !calls.iter_mut().any(|call| missing_order(call).is_some()) {
        return Ok(node);
    }
    let Some(Unsorted { plan: input, keys }) = unsorted(node.inputs()[0])? else { return Ok(node) };
    let outputs = node.schema().columns();
    let call_names = &outputs[outputs.len() - calls.len()..];
    let ordered = calls.into_iter().zip(call_names).map(|(mut call, name)| {
        missing_order(&mut call).into_iter().for_each(|order| order.clone_from(&keys));
        named_as(call, name)
    });
    match &node {
        LogicalPlan::Aggregate(Aggregate { group_expr, .. }) => {
            Aggregate::try_new(Arc::new(input), group_expr.clone(), ordered.collect()).map(LogicalPlan::Aggregate)
        }
        _ => {
            let add_call = |plan, call| Window::try_new(vec![call], Arc::new(plan)).map(LogicalPlan::Window);
            project(ordered.into_iter().try_fold(input, add_call)?, columns(&node))
        }
    }
}

/// The empty `ORDER BY` of a call whose result depends on the order of its rows.
fn missing_order(call: &mut Expr) -> Option<&mut Vec<SortExpr>> {
    let order = match call {
        Expr::Alias(alias) => return missing_order(&mut alias.expr),
        Expr::AggregateFunction(call) if !call.params.distinct => {
            let has_order =
                matches!(call.func.name(), "array_agg" | "string_agg" | "first_value" | "last_value" | "nth_value");
            has_order.then_some(&mut call.params.order_by)?
        }
        Expr::WindowFunction(call) => {
            let frame = &call.params.window_frame;
            let is_whole_partition = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let has_order = match call.fun.name() {
                "rank" | "dense_rank" | "percent_rank" | "cume_dist" => false,
                "count" | "sum" | "avg" | "min" | "max" => !is_whole_partition,
                _ => true,
            };
            (has_order && frame.units == WindowFrameUnits::Rows).then_some(&mut call.params.order_by)?
        }
        _ => return None,
    };
    order.is_empty().then_some(order)
}
