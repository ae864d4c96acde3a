//! `GROUP BY`, with its grouping sets, and the aggregates that follow it.

use std::sync::Arc;

use datafusion::common::{Column, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, ident};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::binder::Binder;
use super::calls::positional;
use super::outputs::{Outputs, has_aggregate, has_window, result_at};
use super::scope::Scope;
use crate::dialect::kernels::AS_DOUBLE;
use crate::dialect::plans::{extend, fresh_name, has_column};
use crate::dialect::references::{free_columns, subquery_of};
use crate::dialect::types::{Kind, Typed};

/// The sets of keys to group by. A plain `GROUP BY` has one.
type Sets = Vec<Vec<Expr>>;

const MOST_SETS: usize = 4096;

impl Binder<'_> {
    pub(super) fn groups(&mut self, group_by: &GroupByExpr, results: &[Expr], scope: &Scope) -> Result<Option<Sets>> {
        let (elements, modifiers) = match group_by {
            GroupByExpr::Expressions(elements, _) if elements.is_empty() => return Ok(None),
            GroupByExpr::Expressions(elements, modifiers) => (
                elements.iter().map(|element| self.sets(element, results, scope)).collect::<Result<Vec<_>>>()?,
                modifiers,
            ),
            GroupByExpr::All(modifiers) => {
                let keys = results.iter().filter(|result| !has_aggregate(result) && !has_window(result));
                (keys.map(|key| vec![vec![key.clone().unalias()]]).collect(), modifiers)
            }
        };
        let sets = match &modifiers[..] {
            [] => product(elements)?,
            [GroupByWithModifier::Rollup] => rollup(elements.concat()),
            [GroupByWithModifier::Cube] => cube(elements.concat())?,
            _ => return plan_err!("that form of GROUP BY is not supported; write GROUP BY GROUPING SETS (…)"),
        };
        if sets.iter().flatten().any(|key| has_aggregate(key) || has_window(key)) {
            return plan_err!("GROUP BY cannot use an aggregate or a window function; compute it in a subquery");
        }
        Ok(Some(sets))
    }

    /// Expands one element of a `GROUP BY`, such as `ROLLUP (a, b)`, into its sets of keys.
    fn sets(&mut self, element: &ast::Expr, results: &[Expr], scope: &Scope) -> Result<Sets> {
        let mut product_of = |elements: &[ast::Expr]| {
            product(elements.iter().map(|element| self.sets(element, results, scope)).collect::<Result<_>>()?)
        };
        match element {
            ast::Expr::Tuple(elements) => product_of(elements),
            ast::Expr::GroupingSets(lists) | ast::Expr::Rollup(lists) | ast::Expr::Cube(lists) => {
                let units = lists.iter().map(|list| product_of(list)).collect::<Result<Vec<_>>>()?.concat();
                match element {
                    ast::Expr::Rollup(_) => Ok(rollup(units)),
                    ast::Expr::Cube(_) => cube(units),
                    _ => Ok(units),
                }
            }
            // Inside `GROUPING SETS`, the parser takes these for functions.
            ast::Expr::Function(call)
                if let (name @ ("rollup" | "cube"), Some(arguments)) =
                    (&*call.name.to_string().to_lowercase(), positional(call)) =>
            {
                let lists = arguments.into_iter().map(|argument| vec![argument.clone()]).collect();
                self.sets(
                    &if name == "cube" { ast::Expr::Cube(lists) } else { ast::Expr::Rollup(lists) },
                    results,
                    scope,
                )
            }
            ast::Expr::Identifier(name)
                if let name = self.name_of(name)
                    && scope.find(None, &name, false)?.is_none()
                    && let Some(result) = results.iter().find(|result| result.qualified_name().1 == name) =>
            {
                Ok(vec![vec![result.clone().unalias()]])
            }
            key => Ok(vec![vec![result_at(key, results)?.map_or_else(|| self.value(key, scope), Ok)?]]),
        }
    }

    /// Groups `rows`, and rewrites `outputs` in the columns of the groups.
    pub(super) fn group(
        &mut self,
        rows: LogicalPlan,
        sets: Sets,
        outputs: &mut Outputs,
        scope: &Scope,
    ) -> Result<LogicalPlan> {
        let mut keys = Keys::default();
        let mut aggregates = scope.adopted_aggregates.take();
        let mut column_sets = Vec::new();
        for set in &sets {
            let mut columns = Vec::new();
            for key in set {
                let column = keys.add(key, sets.len() == 1, &mut aggregates, scope)?;
                if !columns.contains(&column) {
                    columns.push(column);
                }
            }
            column_sets.push(columns);
        }
        let mut dependent_columns = Vec::new();
        let mut require_grouped = |column: &Column| {
            if keys.column_for(&Expr::Column(column.clone())).is_some() {
                return Ok(());
            }
            if !(sets.len() == 1 && is_determined(column, &sets[0], scope)) {
                let name = scope
                    .entries
                    .iter()
                    .find(|entry| entry.value.try_as_col() == Some(column))
                    .map_or(&column.name, |entry| &entry.name);
                return plan_err!("the column {name} must be in GROUP BY, or inside an aggregate such as min({name})");
            }
            if !dependent_columns.contains(column) {
                dependent_columns.push(column.clone());
            }
            Ok(())
        };
        outputs.replace(|part| match part {
            _ if let Some(column) = keys.column_for(part) => Ok(Some(column)),
            Expr::AggregateFunction(call) => {
                let mut call = call.clone();
                if call.func.name() == "grouping" {
                    for argument in &mut call.params.args {
                        *argument = keys.column_for(argument).unwrap_or(argument.clone());
                    }
                }
                Ok(Some(aggregate_column(Expr::AggregateFunction(call), &mut aggregates)))
            }
            Expr::Column(column) => require_grouped(column).map(|()| None),
            _ if let Some(query) = subquery_of(part) => {
                let outer_columns = free_columns(&query.subquery);
                outer_columns
                    .iter()
                    .filter(|column| has_column(scope.schema(), column))
                    .try_for_each(&mut require_grouped)?;
                Ok(None)
            }
            _ => Ok(None),
        })?;
        let rows = self.unnest(rows, keys.computed.iter_mut().collect())?;
        let rows = extend(rows, keys.computed)?;
        let group_by = match column_sets.len() {
            1 => column_sets.remove(0).into_iter().chain(dependent_columns.into_iter().map(Expr::Column)).collect(),
            _ => vec![Expr::GroupingSet(GroupingSet::GroupingSets(column_sets))],
        };
        if group_by.is_empty() && aggregates.is_empty() {
            aggregates.push(count_all());
        }
        Aggregate::try_new(Arc::new(rows), group_by, aggregates).map(LogicalPlan::Aggregate)
    }
}

#[derive(Default)]
struct Keys {
    /// Each key as it is written, the column that is grouped by, and the column that shows the key afterwards.
    known: Vec<[Expr; 3]>,
    /// The keys that are not columns yet.
    computed: Vec<Expr>,
}

impl Keys {
    /// Registers a key, and gives the column to group by.
    fn add(&mut self, key: &Expr, is_only_set: bool, aggregates: &mut Vec<Expr>, scope: &Scope) -> Result<Expr> {
        // Arithmetic on this key uses the exact number inside it.
        let key = AS_DOUBLE.arguments_in(key).map_or(key, |exact| &exact[0]);
        if let Some([_, column, _]) = self.known.iter().find(|[known, ..]| known == key) {
            return Ok(column.clone());
        }
        let typed = Typed::new(key.clone(), scope.schema())?;
        // The intervals of one day and of 24 hours form one group, whose key may be shown as either.
        let is_interval = typed.kind() == Kind::Interval && is_only_set;
        let column = match if is_interval { typed.sort_key() } else { typed.expr } {
            column @ Expr::Column(_) => column,
            computed => {
                let name = fresh_name("__group");
                self.computed.push(computed.alias(&name));
                ident(name)
            }
        };
        let shown = if is_interval {
            aggregate_column(first_value(key.clone(), Vec::new()), aggregates)
        } else {
            column.clone()
        };
        self.known.push([key.clone(), column.clone(), shown]);
        Ok(column)
    }

    fn column_for(&self, expr: &Expr) -> Option<Expr> {
        self.known.iter().find(|[key, ..]| key == expr).map(|[.., shown]| shown.clone())
    }
}

/// The column of `call` among the `aggregates`, to which it is added if it is new. It has an alias only if another has its
/// name, since DataFusion plans a `count(DISTINCT …)` better without one.
fn aggregate_column(call: Expr, aggregates: &mut Vec<Expr>) -> Expr {
    let known = aggregates.iter().position(|named| named.clone().unalias() == call);
    let position = known.unwrap_or_else(|| {
        let is_taken = aggregates.iter().any(|named| named.qualified_name() == call.qualified_name());
        aggregates.push(if is_taken { call.alias(fresh_name("__aggregate")) } else { call });
        aggregates.len() - 1
    });
    ident(aggregates[position].qualified_name().1)
}

/// Whether `keys` hold a primary key of the table that has `column`, or another key that decides it.
fn is_determined(column: &Column, keys: &[Expr], scope: &Scope) -> bool {
    let index_of = |column: &Column| scope.schema().maybe_index_of_column(column);
    let key_indices: Vec<_> = keys.iter().filter_map(|key| index_of(key.try_as_col()?)).collect();
    scope.schema().functional_dependencies().iter().any(|dependency| {
        dependency.source_indices.iter().all(|source| key_indices.contains(source))
            && index_of(column).is_some_and(|index| dependency.target_indices.contains(&index))
    })
}

/// One set for each way to choose a set from every element.
fn product(elements: Vec<Sets>) -> Result<Sets> {
    elements.into_iter().try_fold(vec![Vec::new()], |sets: Sets, choices| {
        if sets.len() * choices.len() > MOST_SETS {
            return plan_err!("GROUP BY has more than {MOST_SETS} grouping sets");
        }
        Ok(sets.iter().flat_map(|set| choices.iter().map(|choice| [&set[..], choice].concat())).collect())
    })
}

fn rollup(units: Sets) -> Sets {
    (0..=units.len()).rev().map(|count| units[..count].concat()).collect()
}

fn cube(units: Sets) -> Result<Sets> {
    product(units.into_iter().map(|unit| vec![unit, Vec::new()]).collect())
}
