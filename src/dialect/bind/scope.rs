//! The names that an expression can use, and what each stands for.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, SchemaError, TableReference, plan_err, schema_err};
use datafusion::error::Result;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::NamedWindowDefinition;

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
    /// The expression that computes it from the columns of the scope's plan.
    pub value: Expr,
    pub reach: Reach,
}

/// Which names find an entry. A `USING` join has one entry for a key's bare name, and one for each side's qualified
/// name.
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

    /// Finds the position of the entry with that name. It is an error if several have it.
    pub fn find(&self, table: Option<&TableReference>, name: &str, any_case: bool) -> Result<Option<usize>> {
        let is_named =
            |entry: &Entry| entry.name == name || (any_case && entry.name.to_lowercase() == name.to_lowercase());
        let found: Vec<_> = (0..self.entries.len())
            .filter(|&position| is_named(&self.entries[position]) && self.entries[position].is_in(table))
            .collect();
        if let [first, second, ..] = found[..] {
            let [first, second] =
                [first, second].map(|position| self.entries[position].named().schema_name().to_string());
            return plan_err!(
                "the column {name} is ambiguous: it may be {first} or {second}; write its table's name or alias before it"
            );
        }
        Ok(found.first().copied())
    }

    /// As [`Self::find`], in any letter case if need be, and with an error if there is none.
    pub fn require(&self, name: &str) -> Result<usize> {
        let found =
            self.find(None, name, false)?.map_or_else(|| self.find(None, name, true), |position| Ok(Some(position)))?;
        found.map_or_else(|| self.not_found(Column::new_unqualified(name)), Ok)
    }

    pub fn not_found<T>(&self, column: Column) -> Result<T> {
        let valid_fields = self.entries.iter().map(|entry| Column::new(entry.table.clone(), &entry.name)).collect();
        schema_err!(SchemaError::FieldNotFound { field: Box::new(column), valid_fields })
    }

    pub fn alias(&self, name: &str, must_hide_column: bool) -> Option<Expr> {
        let fits = |alias: &&ResultAlias| alias.name == name && (alias.hides_column || !must_hide_column);
        self.aliases.iter().find(fits).map(|alias| alias.value.clone().alias(name))
    }
}
