//! Plans what follows `FROM`: our functions and quoted paths. DataFusion plans the rest, and we mend its keys.

use datafusion::error::Result;
use datafusion::logical_expr::planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, TableAlias, TableFactor};

use super::faults::unnest;
use super::{Arguments, Failure, Function, binder, lookup};

/// Marks a relation that we have handed back to DataFusion, which offers it to us again. SQL cannot spell it.
const HANDED_BACK: Option<char> = Some('\0');

#[derive(Debug)]
pub struct Planner(pub &'static [&'static Function]);

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (plan, alias) = match &mut relation {
            TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. }
                if alias.as_ref().is_some_and(|alias| alias.name.quote_style == HANDED_BACK) =>
            {
                *alias = None;
                return Ok(RelationPlanning::Original(Box::new(relation)));
            }
            TableFactor::Table { name, args: Some(given), alias, with_ordinality, sample, .. }
                if let Some(function) = self.function(name) =>
            {
                let call = if *with_ordinality || sample.is_some() {
                    Err(Failure::Invalid("WITH ORDINALITY and TABLESAMPLE are not supported".into()))
                } else {
                    binder::bind(function, std::mem::take(&mut given.args), context)
                };
                let plan = call.map_err(|failure| failure.in_planning(function.name))?.into_plan();
                // Without a table name, its columns could not be joined to a table's columns of the same name.
                (plan, alias.take().or(Some(alias_named(Ident::new(function.name)))))
            }
            TableFactor::Table { name, args: None, alias, .. }
                if let Some(path) = only_part(name).filter(|part| part.quote_style == Some('\'')) =>
            {
                let scan = lookup::files(lookup::ANY_FILES, &path.value, &Arguments::default(), context);
                (scan.map_err(|failure| failure.in_planning("FROM"))?, alias.take())
            }
            TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. } => {
                let alias = alias.replace(alias_named(Ident { quote_style: HANDED_BACK, ..Ident::new("") }));
                // The enclosing query's GROUP BY is planned from these keys, before any analyzer rule runs.
                (unnest::hide_keys(context.plan(relation)?)?, alias)
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

impl Planner {
    fn function(&self, name: &ObjectName) -> Option<&'static Function> {
        let name = only_part(name)?;
        self.0.iter().copied().find(|function| function.name.eq_ignore_ascii_case(&name.value))
    }
}

fn only_part(name: &ObjectName) -> Option<&Ident> {
    if let [part] = name.0.as_slice() { part.as_ident() } else { None }
}

fn alias_named(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}
