//! The names that an expression can use, and what each stands for.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, SchemaError, TableReference, plan_err, schema_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{Ident, NamedWindowDefinition};

use super::Binder;
use crate::dialect::references::from_inside;

#[derive(Clone)]
pub struct Scope {
    /// The rows of the `FROM` clause.
    pub plan: LogicalPlan,
    pub entries: Vec<Entry>,
    /// The results of the select list, for the clauses that can name them.
    pub aliases: Vec<ResultAlias>,
    pub windows: Vec<NamedWindowDefinition>,
    /// Aggregates that stand in subqueries but use only this scope's columns, and so belong to its query.
    pub adopted_aggregates: Rc<RefCell<Vec<Expr>>>,
}

/// A column as the user knows it.
#[derive(Clone)]
pub struct Entry {
    pub table: Option<TableReference>,
    pub name: String,
    /// In the columns of the scope's plan.
    pub value: Expr,
    pub reach: Reach,
}

/// A `USING` join has one column for the bare name of a key, and one for each side's qualified name.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Either,
    Bare,
    Qualified,
}

#[derive(Clone)]
pub struct ResultAlias {
    pub name: String,
    pub value: Expr,
    /// Whether it is preferred to a column of the same name.
    pub hides_column: bool,
}

impl Entry {
    /// Its value, under the name that DataFusion would show.
    pub fn named(&self) -> Expr {
        self.value.clone().alias_qualified(self.table.clone(), &self.name)
    }

    pub fn is_in(&self, table: Option<&TableReference>) -> bool {
        match table {
            Some(table) => self.reach != Reach::Bare && self.table.as_ref().is_some_and(|its| its.resolved_eq(table)),
            None => self.reach != Reach::Qualified,
        }
    }
}

impl Scope {
    pub fn new(plan: LogicalPlan, entries: Vec<Entry>) -> Self {
        Self { plan, entries, aliases: Vec::new(), windows: Vec::new(), adopted_aggregates: Rc::default() }
    }

    /// One row of `schema`, whose columns have their own names.
    pub fn of_schema(schema: &DFSchema) -> Self {
        let plan =
            LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(schema.clone()) });
        let entries = schema.columns().into_iter().map(|column| Entry {
            table: column.relation.clone(),
            name: column.name.clone(),
            value: Expr::Column(column),
            reach: Reach::Either,
        });
        Self::new(plan, entries.collect())
    }

    pub fn empty() -> Self {
        Self::of_schema(&DFSchema::empty())
    }

    pub fn schema(&self) -> &DFSchema {
        self.plan.schema()
    }

    /// The place of the only entry of that name.
    pub fn find(&self, table: Option<&TableReference>, name: &str, any_case: bool) -> Result<Option<usize>> {
        let is_named =
            |entry: &Entry| entry.name == name || (any_case && entry.name.to_lowercase() == name.to_lowercase());
        let found: Vec<_> = (0..self.entries.len())
            .filter(|&at| is_named(&self.entries[at]) && self.entries[at].is_in(table))
            .collect();
        if let [first, second, ..] = found[..] {
            let [first, second] = [first, second].map(|at| self.entries[at].named().schema_name().to_string());
            return plan_err!(
                "the column {name} is ambiguous: it may be {first} or {second}; write its table's name or alias before it"
            );
        }
        Ok(found.first().copied())
    }

    /// As [`Self::find`], in any letter case if need be, and with an error if there is none.
    pub fn require(&self, name: &str) -> Result<usize> {
        let found = self.find(None, name, false)?.map_or_else(|| self.find(None, name, true), |at| Ok(Some(at)))?;
        found.map_or_else(|| self.not_found(Column::new_unqualified(name)), Ok)
    }

    fn not_found<T>(&self, column: Column) -> Result<T> {
        let valid_fields = self.entries.iter().map(|entry| Column::new(entry.table.clone(), &entry.name)).collect();
        schema_err!(SchemaError::FieldNotFound { field: Box::new(column), valid_fields })
    }

    fn alias(&self, name: &str, must_hide_column: bool) -> Option<Expr> {
        let fits = |alias: &&ResultAlias| alias.name == name && (alias.hides_column || !must_hide_column);
        self.aliases.iter().find(fits).map(|alias| alias.value.clone().alias(name))
    }
}

impl Binder<'_> {
    /// A name such as `x`, `t.x`, or `t.x.field` for a struct.
    pub(super) fn column(&self, parts: &[Ident], scope: &Scope) -> Result<Expr> {
        let parts: Vec<_> = parts.iter().map(|part| self.name_of(part)).collect();
        let bare_name = (parts.len() == 1).then_some(&parts[0]);
        if let Some(result) = bare_name.and_then(|name| scope.alias(name, true)) {
            return Ok(result);
        }
        for any_case in [false, true] {
            for (depth, searched) in [scope].into_iter().chain(self.outer_scopes.iter().rev()).enumerate() {
                for table_parts in (0..parts.len().min(4)).rev() {
                    let table = table_reference(&parts[..table_parts]);
                    let Some(at) = searched.find(table.as_ref(), &parts[table_parts], any_case)? else { continue };
                    let named = searched.entries[at].named();
                    let value = if depth == 0 { named } else { from_inside(named, searched.schema())? };
                    return Ok(parts[table_parts + 1..].iter().fold(value, |value, field| {
                        let member = get_field(value, field.as_str());
                        let name = member.schema_name().to_string();
                        member.unalias_nested().data.alias(name)
                    }));
                }
            }
            if let Some(result) = bare_name.and_then(|name| scope.alias(name, false)) {
                return Ok(result);
            }
        }
        let (name, table) = parts.split_last().expect("a name has a part");
        scope.not_found(Column::new(table_reference(table), name))
    }
}

fn table_reference(parts: &[String]) -> Option<TableReference> {
    match parts {
        [] => None,
        [table] => Some(TableReference::bare(table.as_str())),
        [schema, table] => Some(TableReference::partial(schema.as_str(), table.as_str())),
        [.., catalog, schema, table] => Some(TableReference::full(catalog.as_str(), schema.as_str(), table.as_str())),
    }
}
