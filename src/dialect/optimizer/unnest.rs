//! DataFusion 55 takes a key to be still unique after `unnest` has repeated it, and then drops rows from joins,
//! `DISTINCT` and `GROUP BY`. It derives keys anew whenever it rebuilds a node, so a node of ours hides them.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchemaRef, FunctionalDependencies};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

pub fn hide_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut stale = false;
    let hidden = plan.transform_up_with_subqueries(|node| match node {
        LogicalPlan::Unnest(mut unnest) if !unnest.input.schema().functional_dependencies().is_empty() => {
            stale = true;
            let keyless = Keyless::new(Arc::unwrap_or_clone(unnest.input))?;
            unnest.input = Arc::new(LogicalPlan::Extension(Extension { node: Arc::new(keyless) }));
            LogicalPlan::Unnest(unnest).recompute_schema().map(Transformed::yes)
        }
        node if stale => node.recompute_schema().map(Transformed::yes),
        node => Ok(Transformed::no(node)),
    });
    Ok(hidden?.data)
}

/// A node that passes on its input's rows but hides their primary keys. It is removed before physical planning.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Keyless {
    input: LogicalPlan,
    schema: DFSchemaRef,
}

impl Keyless {
    /// Gives the input of `node` if it is a [`Keyless`], and otherwise `node` itself.
    pub fn removed(node: LogicalPlan) -> LogicalPlan {
        match &node {
            LogicalPlan::Extension(extension) if let Some(keyless) = extension.node.as_any().downcast_ref::<Self>() => {
                keyless.input.clone()
            }
            _ => node,
        }
    }

    fn new(input: LogicalPlan) -> Result<Self> {
        let schema = input.schema().as_ref().clone().with_functional_dependencies(FunctionalDependencies::empty())?;
        Ok(Self { input, schema: Arc::new(schema) })
    }
}

impl PartialOrd for Keyless {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.input.partial_cmp(&other.input)
    }
}

impl UserDefinedLogicalNodeCore for Keyless {
    fn name(&self) -> &str {
        "Keyless"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        HashSet::new()
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Keyless")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Self::new(inputs.swap_remove(0))
    }
}
