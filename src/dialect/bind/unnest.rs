//! `unnest` of a list, which repeats a row for each item.

use datafusion::common::{Column, NullHandling, UnnestOptions, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::Unnest;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};

use super::binder::Binder;
use crate::dialect::optimizer::hide_keys;
use crate::dialect::plans::{contains, extend, fresh_name, replace};

impl Binder<'_> {
    /// Expands the lists that `exprs` unnest, side by side, and leaves their columns in `exprs`. A list of lists takes
    /// a round for each level.
    pub(super) fn unnest(&mut self, mut rows: LogicalPlan, mut exprs: Vec<&mut Expr>) -> Result<LogicalPlan> {
        let is_unnest = |part: &Expr| matches!(part, Expr::Unnest(_));
        while exprs.iter().any(|expr| contains(expr, is_unnest)) {
            let mut lists = Vec::<(Unnest, String)>::new();
            for expr in &mut exprs {
                **expr = replace(std::mem::take(expr), |part| match part {
                    Expr::Unnest(list) if !contains(&list.expr, is_unnest) => {
                        let position = lists.iter().position(|(known, _)| known == list).unwrap_or_else(|| {
                            lists.push((list.clone(), fresh_name("__item")));
                            lists.len() - 1
                        });
                        Ok(Some(ident(&lists[position].1)))
                    }
                    _ => Ok(None),
                })?;
            }
            let keeps_empty_lists = lists[0].0.outer;
            if lists.iter().any(|(list, _)| list.outer != keeps_empty_lists) {
                return plan_err!("unnest and unnest_outer cannot stand in one select list");
            }
            let nulls = if keeps_empty_lists { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
            let columns = lists.iter().map(|(_, name)| Column::new_unqualified(name)).collect();
            let with_lists = extend(rows, lists.into_iter().map(|(list, name)| list.expr.alias(name)).collect())?;
            let options = UnnestOptions::new().with_null_handling(nulls);
            rows =
                hide_keys(LogicalPlanBuilder::new(with_lists).unnest_columns_with_options(columns, options)?.build()?)?;
        }
        Ok(rows)
    }
}
