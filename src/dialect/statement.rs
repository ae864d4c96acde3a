//! Plans a statement. DataFusion plans all but its query, which it is made to hand to our binder.

use std::sync::Arc;

use datafusion::common::{Constraint, Constraints};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, Ident, Query, Select, SetExpr, TableAlias, TableFactor, TableWithJoins};

use super::analyzer::analyze;
use super::bind::{bind, everything, query_of, refuse_sample, standard_type};
use super::memory_tables::{MemoryChange, check_keys};
use super::optimizer::hide_keys;

// Aliases that carry a message for `Relations`. No name that a user writes begins with a NUL.
/// A query for our binder.
const QUERY: &str = "\0query";
/// A query for our binder whose result will be stored, and so needs a different name for each column.
const STORED_QUERY: &str = "\0stored query";
/// A relation that we have handed back to DataFusion, which offers it to us again.
const HANDED_BACK: &str = "\0handed back";

pub async fn plan(mut statement: Statement, mut state: SessionState) -> Result<LogicalPlan> {
    // With no zone set, DataFusion's `TIMESTAMPTZ` would be a plain timestamp.
    state.config_mut().options_mut().execution.time_zone.get_or_insert("UTC".into());
    let mut definition = None;
    if let Statement::Statement(sql) = &statement {
        definition = matches!(**sql, ast::Statement::CreateView(_)).then(|| sql.to_string());
        if let Some(change) = MemoryChange::of(sql, &state).await? {
            let rows = ast::Statement::Query(handed_over(change.query(), QUERY));
            return change.plan(state.statement_to_plan(Statement::Statement(Box::new(rows))).await?);
        }
    }
    hand_over(&mut statement);
    let mut plan = state.statement_to_plan(statement).await?;
    if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) = &mut plan {
        // The optimiser takes a `UNIQUE` column to have at most one null, and a query's rows are not checked for a key.
        let is_empty = matches!(*table.input, LogicalPlan::EmptyRelation(_));
        let keys = table.constraints.iter().filter(|key| is_empty && matches!(key, Constraint::PrimaryKey(_)));
        table.constraints = Constraints::new_unverified(keys.cloned().collect());
    }
    if let LogicalPlan::Dml(insert) = &mut plan {
        check_keys(insert);
    }
    if let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = &mut plan {
        view.definition = definition;
        // DataFusion coerces the types of a view when it is made, and would do so by its own rules.
        view.input = Arc::new(analyze((*view.input).clone())?);
    }
    Ok(plan)
}

fn hand_over(statement: &mut Statement) {
    match statement {
        Statement::Statement(sql) => hand_over_sql(sql),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => replace(query, STORED_QUERY),
        Statement::Explain(explain) => hand_over(&mut explain.statement),
        _ => {}
    }
}

fn hand_over_sql(statement: &mut ast::Statement) {
    match statement {
        ast::Statement::Query(query) => replace(query, QUERY),
        ast::Statement::CreateView(view) => replace(&mut view.query, STORED_QUERY),
        ast::Statement::CreateTable(table) => {
            table.columns.iter_mut().for_each(|column| column.data_type = standard_type(&column.data_type));
            table.query.iter_mut().for_each(|query| replace(query, STORED_QUERY));
        }
        ast::Statement::Insert(insert) if insert.source.is_some() => {
            let rows = query_of(SetExpr::Insert(ast::Statement::Insert(insert.clone())));
            insert.source = Some(handed_over(rows, QUERY));
        }
        ast::Statement::Prepare { statement, .. } | ast::Statement::Explain { statement, .. } => {
            hand_over_sql(statement)
        }
        _ => {}
    }
}

fn replace(query: &mut Box<Query>, mark: &str) {
    *query = handed_over(std::mem::replace(query, query_of(SetExpr::Select(everything().into()))), mark);
}

/// Wraps a query as `SELECT * FROM (query) AS mark`, which makes DataFusion offer it to [`Relations`].
fn handed_over(mut query: Box<Query>, mark: &str) -> Box<Query> {
    let into = if let SetExpr::Select(select) = &mut *query.body { select.into.take() } else { None };
    let relation = TableFactor::Derived { lateral: false, subquery: query, alias: Some(marked(mark)), sample: None };
    let from = vec![TableWithJoins { relation, joins: Vec::new() }];
    query_of(SetExpr::Select(Box::new(Select { from, into, ..everything() })))
}

fn marked(mark: &str) -> TableAlias {
    alias_named(Ident::new(mark))
}

pub fn alias_named(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

#[derive(Debug)]
pub struct Relations;

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let has_mark =
            |alias: &Option<TableAlias>, mark: &str| alias.as_ref().is_some_and(|alias| alias.name.value == mark);
        let (plan, alias) = match &mut relation {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                return refuse_sample();
            }
            TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } if has_mark(alias, HANDED_BACK) => {
                *alias = None;
                return Ok(RelationPlanning::Original(Box::new(relation)));
            }
            TableFactor::Derived { subquery, alias, .. } if has_mark(alias, QUERY) => (bind(subquery, context)?, None),
            TableFactor::Derived { subquery, alias, .. } if has_mark(alias, STORED_QUERY) => {
                (bind(subquery, context)?, Some(alias_named(Ident::new("query"))))
            }
            TableFactor::Table { alias, args: None, .. } | TableFactor::Derived { alias, .. } => {
                let alias = alias.replace(marked(HANDED_BACK));
                // DataFusion plans the enclosing query's GROUP BY from these keys, before any analyser rule runs.
                (hide_keys(context.plan(relation)?)?, alias)
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}
