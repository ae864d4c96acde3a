//! `CAST`, `INTERVAL` and `AT TIME ZONE`.

use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, CastKind, TimezoneInfo, Value};

use super::binder::Binder;
use super::division::{fence, sources};
use super::expression::{explained, quoted};
use super::scope::Scope;
use crate::dialect::kernels::{INSTANT, INTERVAL, LOCAL_TIME};
use crate::dialect::types::{Kind, Typed, in_microseconds, settle};

impl Binder<'_> {
    pub(super) fn cast(
        &mut self,
        sql: &ast::Expr,
        named: Expr,
        written: &ast::DataType,
        lenient: bool,
        scope: &Scope,
    ) -> Result<Expr> {
        let name = named.schema_name().to_string();
        let value = Typed::new(named.unalias(), scope.schema())?;
        let null = ast::Expr::value(Value::Null).into();
        let typed_null = ast::Expr::Cast {
            kind: CastKind::Cast,
            expr: null,
            data_type: standard_type(written),
            format: None,
            array: false,
        };
        let target =
            self.host.sql_to_expr(typed_null, scope.schema()).or_else(|_| plan_err!("there is no type {written}"))?;
        let target = target.get_type(scope.schema())?;
        let converted = match fence(&value, &target, scope) {
            Some(fenced) => fenced,
            None => value.cast(&target, lenient, scope.schema()).map_err(|error| explained(error, sql))?,
        };
        Ok(converted.alias(name))
    }

    pub(super) fn interval(&mut self, sql: &ast::Expr, interval: &ast::Interval, scope: &Scope) -> Result<Expr> {
        if let Ok(constant) = self.host.sql_to_expr(sql.clone(), scope.schema()) {
            return Ok(constant);
        }
        let count = Typed::new(self.value(&interval.value, scope)?, scope.schema())?;
        let value = match (&interval.leading_field, &interval.last_field) {
            (None, None) if count.kind() == Kind::Text => count.to(&INTERVAL).expr,
            // As in `INTERVAL (n) DAY`.
            (Some(unit), None) if count.kind().is_number() => {
                let one = Typed::constant(ScalarValue::from(format!("1 {unit}"))).to(&INTERVAL).expr;
                settle(one * count.expr, scope.schema())?
            }
            _ => return plan_err!("{} is not supported; write it as in INTERVAL '1 day 12 hours'", quoted(sql)),
        };
        Ok(value.alias(sql.to_string()))
    }
}

/// A time with no zone is taken to be in `zone`, and gives an instant. An instant gives the time on that zone's clocks.
pub fn at_time_zone(time: Typed, zone: Expr) -> Result<Expr> {
    if time.kind().is_number() {
        return plan_err!("a number has no time zone; write to_timestamp(x) first");
    }
    // DataFusion's `now()` has no zone, but is in UTC.
    let is_now =
        sources(&time.expr).iter().any(|source| matches!(source, Expr::ScalarFunction(call) if call.name() == "now"));
    let timestamp = in_microseconds(&time.data_type);
    let is_instant = is_now || matches!(timestamp, DataType::Timestamp(_, Some(_)));
    Ok(if is_instant { LOCAL_TIME } else { INSTANT }.call([time.to(&timestamp).expr, zone]))
}

/// The type that `written` means, as DataFusion spells it. Its own `TIMESTAMP` is in nanoseconds, and ends in 2262.
pub fn standard_type(written: &ast::DataType) -> ast::DataType {
    use ast::DataType as Sql;
    match written {
        Sql::Timestamp(None, zone) => Sql::Timestamp(Some(6), *zone),
        Sql::Datetime(None) => Sql::Timestamp(Some(6), TimezoneInfo::None),
        Sql::Character(_) | Sql::CharacterVarying(_) | Sql::CharVarying(_) | Sql::Nvarchar(_) => Sql::Text,
        Sql::Dec(digits) => Sql::Decimal(*digits),
        Sql::Blob(_) => Sql::Bytea,
        Sql::Array(ArrayElemTypeDef::SquareBracket(item, length)) => {
            Sql::Array(ArrayElemTypeDef::SquareBracket(Box::new(standard_type(item)), *length))
        }
        other => other.clone(),
    }
}
