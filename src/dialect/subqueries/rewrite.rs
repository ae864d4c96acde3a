//! Finds the subqueries in each kind of plan node, and rewrites the node with joins in their place.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, SubqueryAlias, ident};

use super::outer::{Outer, needs_join};
use super::repeatable::{is_repeatable, repeatable};
use crate::dialect::kernels::lenient_cast;
use crate::dialect::plans::{columns, contains, extend, filter, fresh_name, has_column, join, project, replace};
use crate::dialect::references::{columns_of_subqueries, is_lateral, subquery, subquery_of, to_outer_references};
use crate::dialect::shared::reads_work_table;

/// Rewrites the subqueries that stand in `node` itself.
pub fn decorrelate(node: LogicalPlan) -> Result<LogicalPlan> {
    let preserver = NamePreserver::new(&node);
    let readied = node.map_expressions(|expr| {
        let name = preserver.save(&expr);
        Ok(expr.transform_up(left_to_datafusion)?.update_data(|expr| name.restore(expr)))
    })?;
    let node = if readied.transformed { readied.data.recompute_schema()? } else { readied.data };
    match node {
        LogicalPlan::Join(join) if is_lateral(&join.right) => lateral(join),
        _ if !node.expressions().iter().any(needs_join) => Ok(node),
        LogicalPlan::Join(join) => in_join_condition(join),
        LogicalPlan::Filter(condition) => filtered(Arc::unwrap_or_clone(condition.input), condition.predicate),
        LogicalPlan::Projection(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Distinct(_) => with_outer(node.inputs()[0].clone(), |outer| {
            let rewritten = node.clone().map_expressions(|expr| {
                let name = preserver.save(&expr);
                Ok(Transformed::yes(name.restore(outer.value(expr)?)))
            })?;
            let moved = rewritten.data.map_children(|_| Ok(Transformed::yes(outer.rows.clone())))?;
            only_columns_of(&node, moved.data.recompute_schema()?)
        }),
        _ => plan_err!("a subquery cannot stand here; put it in a select list or a WHERE"),
    }
}

/// Readies a scalar subquery that is left to DataFusion, which must be told that it has no outer column left. One with
/// no row is null, but DataFusion takes it for never null if its column is.
fn left_to_datafusion(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::ScalarSubquery(query) = &expr else { return Ok(Transformed::no(expr)) };
    if needs_join(&expr) {
        return Ok(Transformed::no(expr));
    }
    let scalar = Expr::ScalarSubquery(subquery((*query.subquery).clone()));
    Ok(Transformed::yes(lenient_cast(scalar, query.subquery.schema().field(0).data_type())))
}

/// Runs `rewrite` on the outer rows. If that reads them twice, and a second reading could differ or would call a table
/// function again, it is run afresh on rows that are computed once.
fn with_outer(rows: LogicalPlan, rewrite: impl Fn(&mut Outer) -> Result<LogicalPlan>) -> Result<LogicalPlan> {
    let mut outer = Outer::new(rows.clone());
    let rewritten = rewrite(&mut outer)?;
    if outer.is_read_twice && reads_work_table(&rows) {
        return plan_err!(
            "this subquery cannot use the rows of a recursion; compute it for all rows in a CTE, and JOIN to that"
        );
    }
    if !outer.is_read_twice || is_repeatable(&rows) {
        return Ok(rewritten);
    }
    rewrite(&mut Outer::new(repeatable(rows)?))
}

fn only_columns_of(original: &LogicalPlan, rewritten: LogicalPlan) -> Result<LogicalPlan> {
    if columns(original) == columns(&rewritten) { Ok(rewritten) } else { project(rewritten, columns(original)) }
}

/// The plain conditions go first, so that the subqueries are run only for the rows that pass them.
fn filtered(rows: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
    let (tests, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(condition).into_iter().partition(needs_join);
    let rows = filter(rows, plain)?;
    with_outer(rows.clone(), |outer| {
        tests.iter().try_for_each(|test| outer.keep_where(test.clone()))?;
        only_columns_of(&rows, outer.rows.clone())
    })
}

fn lateral(lateral: Join) -> Result<LogicalPlan> {
    let right = match &*lateral.right {
        LogicalPlan::SubqueryAlias(aliased) => {
            let query = Arc::new(aliased.input.inputs()[0].clone());
            LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(query, aliased.alias.clone())?)
        }
        marked => marked.inputs()[0].clone(),
    };
    let conditions =
        lateral.on.iter().map(|(left, right)| left.clone().eq(right.clone())).chain(lateral.filter.clone());
    let condition = conjunction(conditions);
    dependent_join(&lateral, right, condition)
}

/// Joins each row on the left of `original` to what `right` gives for that row.
fn dependent_join(original: &Join, right: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
    if !matches!(original.join_type, JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti) {
        return plan_err!("this join cannot depend on both its sides in this way; write it as a LEFT JOIN");
    }
    with_outer((*original.left).clone(), |outer| {
        let (rows, matches) = outer.for_each_row(&right)?;
        let joined = join(outer.rows.clone(), rows, original.join_type, matches.into_iter().chain(condition.clone()))?;
        only_columns_of(&LogicalPlan::Join(original.clone()), decorrelate(joined)?)
    })
}

fn in_join_condition(original: Join) -> Result<LogicalPlan> {
    let keys = original.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
    let conditions = original.filter.clone().into_iter().flat_map(split_conjunction_owned).chain(keys);
    let left = (*original.left).clone();
    let right = (*original.right).clone();
    if original.join_type == JoinType::Inner {
        let (tests, plain): (Vec<_>, Vec<_>) = conditions.partition(needs_join);
        return filtered(join(left, right, JoinType::Inner, plain)?, conjunction(tests).expect("one needs a join"));
    }
    let conditions: Vec<_> = conditions.collect();
    // A subquery that uses one side becomes a further column of that side.
    let uses = |part: &Expr, side: &LogicalPlan| {
        let named = part.column_refs().into_iter().cloned().chain(columns_of_subqueries(part));
        named.into_iter().any(|column| has_column(side.schema(), &column))
    };
    let uses_both = |part: &Expr| subquery_of(part).is_some() && uses(part, &left) && uses(part, &right);
    if conditions.iter().any(|condition| contains(condition, uses_both)) {
        if original.join_type == JoinType::Right {
            let swapped = decorrelate(join(right, left, JoinType::Left, conditions)?)?;
            return only_columns_of(&LogicalPlan::Join(original), swapped);
        }
        let inside = conditions
            .into_iter()
            .map(|condition| to_outer_references(condition, left.schema()))
            .collect::<Result<Vec<_>>>()?;
        let matching = filtered(right, conjunction(inside).expect("one needs a join"))?;
        return dependent_join(&original, matching, None);
    }
    let mut computed = [Vec::new(), Vec::new()];
    let conditions = conditions.into_iter().map(|condition| {
        replace(condition, |part| {
            Ok((subquery_of(part).is_some() && needs_join(part)).then(|| {
                let name = fresh_name("__test");
                computed[usize::from(uses(part, &right))].push(part.clone().alias(&name));
                ident(name)
            }))
        })
    });
    let conditions = conditions.collect::<Result<Vec<_>>>()?;
    let [for_left, for_right] = computed;
    let left = decorrelate(extend(left, for_left)?)?;
    let right = decorrelate(extend(right, for_right)?)?;
    only_columns_of(&LogicalPlan::Join(original.clone()), join(left, right, original.join_type, conditions)?)
}
