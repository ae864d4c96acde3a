//! Small pieces of plans, which the binder and the analyser both build.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, Join, LogicalPlan, Projection, SortExpr, Union};

use super::types::{Typed, common_type};

/// A name that no other column or table has, even in a view that an earlier statement made.
pub fn fresh_name(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}_{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

pub fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// The column that we gave this generated name, under whichever qualifier it has now.
pub fn column_named(plan: &LogicalPlan, name: &str) -> Result<Expr> {
    plan.schema().qualified_field_with_unqualified_name(name).map(Expr::from)
}

/// Whether `schema` has exactly this column. Unlike DataFusion's test, this does not match `x` with `t.x`.
pub fn has_column(schema: &DFSchema, column: &Column) -> bool {
    schema.iter().any(|(table, field)| table == column.relation.as_ref() && *field.name() == column.name)
}

/// Gives `expr` the name and qualifier of `column`.
pub fn named_as(expr: Expr, column: &Column) -> Expr {
    match expr.unalias() {
        Expr::Column(same) if same == *column => Expr::Column(same),
        other => other.alias_qualified(column.relation.clone(), &column.name),
    }
}

pub fn project(plan: LogicalPlan, exprs: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs.into_iter().collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

/// Adds columns to those that `plan` has.
pub fn extend(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    let existing = columns(&plan);
    if exprs.is_empty() { Ok(plan) } else { project(plan, existing.into_iter().chain(exprs)) }
}

pub fn filter(plan: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(condition) => Filter::try_new(condition, Arc::new(plan)).map(LogicalPlan::Filter),
        None => Ok(plan),
    }
}

/// The conditions of the filters at the top of `plan`, and the first node beneath them. A guard must look at
/// all of them, since DataFusion merges adjacent filters and pushes them down in one step.
pub fn stacked_filters(plan: &LogicalPlan) -> (Vec<Expr>, &LogicalPlan) {
    let mut conditions = Vec::new();
    let mut beneath = plan;
    while let LogicalPlan::Filter(filter) = beneath {
        conditions.splice(0..0, split_conjunction(&filter.predicate).into_iter().cloned());
        beneath = &filter.input;
    }
    (conditions, beneath)
}

/// Joins two plans on some conditions. The optimiser finds the equality keys among them later.
pub fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let constraint = JoinConstraint::On;
    let nulls = NullEquality::NullEqualsNothing;
    Join::try_new(left.into(), right.into(), Vec::new(), conjunction(conditions), join_type, constraint, nulls, false)
        .map(LogicalPlan::Join)
}

/// Gives the branches of a set operation one type for each column, and the first branch's names.
pub fn aligned(branches: Vec<LogicalPlan>) -> Result<Vec<LogicalPlan>> {
    let names = branches[0].schema().columns();
    let mut converted = vec![Vec::new(); branches.len()];
    for (index, name) in names.iter().enumerate() {
        let values =
            branches.iter().map(|branch| Typed::new(branch.schema().qualified_field(index).into(), branch.schema()));
        let values = values.collect::<Result<Vec<_>>>()?;
        // A constant takes the type of what it meets, as it does in an expression.
        let as_written = branches.iter().zip(&values).map(|(branch, value)| match branch {
            LogicalPlan::Projection(select)
                if let constant @ Expr::Literal(..) = select.expr[index].clone().unalias() =>
            {
                Typed { expr: constant, data_type: value.data_type.clone() }
            }
            _ => value.clone(),
        });
        let common = common_type(&as_written.collect::<Vec<_>>(), &DFSchema::empty())?;
        for (exprs, value) in converted.iter_mut().zip(values) {
            exprs.push(named_as(value.to(&common).expr, name));
        }
    }
    let convert = |(branch, exprs)| if columns(&branch) == exprs { Ok(branch) } else { project(branch, exprs) };
    branches.into_iter().zip(converted).map(convert).collect()
}

pub fn union(branches: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    Union::try_new_with_loose_types(aligned(branches)?.into_iter().map(Arc::new).collect()).map(LogicalPlan::Union)
}

/// Drops repeated sort keys, on which DataFusion's ordered aggregates panic.
pub fn without_repeats(keys: impl IntoIterator<Item = SortExpr>) -> Vec<SortExpr> {
    let mut kept = Vec::<SortExpr>::new();
    for key in keys {
        if !kept.iter().any(|known| known.expr == key.expr) {
            kept.push(key);
        }
    }
    kept
}

/// Replaces each outermost part of `expr` for which `replacement` returns `Some`.
pub fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        Ok(match replacement(&part)? {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    });
    replaced.data()
}

pub fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(test(part))).unwrap_or(true)
}

/// Whether any node of `plan`, or of a subquery in it, passes the test.
pub fn has_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let outcome = plan.apply_with_subqueries(|node| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    !matches!(outcome, Ok(TreeNodeRecursion::Continue))
}

/// Whether `plan` is the single row with no columns that a `SELECT` with no `FROM` reads.
pub fn is_one_blank_row(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::EmptyRelation(row) if row.produce_one_row && row.schema.fields().is_empty())
}

pub fn is_volatile(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| node.expressions().iter().any(Expr::is_volatile))
}

/// The columns that the expressions of `node` can use.
pub fn input_schema(node: &LogicalPlan) -> Arc<DFSchema> {
    match node.inputs()[..] {
        [only] => Arc::clone(only.schema()),
        _ => Arc::new(merge_schema(&node.inputs())),
    }
}
