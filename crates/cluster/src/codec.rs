//! Serialises the calls of phenosql's table functions, so that a plan that has them can be sent to an executor.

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

/// The fields of a [`Recipe`] as they are sent in JSON: the function's name, the constants as protobuf literals, the
/// names of the relations, and the wanted columns.
type EncodedRecipe = (String, Vec<(String, Vec<u8>)>, Vec<String>, Option<Vec<String>>);

#[derive(Debug)]
pub struct CallCodec;

impl LogicalExtensionCodec for CallCodec {
    fn try_encode(&self, node: &Extension, bytes: &mut Vec<u8>) -> Result<()> {
        let Some(Recipe { function, constants, relations, wanted }) = Recipe::of(&LogicalPlan::Extension(node.clone()))
        else {
            return not_impl_err!("{} cannot be sent to a cluster", node.node.name());
        };
        let constants = constants.into_iter().map(|(name, value)| Ok((name, lit(value).to_bytes()?.into())));
        let encoded: EncodedRecipe = (function.name.into(), constants.collect::<Result<_>>()?, relations, wanted);
        serde_json::to_writer(bytes, &encoded).map_err(version_mismatch)
    }

    fn try_decode(&self, bytes: &[u8], inputs: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        let (name, constants, relations, wanted): EncodedRecipe =
            serde_json::from_slice(bytes).map_err(version_mismatch)?;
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

/// Prepares `plan` to be encoded, after which it is no use locally. A column's qualifier is sent as text, so the table
/// `e.parquet` arrives as the schema `e` and the table `parquet`. This splits the names of scans and aliases to match.
pub fn normalize_qualifiers(plan: LogicalPlan) -> Result<LogicalPlan> {
    let reparse = |name: &mut TableReference| *name = TableReference::parse_str_normalized(&name.to_string(), true);
    let reparse_aliases = |expr: Expr| {
        expr.transform_up(|mut expr| {
            if let Expr::Alias(alias) = &mut expr {
                alias.relation.iter_mut().for_each(reparse);
            }
            Ok(Transformed::yes(expr))
        })
    };
    plan.transform_up_with_subqueries(|mut node| {
        match &mut node {
            LogicalPlan::TableScan(scan) => reparse(&mut scan.table_name),
            LogicalPlan::SubqueryAlias(subquery) => reparse(&mut subquery.alias),
            LogicalPlan::Extension(_) => {}
            _ => node = node.map_expressions(reparse_aliases)?.data,
        }
        Ok(Transformed::yes(node))
    })
    .data()
}

/// Reports a message that could not be encoded or decoded.
pub fn version_mismatch(error: serde_json::Error) -> DataFusionError {
    DataFusionError::External(format!("the client and the cluster are different builds: {error}").into())
}
