//! The rows that `INSERT` adds, and those that a table has after `UPDATE` or `DELETE`.
//!
//! DataFusion hands a table only the simple conditions that it finds in the plan, so `DELETE … WHERE x IN (SELECT …)`
//! deletes every row. Here each change is a query of all the table's rows, with a last column that is true where a row
//! is changed.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ident, lit, when};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, Delete, FromTable, Insert, ObjectName, Query, Select, SelectItem, SetExpr, TableObject,
    TableWithJoins, Update, UpdateTableFromKind,
};

use super::binder::Binder;
use super::scope::Scope;
use super::select::{everything, query_of};
use super::tables::table;
use crate::dialect::plans::{columns, extend, project};
use crate::dialect::types::Typed;

const IS_CHANGED: &str = "__is_changed";

impl Binder<'_> {
    /// Binds the rows of an `INSERT`, converted to the types of the columns that they go to.
    pub(super) fn inserted_rows(&mut self, insert: &Insert) -> Result<LogicalPlan> {
        let (TableObject::TableName(name), Some(source)) = (&insert.table, &insert.source) else {
            return plan_err!("INSERT needs a table's name, and VALUES or a query");
        };
        let target = self.host.plan(table(name.clone(), None))?;
        let target = self.scope_of(target);
        let places = match &insert.columns[..] {
            [] => (0..target.entries.len()).collect(),
            names => names.iter().map(|name| self.place_of(name, &target)).collect::<Result<Vec<_>>>()?,
        };
        let types: Vec<_> =
            places.iter().map(|&position| target.schema().field(position).data_type().clone()).collect();
        let rows = match &**source {
            Query { with: None, order_by: None, limit_clause: None, body, .. }
                if let SetExpr::Values(values) = &**body =>
            {
                self.values(values, Some(&types))?
            }
            query => self.query(query)?,
        };
        if rows.schema().fields().len() != types.len() {
            return plan_err!("INSERT has {} values for {} columns", rows.schema().fields().len(), types.len());
        }
        let converted = Typed::all(columns(&rows), rows.schema())?.into_iter().zip(&types).zip(&places).map(
            |((value, target_type), &position)| {
                Ok(value.cast(target_type, false, rows.schema())?.alias(&target.entries[position].name))
            },
        );
        let converted = converted.collect::<Result<Vec<_>>>()?;
        project(rows, converted)
    }

    pub(super) fn updated_rows(&mut self, update: &Update) -> Result<LogicalPlan> {
        if update.returning.is_some() || update.limit.is_some() {
            return plan_err!("UPDATE takes no RETURNING or LIMIT");
        }
        let others = match &update.from {
            Some(UpdateTableFromKind::BeforeSet(tables) | UpdateTableFromKind::AfterSet(tables)) => &tables[..],
            None => &[],
        };
        let (scope, rows) = self.marked(&update.table, others, update.selection.as_ref())?;
        let mut results = columns(&scope.plan);
        for assignment in &update.assignments {
            let AssignmentTarget::ColumnName(name) = &assignment.target else {
                return plan_err!("SET takes one column at a time, as in SET a = 1, b = 2");
            };
            let position = self.place_of(name, &scope)?;
            if results[position] != scope.entries[position].value {
                return plan_err!("SET gives {name} two values");
            }
            let sql = match others {
                [] => assignment.value.clone(),
                _ => ast::Expr::Subquery(matching(assignment.value.clone(), others, update.selection.as_ref())),
            };
            let value = Typed::new(self.value(&sql, &scope)?, scope.schema())?;
            let value = value.cast(&results[position].get_type(scope.schema())?, false, scope.schema())?;
            results[position] = when(ident(IS_CHANGED), value)
                .otherwise(scope.entries[position].value.clone())?
                .alias(&scope.entries[position].name);
        }
        project(rows, results.into_iter().chain([ident(IS_CHANGED)]))
    }

    pub(super) fn deleted_rows(&mut self, delete: &Delete) -> Result<LogicalPlan> {
        let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = &delete.from;
        let ([target], None, None) = (&tables[..], &delete.returning, &delete.limit) else {
            return plan_err!("DELETE takes one table, and no RETURNING or LIMIT");
        };
        Ok(self.marked(target, delete.using.as_deref().unwrap_or_default(), delete.selection.as_ref())?.1)
    }

    /// Binds the table, and adds a column that marks the rows to change. With `others`, any row of theirs may meet the
    /// condition.
    fn marked(
        &mut self,
        target: &TableWithJoins,
        others: &[TableWithJoins],
        condition: Option<&ast::Expr>,
    ) -> Result<(Scope, LogicalPlan)> {
        if !target.joins.is_empty() {
            return plan_err!("the table to change cannot be a join; write UPDATE … FROM, or DELETE … USING");
        }
        let scope = self.factor(&target.relation)?;
        let one = ast::Expr::value(ast::Value::Boolean(true));
        let any_match = ast::Expr::Exists { subquery: matching(one, others, condition), negated: false };
        let condition = if others.is_empty() { condition } else { Some(&any_match) };
        let is_changed =
            condition.map_or(Ok(lit(true)), |sql| self.condition(sql, &scope, "WHERE").map(Expr::is_true))?;
        let rows = extend(scope.plan.clone(), vec![is_changed.alias(IS_CHANGED)])?;
        Ok((scope, rows))
    }

    fn place_of(&self, column: &ObjectName, target: &Scope) -> Result<usize> {
        let name = column.0.last().and_then(|part| part.as_ident()).map(|name| self.name_of(name));
        target.require(&name.unwrap_or_default())
    }
}

/// `SELECT DISTINCT value FROM others WHERE condition`. As a scalar, it is an error if the matches disagree.
fn matching(value: ast::Expr, others: &[TableWithJoins], condition: Option<&ast::Expr>) -> Box<Query> {
    let select = Select {
        projection: vec![SelectItem::UnnamedExpr(value)],
        distinct: Some(ast::Distinct::Distinct),
        from: others.to_vec(),
        selection: condition.cloned(),
        ..everything()
    };
    query_of(SetExpr::Select(Box::new(select)))
}
