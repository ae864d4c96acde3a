//! Makes a plan that depends on an outer row into one that gives its rows for all outer rows at once.
//!
//! The domain is the distinct values of the outer columns that the plan uses. It is joined in as deep as those columns
//! are used, and each node above keeps its values, the keys, apart.

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ExprSchema, JoinType, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprFunctionExt, ExprSchemable, Filter, Join, Limit, LogicalPlan, LogicalPlanBuilder,
    Operator, Window, WindowFrame, binary_expr, cast, ident, lit, try_cast,
};

use crate::dialect::optimizer::Keyless;
use crate::dialect::order::{Unsorted, unsorted};
use crate::dialect::plans::{
    column_named, columns, extend, filter, fresh_name, is_one_blank_row, join, named_as, project, replace, union,
};
use crate::dialect::references::{free_columns, outer_columns};
use crate::dialect::types::Kind;

pub struct Domain {
    outer_rows: LogicalPlan,
    pub columns: Vec<Column>,
    /// Whether the plan also uses the columns of a query farther out, whose domain is still to be joined in.
    is_nested: bool,
    /// Whether the result reads the outer rows.
    pub is_read: Cell<bool>,
}

/// A plan with its own columns and the keys, which are in the order of [`Domain::columns`].
type Keyed = (LogicalPlan, Vec<Expr>);

/// The conditions under which two lists of keys belong to one outer row. A null matches a null, since outer values can
/// be null.
pub fn same(left: impl IntoIterator<Item = Expr>, right: Vec<Expr>) -> Vec<Expr> {
    left.into_iter().zip(right).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right)).collect()
}

impl Domain {
    pub fn new(outer_rows: LogicalPlan, columns: Vec<Column>, is_nested: bool) -> Self {
        Self { outer_rows, columns, is_nested, is_read: Cell::new(false) }
    }

    #[recursive::recursive]
    pub fn push(&self, plan: &LogicalPlan) -> Result<Keyed> {
        if !self.is_used_by(plan) {
            let (values, keys) = self.values()?;
            return Ok((
                if is_one_blank_row(plan) { values } else { join(values, plan.clone(), JoinType::Inner, None)? },
                keys,
            ));
        }
        match plan {
            LogicalPlan::Filter(condition) if let Some(keyed) = self.without_domain(condition)? => return Ok(keyed),
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                return self.with_empty_groups(plan, aggregate);
            }
            LogicalPlan::Aggregate(_) => return self.groups(plan),
            LogicalPlan::Join(both) => return self.join(both),
            LogicalPlan::Limit(limit) => return self.limit(limit),
            LogicalPlan::Union(_) => return self.union(plan),
            LogicalPlan::RecursiveQuery(_) | LogicalPlan::Values(_) => return refuse("a recursive query or VALUES"),
            LogicalPlan::Extension(extension) if !extension.node.as_any().is::<Keyless>() => {
                return refuse(extension.node.name());
            }
            _ => {}
        }
        let (input, keys) = self.push(plan.inputs()[0])?;

        let outputs = plan.schema().columns();
        let rebuilt = match plan {
            LogicalPlan::Filter(condition) => filter(input, [self.bound(&condition.predicate, &keys)?])?,
            LogicalPlan::Projection(select) => {
                project(input, [self.renamed(&select.expr, &outputs, &keys)?, keys.clone()].concat())?
            }
            // An order matters only to a limit, and the limit's rewrite looks for the sort itself.
            LogicalPlan::Sort(_) | LogicalPlan::Repartition(_) => input,
            LogicalPlan::Window(window) => {
                let mut calls =
                    self.renamed(&window.window_expr, &outputs[outputs.len() - window.window_expr.len()..], &keys)?;
                for call in &mut calls {
                    if let Expr::Alias(alias) = call
                        && let Expr::WindowFunction(call) = &mut *alias.expr
                    {
                        call.params.partition_by.splice(0..0, keys.clone());
                    }
                }
                LogicalPlan::Window(Window::try_new(calls, Arc::new(input))?)
            }
            _ => plan.with_new_exprs(Vec::new(), vec![input])?,
        };
        let keys = keys.iter().map(|key| column_named(&rebuilt, &key.qualified_name().1)).collect::<Result<_>>()?;
        Ok((rebuilt, keys))
    }

    /// An aggregate with the keys among its groups. An outer value with no rows gets no group.
    pub fn groups(&self, plan: &LogicalPlan) -> Result<Keyed> {
        let LogicalPlan::Aggregate(aggregate) = plan else { return self.push(plan) };
        if matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) {
            return refuse("ROLLUP, CUBE or GROUPING SETS");
        }
        let (input, keys) = self.push(&aggregate.input)?;
        let outputs = plan.schema().columns();
        let (group_names, call_names) = outputs.split_at(aggregate.group_expr.len());
        let groups = [self.renamed(&aggregate.group_expr, group_names, &keys)?, keys.clone()].concat();
        let calls = self.renamed(&aggregate.aggr_expr, call_names, &keys)?;
        Ok((LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(input), groups, calls)?), keys))
    }

    /// An aggregate with no `GROUP BY` has a row for every outer value.
    fn with_empty_groups(&self, plan: &LogicalPlan, aggregate: &Aggregate) -> Result<Keyed> {
        let (groups, group_keys) = self.groups(plan)?;
        let (values, keys) = self.values()?;
        let totals =
            aggregate.aggr_expr.iter().zip(plan.schema().columns()).map(|(call, column)| {
                Ok(named_as(or_of_no_rows(Expr::Column(column.clone()), call, &groups)?, &column))
            });
        let results = totals.chain(keys.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>()?;
        Ok((project(join(values, groups, JoinType::Left, same(keys.clone(), group_keys))?, results)?, keys))
    }

    /// Where each outer column must equal an inner value, those values serve as the keys, and the outer rows need not be
    /// read. Beneath a farther query's domain that could leave a join with no key.
    fn without_domain(&self, condition: &Filter) -> Result<Option<Keyed>> {
        if self.is_nested || self.is_used_by(&condition.input) {
            return Ok(None);
        }
        let mut conditions = split_conjunction(&condition.predicate);
        let mut values = Vec::new();
        let mut keys = Vec::new();
        for column in &self.columns {
            let outer_type = self.outer_rows.schema().field_from_column(column)?.data_type();
            let equated =
                conditions.iter().enumerate().find_map(|(position, test)| Some((position, equal_value(test, column)?)));
            let Some((position, value)) = equated else { return Ok(None) };
            let inner_type = value.get_type(condition.input.schema())?;
            let value = match (Kind::of(outer_type), Kind::of(&inner_type)) {
                _ if inner_type == *outer_type => value.clone(),
                (Kind::Integer, Kind::Integer) | (Kind::Text, Kind::Text) => {
                    try_cast(value.clone(), outer_type.clone())
                }
                _ => return Ok(None),
            };
            conditions.remove(position);
            let name = fresh_name("__outer");
            values.push(value.alias(&name));
            keys.push(ident(name));
        }
        let others = conditions.into_iter().map(|test| self.bound(test, &keys));
        let conditions =
            others.chain(keys.iter().map(|key| Ok(key.clone().is_not_null()))).collect::<Result<Vec<_>>>()?;
        Ok(Some((filter(extend((*condition.input).clone(), values)?, conditions)?, keys)))
    }

    fn join(&self, both: &Join) -> Result<Keyed> {
        use JoinType::*;
        let keys_equal = both.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
        let conditions: Vec<_> = keys_equal.chain(both.filter.clone()).collect();
        let left_is_used = self.is_used_by(&both.left);
        let right_is_used = self.is_used_by(&both.right);
        // A side whose rows are kept with no match needs the keys, and so does one that uses them.
        let (in_left, in_right) = match both.join_type {
            Inner => (left_is_used || !right_is_used, right_is_used),
            Left | LeftSemi | LeftAnti | LeftMark => (true, right_is_used),
            Right | RightSemi | RightAnti | RightMark => (left_is_used, true),
            Full => (true, true),
        };
        let side =
            |plan: &LogicalPlan, needs_keys| if needs_keys { self.push(plan) } else { Ok((plan.clone(), Vec::new())) };
        let ((left, left_keys), (right, right_keys)) = (side(&both.left, in_left)?, side(&both.right, in_right)?);
        let is_from_right = !in_left || matches!(both.join_type, Right | RightSemi | RightAnti | RightMark);
        let keys = if is_from_right { right_keys.clone() } else { left_keys.clone() };
        let conditions = conditions.iter().map(|condition| self.bound(condition, &keys)).collect::<Result<Vec<_>>>()?;
        let joined =
            join(left, right, both.join_type, [conditions, same(left_keys.clone(), right_keys.clone())].concat())?;
        if both.join_type != Full {
            return Ok((joined, keys));
        }
        let merged = left_keys.into_iter().zip(right_keys).map(|(left, right)| coalesce(vec![left, right]));
        self.with_keys(joined, both.schema.columns().into_iter().map(Expr::Column).collect(), merged.collect())
    }

    /// Numbers the rows of each outer value, and keeps those within the limit.
    fn limit(&self, limit: &Limit) -> Result<Keyed> {
        let sorted = unsorted(&limit.input)?;
        if let (None, LogicalPlan::Projection(select)) = (&sorted, &*limit.input)
            && !self.is_used_by(&select.input)
        {
            // Every outer value gets the same rows.
            let rows = LogicalPlan::Limit(Limit { input: Arc::clone(&select.input), ..limit.clone() });
            return self.push(&project(rows, select.expr.clone())?);
        }
        // With no order any rows will do, and the least are the same from one run to the next.
        let Unsorted { plan, keys: order } = sorted.unwrap_or_else(|| {
            let sortable = limit.input.schema().iter().filter(|(_, field)| Kind::of(field.data_type()) != Kind::Other);
            Unsorted {
                keys: sortable.map(|column| Expr::from(column).sort(true, false)).collect(),
                plan: (*limit.input).clone(),
            }
        });
        let (input, keys) = self.push(&plan)?;
        let name = fresh_name("__row");
        let number = row_number()
            .partition_by(keys.clone())
            .order_by(order)
            .window_frame(WindowFrame::new(Some(true)))
            .build()?;
        let numbered = LogicalPlan::Window(Window::try_new(vec![number.alias(&name)], Arc::new(input))?);
        // A null limit or offset is the same as none.
        let count = |given: &Option<Box<Expr>>, default: i64| {
            let given = given.as_deref().cloned().unwrap_or(lit(ScalarValue::Null));
            coalesce(vec![cast(given, DataType::Int64), lit(default)])
        };
        let position = cast(ident(name), DataType::Int64) - count(&limit.skip, 0);
        let kept = filter(numbered, [position.clone().gt(lit(0i64)), position.lt_eq(count(&limit.fetch, i64::MAX))])?;
        Ok((project(kept, [columns(&limit.input), keys.clone()].concat())?, keys))
    }

    fn union(&self, plan: &LogicalPlan) -> Result<Keyed> {
        let branches = plan.inputs().into_iter().map(|branch| {
            let (rows, keys) = self.push(branch)?;
            project(rows, [columns(branch), keys].concat())
        });
        let all = union(branches.collect::<Result<_>>()?)?;
        let mut results = columns(&all);
        let keys = results.split_off(plan.schema().fields().len());
        let results = results.into_iter().zip(plan.schema().columns()).map(|(result, name)| named_as(result, &name));
        self.with_keys(all, results.collect(), keys)
    }

    /// Plans the domain itself: the distinct outer values.
    fn values(&self) -> Result<Keyed> {
        self.is_read.set(true);
        let values = self.columns.iter().cloned().map(Expr::Column).collect();
        let (values, keys) = self.with_keys(self.outer_rows.clone(), Vec::new(), values)?;
        Ok((LogicalPlanBuilder::new(values).distinct()?.build()?, keys))
    }

    /// Selects `results`, and `keys` under new names.
    fn with_keys(&self, rows: LogicalPlan, results: Vec<Expr>, keys: Vec<Expr>) -> Result<Keyed> {
        let names: Vec<_> = keys.iter().map(|_| fresh_name("__outer")).collect();
        let named = keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
        Ok((project(rows, results.into_iter().chain(named))?, names.into_iter().map(ident).collect()))
    }

    fn is_used_by(&self, plan: &LogicalPlan) -> bool {
        free_columns(plan).iter().any(|column| self.columns.contains(column))
    }

    /// `expr`, with the keys in the place of the outer columns.
    fn bound(&self, expr: &Expr, keys: &[Expr]) -> Result<Expr> {
        replace(expr.clone(), |part| {
            let Expr::OuterReferenceColumn(_, outer) = part else { return Ok(None) };
            Ok(self.columns.iter().position(|column| column == outer).map(|position| keys[position].clone()))
        })
    }

    /// As [`Self::bound`], for expressions that must keep their `names`.
    fn renamed(&self, exprs: &[Expr], names: &[Column], keys: &[Expr]) -> Result<Vec<Expr>> {
        exprs
            .iter()
            .zip(names)
            .map(|(expr, name)| Ok(named_as(self.bound(expr, keys)?.unalias_nested().data, name)))
            .collect()
    }
}

/// The inner value that `test` says is equal to the `outer` column.
fn equal_value<'a>(test: &'a Expr, outer: &Column) -> Option<&'a Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = test else { return None };
    let is_outer = |side: &Expr| matches!(side, Expr::OuterReferenceColumn(_, column) if column == outer);
    let value = if is_outer(left) { right } else { is_outer(right).then_some(left)? };
    (outer_columns(value).is_empty() && !value.is_volatile()).then_some(&**value)
}

fn refuse<T>(what: &str) -> Result<T> {
    plan_err!("{what} cannot use a column of an outer query; compute it for all rows in a CTE, and join to that")
}

/// An outer row with no match gets null from the join, but a count of no rows is 0.
pub fn or_of_no_rows(total: Expr, call: &Expr, groups: &LogicalPlan) -> Result<Expr> {
    let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else { return Ok(total) };
    let of_no_rows = call.func.default_value(&total.get_type(groups.schema())?)?;
    Ok(if of_no_rows.is_null() { total } else { coalesce(vec![total, lit(of_no_rows)]) })
}
