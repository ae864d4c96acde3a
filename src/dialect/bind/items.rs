//! The select list.

use arrow::array::StringArray;
use arrow::compute::kernels::comparison::ilike;
use arrow::datatypes::DataType;
use datafusion::common::{Column, TableReference, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{
    self, ExcludeSelectItem, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::binder::Binder;
use super::calls::positional;
use super::scope::{ResultAlias, Scope};
use crate::dialect::plans::{is_one_blank_row, named_as};

impl Binder<'_> {
    /// Binds a select list, and names each result. Those with an alias are added to `scope`, for later items and
    /// clauses to use.
    pub(super) fn items(&mut self, items: &[SelectItem], scope: &mut Scope) -> Result<Vec<Expr>> {
        let mut results = Vec::new();
        for item in items {
            match item {
                SelectItem::UnnamedExpr(sql) | SelectItem::ExprWithAlias { expr: sql, .. }
                    if let Some(fields) = self.struct_fields(sql, scope)? =>
                {
                    results.extend(fields)
                }
                SelectItem::UnnamedExpr(sql) => {
                    let named = self.expression(sql, scope)?;
                    let name = named.qualified_name().1;
                    results.push(result(named.unalias(), name));
                }
                SelectItem::ExprWithAlias { expr: sql, alias } => {
                    let value = self.value(sql, scope)?;
                    let name = self.name_of(alias);
                    // An alias of a random result is not offered, since each use of it would draw a new number.
                    if !value.is_volatile() {
                        scope.aliases.push(ResultAlias {
                            name: name.clone(),
                            value: value.clone(),
                            hides_column: false,
                        });
                    }
                    results.push(result(value, name));
                }
                SelectItem::Wildcard(options) => results.extend(self.wildcard(None, options, scope)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    let table = self.host.object_name_to_table_reference(table.clone())?;
                    results.extend(self.wildcard(Some(&table), options, scope)?);
                }
                other => return plan_err!("{other} is not supported in a select list"),
            }
        }
        Ok(self.told_apart(results))
    }

    /// Gives different qualifiers to results that have the same name, as DataFusion requires.
    pub(super) fn told_apart(&mut self, results: Vec<Expr>) -> Vec<Expr> {
        let names: Vec<_> = results
            .iter()
            .map(|result| {
                let (table, name) = result.qualified_name();
                Column::new(table, name)
            })
            .collect();
        let flat_names: Vec<_> = names.iter().map(Column::flat_name).collect();
        let clashes = |first: usize, second: usize| {
            let is_bare = names[first].relation.is_none() || names[second].relation.is_none();
            first != second
                && (flat_names[first] == flat_names[second] || (is_bare && names[first].name == names[second].name))
        };
        let tell_apart =
            |(position, result): (usize, Expr)| match (0..names.len()).any(|other| clashes(position, other)) {
                true => named_as(result, &Column::new(Some(self.hidden_qualifier()), &names[position].name)),
                false => result,
            };
        results.into_iter().enumerate().map(tell_apart).collect()
    }

    /// `unnest` of a struct gives a column for each of its fields.
    fn struct_fields(&mut self, sql: &ast::Expr, scope: &Scope) -> Result<Option<Vec<Expr>>> {
        let ast::Expr::Function(call) = sql else { return Ok(None) };
        let is_unnest = call.name.to_string().eq_ignore_ascii_case("unnest");
        let Some(&[argument]) = positional(call).filter(|_| is_unnest).as_deref() else { return Ok(None) };
        let named = self.expression(argument, scope)?;
        let DataType::Struct(fields) = named.get_type(scope.schema())? else { return Ok(None) };
        let column = |name: &String| {
            get_field(named.clone().unalias(), name.as_str()).alias(format!("{}.{name}", named.schema_name()))
        };
        Ok(Some(fields.iter().map(|field| column(field.name())).collect()))
    }

    fn wildcard(
        &mut self,
        table: Option<&TableReference>,
        options: &WildcardAdditionalOptions,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        if options.opt_rename.is_some() || options.opt_alias.is_some() {
            return plan_err!("* cannot be renamed; write * EXCLUDE (x), x AS y");
        }
        let mut chosen: Vec<_> = scope.entries.iter().filter(|entry| entry.is_in(table)).cloned().collect();
        match table {
            Some(table) if chosen.is_empty() => return plan_err!("there is no table {table} in FROM"),
            None if is_one_blank_row(&scope.plan) => {
                return plan_err!("SELECT * needs a FROM");
            }
            _ => {}
        }
        let excluded = match &options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        let excluded =
            excluded.iter().map(|name| name.0.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>());
        let excepted = options
            .opt_except
            .iter()
            .flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements));
        for parts in excluded.chain(excepted.map(|name| vec![name.clone()])) {
            let count = chosen.len();
            match &parts[..] {
                [name] => chosen.retain(|entry| !self.is_spelled(&entry.name, name, scope)),
                _ => {
                    let column = self.column(&parts, scope)?.unalias();
                    chosen.retain(|entry| entry.value != column);
                }
            }
            if chosen.len() == count {
                self.column(&parts, scope)?;
                return plan_err!("* has no column {} to leave out", parts[parts.len() - 1]);
            }
        }
        if let Some(filter) = &options.opt_ilike {
            let names = StringArray::from_iter_values(chosen.iter().map(|entry| &entry.name));
            let matches = ilike(&names, &StringArray::new_scalar(&filter.pattern))?;
            let mut matches = matches.values().iter();
            chosen.retain(|_| matches.next() == Some(true));
        }
        for replacement in options.opt_replace.iter().flat_map(|list| &list.items) {
            let value = self.value(&replacement.expr, scope)?;
            let Some(entry) =
                chosen.iter_mut().find(|entry| self.is_spelled(&entry.name, &replacement.column_name, scope))
            else {
                return plan_err!("* has no column {} to replace", replacement.column_name);
            };
            entry.value = value;
        }
        Ok(chosen.into_iter().map(|entry| result(entry.value, entry.name)).collect())
    }

    /// Whether `written` is that name, in any letter case if no column has it exactly.
    fn is_spelled(&self, name: &str, written: &ast::Ident, scope: &Scope) -> bool {
        let written = self.name_of(written);
        let is_exact = scope.entries.iter().any(|entry| entry.name == written);
        if is_exact { name == written } else { name.to_lowercase() == written.to_lowercase() }
    }
}

/// A column that keeps its name keeps its qualifier too.
fn result(value: Expr, name: String) -> Expr {
    if value.try_as_col().is_some_and(|column| column.name == name) { value } else { value.alias(name) }
}
