//! Plans as bytes, with their calls of phenosql's table functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{TableReference, internal_err, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, lit};
use datafusion_proto::bytes::Serializeable;
use datafusion_proto::logical_plan::LogicalExtensionCodec;
use phenosql::portable::{self, Recipe};

/// A recipe's fields, in order.
type Written = (String, Vec<(String, Vec<u8>)>, Vec<String>, Option<Vec<String>>);

#[derive(Debug)]
pub struct Calls;

impl LogicalExtensionCodec for Calls {
    fn try_encode(&self, node: &Extension, bytes: &mut Vec<u8>) -> Result<()> {
        let Some(Recipe { function, constants, relations, wanted }) = Recipe::of(&LogicalPlan::Extension(node.clone()))
        else {
            return not_impl_err!("{} cannot be sent to a cluster", node.node.name());
        };
        let constants = constants.into_iter().map(|(name, value)| Ok((name, lit(value).to_bytes()?.into())));
        let written: Written = (function.name.into(), constants.collect::<Result<_>>()?, relations, wanted);
        serde_json::to_writer(bytes, &written).map_err(garbled)
    }

    fn try_decode(&self, bytes: &[u8], inputs: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        let (name, constants, relations, wanted): Written = serde_json::from_slice(bytes).map_err(garbled)?;
        let constants = constants.into_iter().map(|(name, bytes)| match Expr::from_bytes(&bytes)? {
            Expr::Literal(value, _) => Ok((name, value)),
            other => internal_err!("{other} is not a constant"),
        });
        let recipe = Recipe {
            function: portable::function(&name)?,
            constants: constants.collect::<Result<_>>()?,
            relations,
            wanted,
        };
        match recipe.applied_to(inputs.to_vec())? {
            LogicalPlan::Extension(node) => Ok(node),
            _ => internal_err!("a call is an extension"),
        }
    }

    fn try_encode_table_provider(
        &self,
        name: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        not_impl_err!("table {name} cannot be sent to a cluster")
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        name: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        not_impl_err!("table {name} cannot be sent to a cluster")
    }
}

/// For encoding alone. A column's table travels as text, so `e.parquet` arrives as a schema and a table. Whatever
/// defines that name must then arrive the same way.
pub fn sendable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let respell = |name: &mut TableReference| *name = TableReference::parse_str_normalized(&name.to_string(), true);
    let in_aliases = |expr: Expr| {
        expr.transform_up(|mut expr| {
            if let Expr::Alias(alias) = &mut expr {
                alias.relation.iter_mut().for_each(respell);
            }
            Ok(Transformed::yes(expr))
        })
    };
    plan.transform_up_with_subqueries(|mut node| {
        match &mut node {
            LogicalPlan::TableScan(scan) => respell(&mut scan.table_name),
            LogicalPlan::SubqueryAlias(own) => respell(&mut own.alias),
            LogicalPlan::Extension(_) => {}
            _ => node = node.map_expressions(in_aliases)?.data,
        }
        Ok(Transformed::yes(node))
    })
    .data()
}

pub fn garbled(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(format!("the client and the cluster are different builds: {error}").into())
}
