//! The columns that a relation argument must have.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Column as ColumnReference;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};

use super::failure::{Result, fail};

pub const CANDIDATE_PREFIX: &str = "__candidate ";

/// The columns that a function expects of a relation.
pub struct Shape {
    pub columns: &'static [Column],
    pub others: Others,
}

/// What becomes of the columns that a shape does not name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    /// They are never read.
    Ignored,
    /// They go to the output, and are not read unless the query uses them.
    Carried,
    /// They are always read.
    Read,
}

/// One column of a [`Shape`], or one argument of an aggregate.
#[derive(Clone, Copy)]
pub struct Column {
    pub name: &'static str,
    /// Other names that it may have in the input.
    pub aliases: &'static [&'static str],
    pub role: &'static Role,
    pub required: bool,
    /// Whether a field could be this optional column under a name that we do not know. If the column is missing and the
    /// input has such a field, the call is refused rather than run without it.
    pub is_lookalike: fn(&Field) -> bool,
    /// Whether a field of this type could be a lookalike by its values alone. If the column is missing, such fields are
    /// selected too, with names that start with [`CANDIDATE_PREFIX`], so that the function can inspect them.
    pub is_candidate: fn(&DataType) -> bool,
}

/// The types that a column may have.
pub struct Role {
    pub accepts: fn(&DataType) -> bool,
    /// The words that complete "must be …" in an error.
    pub expectation: &'static str,
}

impl Column {
    pub const fn required(name: &'static str, role: &'static Role) -> Self {
        Self { name, aliases: &[], role, required: true, is_lookalike: |_| false, is_candidate: |_| false }
    }

    pub const fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    /// Checks that the column may have `data_type`. An error refers to the column by `description`.
    pub fn check(&self, description: &str, data_type: &DataType) -> Result<()> {
        if !(self.role.accepts)(unpacked(data_type)) {
            fail!("{description} is {data_type}, but must be {}", self.role.expectation);
        }
        Ok(())
    }

    /// The error for a relation that lacks this column, but has the column `other` that could be it.
    pub fn lookalike_advice(&self, relation: &str, other: &str) -> String {
        let wanted = self.name;
        format!(
            "`{relation}` has no column {wanted}, but has {other}; if that is the {wanted}, write (SELECT *, {other} AS \
             {wanted} FROM …), and if there is none, leave it out with (SELECT * EXCLUDE ({other}) FROM …)"
        )
    }

    /// Finds the column in `schema`: by its exact name, or else in a looser spelling, or else by an alias.
    fn position(&self, relation: &str, schema: &Schema) -> Result<Option<usize>> {
        let wanted = self.name;
        let normalised = |name: &str| name.trim().replace([' ', '-'], "_").to_ascii_lowercase();
        let is_exact = |name: &str| name == wanted;
        let is_respelled = |name: &str| normalised(name) == wanted;
        let is_alias = |name: &str| self.aliases.contains(&normalised(name).as_str());
        let name_at = |index: usize| schema.field(index).name();
        for is_match in [&is_exact as &dyn Fn(&str) -> bool, &is_respelled, &is_alias] {
            let matches: Vec<_> = (0..schema.fields().len()).filter(|&index| is_match(name_at(index))).collect();
            match matches[..] {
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
            fail!("{}", self.lookalike_advice(relation, other));
        }
        Ok(None)
    }
}

impl Shape {
    /// Selects the shape's columns under their declared names, so that scans read no others and functions need not
    /// search.
    pub(super) fn select(&self, relation: &str, input: LogicalPlan) -> Result<LogicalPlan> {
        let schema = input.schema();
        let mut names = vec![None; schema.fields().len()];
        let mut kept_aliases = Vec::new();
        let mut missing = Vec::new();
        for column in self.columns {
            if let Some(index) = column.position(relation, schema.as_arrow())? {
                names[index] = Some(column.name);
                // If the function passes its input's columns through, an optional column that was found by an alias
                // is also kept under that alias, since the rest of the query knows it by that name.
                let input_name = schema.field(index).name();
                if self.others != Others::Ignored
                    && !column.required
                    && column.aliases.contains(&input_name.to_lowercase().as_str())
                {
                    kept_aliases
                        .push(Expr::Column(ColumnReference::from(schema.qualified_field(index))).alias(input_name));
                }
            } else {
                missing.push(column);
            }
        }
        let selected = schema.iter().zip(names).filter_map(|((qualifier, field), name)| {
            let column = Expr::Column(ColumnReference::from((qualifier, field)));
            match (name, field.data_type()) {
                (Some(name), DataType::Dictionary(_, values)) => Some(cast(column, (**values).clone()).alias(name)),
                (Some(name), _) => Some(column.alias(name)),
                (None, found) if missing.iter().any(|column| (column.is_candidate)(unpacked(found))) => {
                    Some(column.alias(format!("{CANDIDATE_PREFIX}{}", field.name())))
                }
                (None, _) => (self.others != Others::Ignored).then(|| column.alias(field.name())),
            }
        });
        let selected: Vec<_> = selected.chain(kept_aliases).collect();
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
