//! DuckDB's everyday functions, each defined in SQL that DataFusion has.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Function, FunctionArguments, Ident, Value, visit_expressions_mut,
};

use super::binder::{ARGUMENT_MARK, Binder};
use super::calls::{has_row_clauses, positional};
use super::expression::quoted;
use super::scope::Scope;
use crate::dialect::syntax::template;
use crate::dialect::types::Typed;

/// The names of a function, its parameters and its definition.
///
/// A call's `FILTER`, `OVER`, `DISTINCT` and `ORDER BY` go to the aggregate in the definition. `descending` says whether
/// the call has `WITHIN GROUP (ORDER BY x DESC)`, which also gives the first argument.
const MACROS: &[(&str, &str, &str)] = &[
    ("age", "later, earlier", "__age(later::TIMESTAMP, earlier::TIMESTAMP)"),
    ("age", "earlier", "age(current_date, earlier)"),
    ("date_diff datediff", "unit, earlier, later", "__date_diff(unit, earlier::TIMESTAMP, later::TIMESTAMP)"),
    ("date_add", "moment, span", "moment + span"),
    ("date", "moment", "moment::DATE"),
    ("last_day", "moment", "date_trunc('month', moment::DATE)::DATE + INTERVAL '1 month' - 1"),
    ("year", "moment", "date_part('year', moment)"),
    ("quarter", "moment", "date_part('quarter', moment)"),
    ("month", "moment", "date_part('month', moment)"),
    ("week weekofyear", "moment", "date_part('week', moment)"),
    ("day dayofmonth", "moment", "date_part('day', moment)"),
    ("dayofweek", "moment", "date_part('dow', moment)"),
    ("isodow", "moment", "date_part('isodow', moment)"),
    ("dayofyear", "moment", "date_part('doy', moment)"),
    ("hour", "moment", "date_part('hour', moment)"),
    ("minute", "moment", "date_part('minute', moment)"),
    ("second", "moment", "date_part('second', moment)"),
    ("epoch", "moment", "date_part('epoch', moment)"),
    ("monthname", "moment", "strftime(moment, '%B')"),
    ("dayname", "moment", "strftime(moment, '%A')"),
    // In DuckDB `%f` is microseconds and `%g` milliseconds.
    (
        "strftime",
        "moment, pattern",
        "to_char(moment + INTERVAL '1 hour' * 0, replace(replace(pattern, '%f', '%6f'), '%g', '%3f'))",
    ),
    ("strptime", "words, pattern", "__strptime(words, pattern)"),
    ("to_years", "n", "n * INTERVAL '1 year'"),
    ("to_months", "n", "n * INTERVAL '1 month'"),
    ("to_days", "n", "n * INTERVAL '1 day'"),
    ("to_hours", "n", "n * INTERVAL '1 hour'"),
    ("to_minutes", "n", "n * INTERVAL '1 minute'"),
    ("to_seconds", "n", "n * INTERVAL '1 second'"),
    ("if", "test, if_true, if_not", "CASE WHEN test THEN if_true ELSE if_not END"),
    ("mod", "dividend, divisor", "dividend % divisor"),
    ("sign", "x", "CASE WHEN x > 0 THEN 1 WHEN x < 0 THEN -1 WHEN x = 0 THEN 0 END"),
    ("ceiling", "x", "ceil(x)"),
    ("regexp_extract", "words, pattern", "regexp_extract(words, pattern, 0)"),
    ("regexp_extract", "words, pattern, n", "__regexp_extract(words, pattern, n::BIGINT)"),
    ("regexp_matches", "words, pattern", "regexp_like(words, pattern)"),
    ("count_if countif", "test", "sum(test::BOOLEAN::INTEGER::DECIMAL(20, 0))::BIGINT"),
    ("variance", "x", "var_samp(x)"),
    ("every", "test", "bool_and(test)"),
    ("list", "x", "array_agg(x)"),
    ("any_value", "x", "first_value(x) FILTER (WHERE x IS NOT NULL)"),
    ("mode", "x", "__mode(array_agg(x) FILTER (WHERE x IS NOT NULL), descending)"),
    (
        "percentile_disc quantile_disc",
        "x, fraction",
        "__quantile(array_agg(x) FILTER (WHERE x IS NOT NULL), descending, fraction::DOUBLE)",
    ),
    // A tie goes by `x`, so that the answer does not depend on the order of rows.
    ("arg_min argmin min_by", "x, y", "first_value(x ORDER BY y, x) FILTER (WHERE x IS NOT NULL AND y IS NOT NULL)"),
    (
        "arg_max argmax max_by",
        "x, y",
        "first_value(x ORDER BY y DESC, x DESC) FILTER (WHERE x IS NOT NULL AND y IS NOT NULL)",
    ),
];

/// These replace the macros above in a call with `OVER`, where `first_value` means a different function.
const WINDOW_MACROS: &[(&str, &str, &str)] = &[
    ("any_value", "x", "min(x)"),
    ("arg_min argmin min_by", "x, y", "min(CASE WHEN x IS NOT NULL AND y IS NOT NULL THEN struct(y, x) END)['c1']"),
    ("arg_max argmax max_by", "x, y", "max(CASE WHEN x IS NOT NULL AND y IS NOT NULL THEN struct(y, x) END)['c1']"),
];

pub fn macro_names() -> impl Iterator<Item = &'static str> {
    MACROS.iter().flat_map(|(names, ..)| names.split(' '))
}

impl Binder<'_> {
    /// Binds a call of a macro. Gives `None` if there is no macro of that name.
    pub(super) fn expand(
        &mut self,
        name: &str,
        sql: &ast::Expr,
        call: &Function,
        scope: &Scope,
    ) -> Result<Option<Expr>> {
        let for_windows = WINDOW_MACROS.iter().filter(|_| call.over.is_some());
        let forms: Vec<_> =
            for_windows.chain(MACROS).filter(|(names, ..)| names.split(' ').any(|known| known == name)).collect();
        let Some((_, usual_parameters, _)) = forms.first() else { return Ok(None) };
        let arguments: Vec<_> =
            call.within_group.iter().map(|key| &key.expr).chain(positional(call).unwrap_or_default()).collect();
        let Some((_, parameters, definition)) =
            forms.iter().find(|(_, parameters, _)| parameters.split(", ").count() == arguments.len())
        else {
            return plan_err!("{} has the wrong arguments; write {name}({usual_parameters})", quoted(sql));
        };

        let mut definition = template(definition)?;
        let mut has_aggregate = false;
        let first_number = self.macro_arguments.len();
        let is_descending = call.within_group.first().is_some_and(|key| key.options.asc == Some(false));
        let _ = visit_expressions_mut(&mut definition, |part| {
            match part {
                ast::Expr::Identifier(word) if word.value == "descending" => {
                    *part = ast::Expr::value(Value::Boolean(is_descending))
                }
                ast::Expr::Identifier(word)
                    if let Some(position) = parameters.split(", ").position(|known| known == word.value) =>
                {
                    *word = Ident::new(format!("{ARGUMENT_MARK}{}", first_number + position));
                }
                ast::Expr::Function(inner)
                    if self.host.context_provider().get_aggregate_meta(&inner.name.to_string()).is_some() =>
                {
                    has_aggregate = true;
                    pass_clauses(call, inner);
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        if has_row_clauses(call) && !has_aggregate {
            return plan_err!(
                "{}: {name} is not an aggregate, so it takes no OVER, FILTER, DISTINCT or ORDER BY",
                quoted(sql)
            );
        }
        let mut scope = scope.clone();
        scope.aliases.iter_mut().for_each(|alias| alias.hides_column &= !has_aggregate);
        // The arguments' slots are reserved first, since binding one of them may expand another macro.
        self.macro_arguments.resize(first_number + arguments.len(), Expr::default());
        let mut names = Vec::new();
        for (position, argument) in arguments.into_iter().enumerate() {
            let named = self.expression(argument, &scope)?;
            names.push(named.schema_name().to_string());
            self.macro_arguments[first_number + position] = named;
        }
        let value = self.value(&definition, &scope).or_else(|error| {
            let kinds = self.macro_arguments[first_number..][..names.len()].iter().map(|argument| {
                Typed::new(argument.clone(), scope.schema()).map(|argument| argument.kind().to_string())
            });
            match error.find_root() {
                DataFusionError::Plan(_) => {
                    let kinds = kinds.collect::<Result<Vec<_>>>()?.join(", ");
                    plan_err!(
                        "{} cannot take ({kinds}); it is {name}({parameters}), so CAST what is of another type",
                        quoted(sql)
                    )
                }
                _ => Err(error),
            }
        })?;
        Ok(Some(value.alias(format!("{name}({})", names.join(",")))))
    }
}

fn pass_clauses(call: &Function, aggregate: &mut Function) {
    aggregate.over.clone_from(&call.over);
    aggregate.filter = match (aggregate.filter.take(), call.filter.clone()) {
        (Some(left), Some(right)) => Some(Box::new(ast::Expr::BinaryOp { left, op: BinaryOperator::And, right })),
        (left, right) => left.or(right),
    };
    if let (FunctionArguments::List(given), FunctionArguments::List(list)) = (&call.args, &mut aggregate.args) {
        list.duplicate_treatment = given.duplicate_treatment;
        list.clauses.extend(given.clauses.clone());
    }
}
