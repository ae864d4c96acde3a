//! Refuses to order a column that is text only because many of its cells are not numbers, such as doses with `50-100` among
//! them. As text, 9 would come after 100.

use std::collections::HashMap;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, WindowFunctionDefinition};
use datafusion::optimizer::AnalyzerRule;

/// The key in a field's metadata of one of its cells that is not a number.
const ODD_CELL: &str = "phenosql.odd_cell";

pub fn marked(field: Field, odd_cell: &str) -> Field {
    field.with_metadata(HashMap::from([(ODD_CELL.to_owned(), odd_cell.to_owned())]))
}

#[derive(Debug)]
pub struct RefuseTextOrder;

impl AnalyzerRule for RefuseTextOrder {
    fn name(&self) -> &str {
        "refuse_text_order_of_numbers"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        plan.apply_with_subqueries(|node| {
            let inputs = node.inputs();
            if !inputs
                .iter()
                .flat_map(|input| input.schema().fields())
                .any(|field| field.metadata().contains_key(ODD_CELL))
            {
                return Ok(TreeNodeRecursion::Continue);
            }
            let schema = merge_schema(&inputs);
            if let LogicalPlan::Sort(sort) = node {
                check(sort.expr.iter().map(|key| &key.expr), &schema)?;
            }
            node.apply_expressions(|root| root.apply(|expr| check(ordered_operands(expr), &schema)))
        })?;
        Ok(plan)
    }
}

/// The operands whose order decides the value of `expr`.
fn ordered_operands(expr: &Expr) -> Vec<&Expr> {
    let is_extreme = |name: &str| ["min", "max", "least", "greatest"].contains(&name.trim_start_matches("__sliding_"));
    match expr {
        Expr::BinaryExpr(binary)
            if matches!(binary.op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq) =>
        {
            vec![&binary.left, &binary.right]
        }
        Expr::Between(between) => vec![&between.expr],
        Expr::ScalarFunction(call) if is_extreme(call.name()) => call.args.iter().collect(),
        Expr::AggregateFunction(call) => {
            let arguments = call.params.args.iter().filter(|_| is_extreme(call.func.name()));
            arguments.chain(call.params.order_by.iter().map(|key| &key.expr)).collect()
        }
        Expr::WindowFunction(call) => {
            let is_extreme =
                matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(function) if is_extreme(function.name()));
            call.params
                .args
                .iter()
                .filter(|_| is_extreme)
                .chain(call.params.order_by.iter().map(|key| &key.expr))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn check<'a>(operands: impl IntoIterator<Item = &'a Expr>, schema: &DFSchema) -> Result<TreeNodeRecursion> {
    for mut operand in operands {
        while let Expr::Cast(cast) = operand
            && cast.field.data_type().is_string()
        {
            operand = &cast.expr;
        }
        if let Expr::Column(column) = operand
            && let Ok((_, field)) = schema.qualified_field_from_column(column)
            && field.data_type().is_string()
            && let Some(cell) = field.metadata().get(ODD_CELL)
        {
            let name = field.name();
            return exec_err!(
                "{name} is mostly numbers, but has cells such as '{cell}', so it would be ordered as text; remove any \
                 symbols or units and write TRY_CAST({name} AS DOUBLE), or give read_csv types => '{name} text'"
            );
        }
    }
    Ok(TreeNodeRecursion::Continue)
}
