//! Joins in which null matches null.
//!
//! DataFusion marks such a join as a whole, and its optimiser then moves keys between marked joins and others. So the
//! optimiser sees them only as `IS NOT DISTINCT FROM` conditions, which become keys when it has finished.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::{can_hash, conjunction, find_valid_equijoin_key_pair, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, Operator, Window, WindowFrame, binary_expr,
    ident,
};

use super::plans::{columns, fresh_name, input_schema, join, project};
use super::types::{Typed, compare};

/// Before optimisation, only `INTERSECT` and `EXCEPT` make a marked join. Without `ALL` its left side is distinct. With
/// `ALL`, DataFusion pays no heed to repeats, so here a row's n-th repeat matches only the other side's n-th.
pub fn as_conditions(marked: Join) -> Result<LogicalPlan> {
    let original = LogicalPlan::Join(marked.clone());
    if marked.null_equality == NullEquality::NullEqualsNothing {
        return Ok(original);
    }
    let schema = input_schema(&original);
    let keys =
        marked.on.iter().cloned().map(|(left, right)| compare(left, Operator::IsNotDistinctFrom, right, &schema));
    let mut conditions = keys.chain(marked.filter.clone().map(Ok)).collect::<Result<Vec<_>>>()?;
    let mut sides = [(*marked.left).clone(), (*marked.right).clone()];
    let counts_repeats = matches!(marked.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && marked.on.len() == marked.left.schema().fields().len()
        && !matches!(*marked.left, LogicalPlan::Distinct(_));
    if counts_repeats {
        let numbers = [fresh_name("__repeat"), fresh_name("__repeat")];
        for (side, name) in sides.iter_mut().zip(&numbers) {
            let values = Typed::all(columns(side), side.schema())?.into_iter().map(Typed::sort_key).collect();
            let number = row_number().partition_by(values).window_frame(WindowFrame::new(None)).build()?;
            *side = LogicalPlan::Window(Window::try_new(vec![number.alias(name)], Arc::new(side.clone()))?);
        }
        conditions.push(ident(&numbers[0]).eq(ident(&numbers[1])));
    }
    let [left, right] = sides;
    project(join(left, right, marked.join_type, conditions)?, columns(&original))
}

/// Undoes the marking of a join by DataFusion's optimiser.
pub fn unmarked(mut marked: Join) -> Join {
    if marked.null_equality == NullEquality::NullEqualsNull {
        let keys = marked.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
        marked.filter = conjunction(keys.chain(marked.filter));
        marked.null_equality = NullEquality::NullEqualsNothing;
    }
    marked
}

/// Turns the null-safe equalities among a join's conditions into keys, so that it can be a hash join.
pub fn as_keys(mut join: Join) -> Result<Join> {
    let mut keys = Vec::new();
    let mut others = Vec::new();
    for condition in join.filter.clone().into_iter().flat_map(split_conjunction_owned) {
        let pair = match &condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::IsNotDistinctFrom, right }) => {
                find_valid_equijoin_key_pair(left, right, join.left.schema(), join.right.schema())?
            }
            _ => None,
        };
        match pair {
            Some((left, right)) if can_hash(&left.get_type(join.left.schema())?) => keys.push((left, right)),
            _ => others.push(condition),
        }
    }
    if !keys.is_empty() && !join.null_aware {
        // The join's ordinary keys must still not match on null.
        others.extend(join.on.iter().map(|(left, _)| left.clone().is_not_null()));
        join.on.extend(keys);
        join.filter = conjunction(others);
        join.null_equality = NullEquality::NullEqualsNull;
    }
    Ok(join)
}
