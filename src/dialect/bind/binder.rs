//! The state of binding one statement. The other files here each add the methods for one part of the syntax.

use std::collections::HashMap;

use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ContextProvider, RelationPlannerContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query, TableFactor};

use super::scope::Scope;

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

pub struct Binder<'a> {
    /// DataFusion's planner.
    pub host: &'a mut dyn RelationPlannerContext,
    /// The CTEs that are visible here. A later one hides an earlier one of the same name.
    pub ctes: Vec<(String, LogicalPlan)>,
    /// The scopes of the queries around this one, from the outermost in.
    pub outer_scopes: Vec<Scope>,
    /// Every qualifier in the plan so far, and the table name that the user knows it by.
    pub qualifiers: HashMap<TableReference, Option<TableReference>>,
    /// The bound arguments of the macros that are being expanded.
    pub macro_arguments: Vec<Expr>,
}

impl Binder<'_> {
    pub fn name_of(&self, ident: &Ident) -> String {
        self.host.normalize_ident(ident.clone())
    }

    /// Binds something that can refer to the columns of `scope` as outer ones.
    pub fn inside<T>(&mut self, scope: &Scope, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.outer_scopes.push(scope.clone());
        let bound = bind(self);
        self.outer_scopes.pop();
        bound
    }
}

/// A table function is planned with the binder as its context, so that its arguments see our CTEs and get our SQL.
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

/// This and a number make the placeholder for an argument that is already bound. No user's name begins with it.
pub const ARGUMENT_MARK: char = '\0';

/// The position in [`Binder::macro_arguments`] that a placeholder stands for, if `name` is one.
pub fn argument_number(name: &Ident) -> Option<usize> {
    name.value.strip_prefix(ARGUMENT_MARK)?.parse().ok()
}
