//! Recognises our table functions and quoted paths in a `FROM` clause, and plans them.

use datafusion::error::Result;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, TableFactor};

use super::arguments::Arguments;
use super::binder;
use super::declaration::Function;
use super::failure::Failure;
use super::lookup::{self, Opener};
use crate::dialect::alias_named;

#[derive(Debug)]
pub struct FromClausePlanner {
    pub functions: &'static [&'static Function],
    pub default_opener: Opener,
}

impl RelationPlanner for FromClausePlanner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (plan, alias) = match &mut relation {
            TableFactor::Table { name, args: Some(arguments), alias, with_ordinality, sample, .. }
                if let Some(function) = self.function(name) =>
            {
                let call = if *with_ordinality || sample.is_some() {
                    Err(Failure::Invalid("WITH ORDINALITY and TABLESAMPLE are not supported".into()))
                } else {
                    binder::bind(function, std::mem::take(&mut arguments.args), self.default_opener, context)
                };
                let plan = call.map_err(|failure| failure.in_planning(function.name))?.into_plan();
                // Without a table name, its columns could not be joined to a table's columns of the same name.
                (plan, alias.take().or(Some(alias_named(Ident::new(function.name)))))
            }
            TableFactor::Table { name, args: None, alias, sample: None, .. }
                if let Some(path) = only_part(name).filter(|part| part.quote_style == Some('\'')) =>
            {
                let scan = lookup::scan_files(self.default_opener, &path.value, &Arguments::default(), context);
                (scan.map_err(|failure| failure.in_planning("FROM"))?, alias.take())
            }
            TableFactor::Function { name, .. } if let Some(function) = self.function(name) => {
                let advice = "it takes whole relations, so call it without LATERAL, and join to its rows";
                return Err(Failure::Invalid(advice.into()).in_planning(function.name));
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

impl FromClausePlanner {
    fn function(&self, name: &ObjectName) -> Option<&'static Function> {
        let name = only_part(name)?;
        self.functions.iter().copied().find(|function| function.name.eq_ignore_ascii_case(&name.value))
    }
}

/// The identifier of a name that has no qualifier.
fn only_part(name: &ObjectName) -> Option<&Ident> {
    if let [part] = name.0.as_slice() { part.as_ident() } else { None }
}
