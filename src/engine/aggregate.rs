//! How an aggregate function is declared. Our aggregates need all of a group's rows at once, as a ranking does, so a
//! declaration gives one function of those rows. `group_rows` collects them.

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;

use super::arguments::Arguments;
use super::declaration::Parameter;
use super::failure::{Result, fail};
use super::shape::{Column, unpacked};

/// The declaration of an aggregate function.
pub struct Aggregate {
    pub name: &'static str,
    /// The first arguments. A row with a null in any of them is skipped.
    pub columns: &'static [Column],
    /// The arguments after them, which must be constants.
    pub constants: &'static [Parameter],
    pub returns: fn() -> DataType,
    /// Computes one value for each group.
    pub finish: fn(&Arguments, &Groups) -> Result<ArrayRef>,
}

impl Aggregate {
    /// Checks the constants. `literals` has an entry for each argument of the call, which is `None` unless it is
    /// constant.
    pub(super) fn bind(&self, literals: &[Option<&ScalarValue>]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for (position, parameter) in (self.columns.len()..).zip(self.constants) {
            if literals.get(position) == Some(&None) {
                fail!("`{}` must be a constant: {}", parameter.name, parameter.kind);
            }
            parameter.bind(literals.get(position).copied().flatten(), &mut arguments)?;
        }
        Ok(arguments)
    }

    /// Finds any fault in the constants before the query runs, by calling `finish` with no groups.
    pub(super) fn validate_constants(&self, exprs: &[Expr], context: &SimplifyContext) -> Result<()> {
        // An argument may still be waiting for constant folding, or for a prepared statement's value.
        if exprs[self.columns.len()..].iter().any(|expr| expr.as_literal().is_none() && !expr.any_column_refs()) {
            return Ok(());
        }
        let arguments = self.bind(&exprs.iter().map(Expr::as_literal).collect::<Vec<_>>())?;
        let empty = |expr| Ok(new_empty_array(unpacked(&context.get_data_type(expr)?)));
        let columns = exprs[..self.columns.len()].iter().map(empty).collect::<Result<_>>()?;
        (self.finish)(&arguments, &Groups { bounds: vec![0], columns }).map(drop)
    }
}

/// The rows of an aggregate's columns, sorted by group. Group `i` is rows `bounds[i]..bounds[i + 1]`.
pub struct Groups {
    pub bounds: Vec<usize>,
    pub columns: Vec<ArrayRef>,
}

impl Groups {
    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.bounds.windows(2).map(|ends| ends[0]..ends[1])
    }
}
