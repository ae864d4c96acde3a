//! The expressions of a `SELECT` that are still to be computed.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, SortExpr};
use datafusion::sql::sqlparser::ast;

use crate::dialect::plans::{contains, named_as, replace};

/// The expressions that are computed after grouping. They start out in the columns of the `FROM` clause, and each
/// later step puts its own columns in the place of what it has computed.
pub struct Outputs {
    pub results: Vec<Expr>,
    pub having: Option<Expr>,
    pub qualify: Option<Expr>,
    pub distinct_on: Vec<Expr>,
    pub order: Vec<SortExpr>,
}

impl Outputs {
    pub fn exprs(&mut self) -> impl Iterator<Item = &mut Expr> {
        let conditions = self.having.iter_mut().chain(&mut self.qualify);
        let keys = self.distinct_on.iter_mut().chain(self.order.iter_mut().map(|key| &mut key.expr));
        self.results.iter_mut().chain(conditions).chain(keys)
    }

    /// Applies [`replace`] to every expression here. The results keep their names.
    pub fn replace(&mut self, mut replacement: impl FnMut(&Expr) -> Result<Option<Expr>>) -> Result<()> {
        self.exprs().try_for_each(|expr| {
            let name = expr.try_as_col().cloned();
            *expr = replace(std::mem::take(expr), &mut replacement)?;
            if let Some(name) = name.filter(|name| expr.try_as_col() != Some(name)) {
                *expr = named_as(std::mem::take(expr), &name);
            }
            Ok(())
        })
    }
}

/// The result that a number such as the 2 of `GROUP BY 2` stands for.
pub fn result_at(sql: &ast::Expr, results: &[Expr]) -> Result<Option<Expr>> {
    let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) = sql else {
        return Ok(None);
    };
    match number.parse::<usize>().ok().and_then(|position| results.get(position.checked_sub(1)?)) {
        Some(result) => Ok(Some(result.clone().unalias())),
        None => plan_err!("there is no result {number}: positions go from 1 to {}", results.len()),
    }
}

pub fn has_aggregate(expr: &Expr) -> bool {
    contains(expr, |part| matches!(part, Expr::AggregateFunction(_)))
}

pub fn has_window(expr: &Expr) -> bool {
    contains(expr, |part| matches!(part, Expr::WindowFunction(_)))
}
