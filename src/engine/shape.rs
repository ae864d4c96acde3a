//! The columns that a relation argument must have.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Column as Reference;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};

use super::{Result, fail};

pub struct Shape {
    pub columns: &'static [Column],
    pub others: Others,
}

/// What becomes of the columns that a shape does not name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    Ignored,
    /// They go to the output, and are not read unless the query uses them.
    Carried,
    /// They are always read.
    Read,
}

#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    /// Other names that it may have in the input.
    pub aliases: &'static [&'static str],
    pub role: &'static Role,
    pub required: bool,
    /// For an optional column: whether another could be it under a name that we do not know. That is an error.
    pub is_lookalike: fn(&Field) -> bool,
}

pub struct Role {
    pub accepts: fn(&DataType) -> bool,
    /// Completes "must be …".
    pub expectation: &'static str,
}

impl Column {
    pub const fn required(name: &'static str, role: &'static Role) -> Self {
        Self { name, aliases: &[], role, required: true, is_lookalike: |_| false }
    }

    pub const fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    /// `owner` names the column in an error.
    pub fn check(&self, owner: &str, found: &DataType) -> Result<()> {
        if !(self.role.accepts)(unpacked(found)) {
            fail!("{owner} is {found}, but must be {}", self.role.expectation);
        }
        Ok(())
    }

    fn position(&self, relation: &str, schema: &Schema) -> Result<Option<usize>> {
        let plain = |name: &str| name.trim().replace([' ', '-'], "_").to_ascii_lowercase();
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == self.name, &|name| plain(name) == self.name, &|name| {
                self.aliases.contains(&plain(name).as_str())
            }];
        let (wanted, name_at) = (self.name, |at: usize| schema.field(at).name());
        for test in tests {
            match (0..schema.fields().len()).filter(|&at| test(name_at(at))).collect::<Vec<_>>()[..] {
                [] => {}
                [only] => return Ok(Some(only)),
                [first, second, ..] if name_at(first) == name_at(second) => {
                    fail!("`{relation}` has more than one column named {}; select one of them", name_at(first))
                }
                [first, second, ..] => fail!(
                    "`{relation}` has more than one column that could be {wanted}, {} and {}; select one of them",
                    name_at(first),
                    name_at(second)
                ),
            }
        }
        if self.required {
            let names: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
            fail!(
                "`{relation}` has no column {wanted}, only {}; name one with (SELECT … AS {wanted})",
                names.join(", ")
            );
        }
        if let Some(other) = schema.fields().iter().find(|field| (self.is_lookalike)(field)).map(|field| field.name()) {
            fail!(
                "`{relation}` has no column {wanted}, but has {other}; if that is the {wanted}, write (SELECT *, {other} AS \
                 {wanted} FROM …), and if there is none, leave it out with (SELECT * EXCLUDE ({other}) FROM …)"
            );
        }
        Ok(None)
    }
}

impl Shape {
    /// Selects the shape's columns under their own names, so that scans read no more, and functions need not search.
    pub(super) fn select(&self, relation: &str, input: LogicalPlan) -> Result<LogicalPlan> {
        let schema = input.schema();
        let mut names = vec![None; schema.fields().len()];
        let mut under_aliases = Vec::new();
        for column in self.columns {
            if let Some(at) = column.position(relation, schema.as_arrow())? {
                names[at] = Some(column.name);
                // A function that carries its input's columns gives an optional one back under its given name too.
                let given = schema.field(at).name();
                if self.others != Others::Ignored
                    && !column.required
                    && column.aliases.contains(&given.to_lowercase().as_str())
                {
                    under_aliases.push(Expr::Column(Reference::from(schema.qualified_field(at))).alias(given));
                }
            }
        }
        let selected = schema.iter().zip(names).filter_map(|((qualifier, field), name)| {
            let column = Expr::Column(Reference::from((qualifier, field)));
            match (name, field.data_type()) {
                (Some(name), DataType::Dictionary(_, values)) => Some(cast(column, (**values).clone()).alias(name)),
                (Some(name), _) => Some(column.alias(name)),
                (None, _) => (self.others != Others::Ignored).then(|| column.alias(field.name())),
            }
        });
        let selected: Vec<_> = selected.chain(under_aliases).collect();
        Ok(LogicalPlanBuilder::new(input).project(selected)?.build()?)
    }

    pub(super) fn check(&self, relation: &str, schema: &Schema) -> Result<()> {
        self.columns.iter().try_for_each(|column| match schema.column_with_name(column.name) {
            Some((_, field)) => column.check(&format!("column {} of `{relation}`", column.name), field.data_type()),
            None => Ok(()),
        })
    }
}

/// The type of a dictionary's values, or any other type itself.
pub fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
    }
}
