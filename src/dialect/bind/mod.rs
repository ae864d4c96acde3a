//! Turns the syntax tree of a query into a logical plan.
//!
//! DataFusion's own planner knows a column only by its name, which loses the merged key of a `USING` join and confuses
//! `x` with `CAST(x AS DATE)`. So the clauses of a query are bound here, with a scope of visible names that is kept
//! apart from the plan's columns. DataFusion still plans each single operation of an expression, and each table.

mod aggregates;
mod calls;
mod changes;
mod conversions;
mod ctes;
mod division;
mod expression;
mod grouping;
mod items;
mod joins;
mod macros;
mod operators;
mod ordering;
mod outputs;
mod pipes;
mod query;
mod scope;
mod select;
mod tables;
mod unnest;
mod windows;

use std::collections::HashMap;

use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ContextProvider, RelationPlannerContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, TableFactor};

pub use conversions::standard_type;
pub use joins::ASOF_ADVICE;
pub use macros::macro_names;
use scope::Scope;
pub use select::{everything, query_of};
pub use tables::{refuse_sample, table};

pub fn bind(query: &Query, host: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let mut binder = Binder {
        host,
        ctes: Vec::new(),
        outer_scopes: Vec::new(),
        qualifiers: HashMap::new(),
        macro_arguments: Vec::new(),
    };
    binder.query(query)
}

struct Binder<'a> {
    /// DataFusion's planner.
    host: &'a mut dyn RelationPlannerContext,
    /// Those that can be named here. A later one hides an earlier one of its name.
    ctes: Vec<(String, LogicalPlan)>,
    /// Of the queries around this one, from the outermost in.
    outer_scopes: Vec<Scope>,
    /// Every qualifier in the plan so far, and the table name that the user knows it by.
    qualifiers: HashMap<TableReference, Option<TableReference>>,
    macro_arguments: Vec<Expr>,
}

impl Binder<'_> {
    fn name_of(&self, ident: &Ident) -> String {
        self.host.normalize_ident(ident.clone())
    }

    /// Binds something that can refer to the columns of `scope` as outer ones.
    fn inside<T>(&mut self, scope: &Scope, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.outer_scopes.push(scope.clone());
        let bound = bind(self);
        self.outer_scopes.pop();
        bound
    }
}

/// A table function is planned with this, so that its arguments see our CTEs and get our SQL.
impl RelationPlannerContext for Binder<'_> {
    fn context_provider(&self) -> &dyn ContextProvider {
        self.host.context_provider()
    }

    fn plan(&mut self, relation: TableFactor) -> Result<LogicalPlan> {
        self.factor_plan(&relation)
    }

    fn sql_to_expr(&mut self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        self.value(&expr, &Scope::of_schema(schema))
    }

    fn sql_expr_to_logical_expr(&mut self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        self.sql_to_expr(expr, schema)
    }

    fn normalize_ident(&self, ident: Ident) -> String {
        self.host.normalize_ident(ident)
    }

    fn object_name_to_table_reference(&self, name: ObjectName) -> Result<TableReference> {
        self.host.object_name_to_table_reference(name)
    }
}
