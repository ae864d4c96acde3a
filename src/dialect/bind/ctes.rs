//! `WITH`.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, Cte, Ident, ObjectName, Query, SetExpr, SetOperator, SetQuantifier, Visit, Visitor, With,
};

use super::binder::Binder;
use crate::dialect::plans::{has_node, is_volatile};
use crate::dialect::shared::{can_share, share};
use crate::dialect::syntax::is_materialized;

impl Binder<'_> {
    /// Adds the CTEs of `query` to those that can be named.
    pub(super) fn define(&mut self, with: &With, query: &Query) -> Result<()> {
        let outer_ctes = self.ctes.len();
        for cte in &with.cte_tables {
            let name = self.name_of(&cte.alias.name);
            if self.ctes[outer_ctes..].iter().any(|(defined, _)| *defined == name) {
                return plan_err!("WITH defines {name} twice; rename one");
            }
            let rows = if with.recursive { self.recursive(&name, cte)? } else { self.plain(cte)? };
            let is_read_again = || with.recursive || mentions(query, &cte.alias.name) > 1;
            let is_shared = (is_materialized(cte) || is_volatile(&rows)) && is_read_again();
            let rows = match is_shared {
                true if can_share(&rows) => share(rows)?,
                true if is_volatile(&rows) => {
                    return plan_err!(
                        "{name} is random and depends on the outer row; draw the numbers in a table first"
                    );
                }
                _ => rows,
            };
            self.ctes.push((name, rows));
        }
        Ok(())
    }

    fn plain(&mut self, cte: &Cte) -> Result<LogicalPlan> {
        let rows = self.query(&cte.query)?;
        self.with_column_names(rows, &cte.alias)
    }

    fn recursive(&mut self, name: &str, cte: &Cte) -> Result<LogicalPlan> {
        let SetExpr::SetOperation { op: SetOperator::Union, left, right, set_quantifier } = &*cte.query.body else {
            return self.plain(cte);
        };
        if mentions(right, &cte.alias.name) == 0 {
            return self.plain(cte);
        }
        let outer_ctes = self.ctes.len();
        if let Some(with) = &cte.query.with {
            self.define(with, &cte.query)?;
        }
        let start = self.body(left)?;
        let start = self.with_column_names(start, &cte.alias)?;
        let nullable = start.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(nullable.collect::<Vec<_>>()));
        let work_table = self.host.context_provider().create_cte_work_table(name, schema)?;
        self.ctes.push((name.into(), LogicalPlanBuilder::scan(name, Arc::clone(&work_table), None)?.build()?));
        let step = self.body(right)?;
        self.ctes.truncate(outer_ctes);
        if !has_node(
            &step,
            |node| matches!(node, LogicalPlan::TableScan(scan) if Arc::ptr_eq(&scan.source, &work_table)),
        ) {
            return self.plain(cte);
        }
        if cte.query.order_by.is_some() || cte.query.limit_clause.is_some() || cte.query.fetch.is_some() {
            return plan_err!("the recursive query {name} cannot have ORDER BY or LIMIT; put them where it is used");
        }
        let is_distinct = *set_quantifier != SetQuantifier::All;
        LogicalPlanBuilder::new(start).to_recursive_query(name.into(), step, is_distinct)?.build()
    }
}

/// How often `name` stands as a table, or as a word that may be a table function's argument.
fn mentions(sql: &impl Visit, name: &Ident) -> usize {
    struct Counter<'a>(&'a str, usize);

    impl Visitor for Counter<'_> {
        type Break = ();

        fn pre_visit_relation(&mut self, table: &ObjectName) -> ControlFlow<()> {
            let is_named = table.0[0].as_ident().is_some_and(|table| table.value.eq_ignore_ascii_case(self.0));
            self.1 += usize::from(is_named);
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
            self.1 +=
                usize::from(matches!(expr, ast::Expr::Identifier(word) if word.value.eq_ignore_ascii_case(self.0)));
            ControlFlow::Continue(())
        }
    }

    let mut counter = Counter(&name.value, 0);
    let _ = sql.visit(&mut counter);
    counter.1
}
