//! Finds the column that a name in an expression refers to.

use datafusion::common::{Column, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::Ident;

use super::binder::Binder;
use super::scope::Scope;
use crate::dialect::references::to_outer_references;

impl Binder<'_> {
    /// Resolves a name such as `x`, `t.x`, or `t.x.field` for a struct, in this scope and then in the outer ones.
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
                    let Some(position) = searched.find(table.as_ref(), &parts[table_parts], any_case)? else {
                        continue;
                    };
                    let named = searched.entries[position].named();
                    let value = if depth == 0 { named } else { to_outer_references(named, searched.schema())? };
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
