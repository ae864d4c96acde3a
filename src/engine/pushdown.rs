//! Which filters and projections may pass into a table function.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Projection, col};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::call::Call;
use super::declaration::{Basis, PATIENT_ID};
use super::shape::Others;
use crate::dialect::{filter, stacked_filters};

pub type Rule = Arc<dyn OptimizerRule + Send + Sync>;

/// Returns DataFusion's optimiser rules, with its filter pushdown guarded and our projection pushdown added.
pub fn adapt(rules: &[Rule]) -> Vec<Rule> {
    let guard = |rule: &Rule| match rule.name() {
        "push_down_filter" => Arc::new(GuardFilters(Arc::clone(rule))),
        _ => Arc::clone(rule),
    };
    rules.iter().map(guard).chain([Arc::new(NarrowCalls) as Rule]).collect()
}

/// Wraps DataFusion's filter pushdown, so that a filter passes into a call only if the function's [`Basis`] allows it.
///
/// DataFusion's rule pushes a filter that names no column, such as `random() < 0.5`, through any node. It would
/// sample the input of a function where the user asked for a sample of its output.
#[derive(Debug)]
struct GuardFilters(Rule);

impl OptimizerRule for GuardFilters {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let (predicates, beneath) = stacked_filters(&plan);
        let Some(call) = Call::of(beneath) else { return self.0.rewrite(plan, config) };
        let (pushed, kept): (Vec<_>, Vec<_>) =
            predicates.into_iter().partition(|predicate| match call.function.basis {
                Basis::Patient => chooses_patients(predicate),
                Basis::PatientAndModel => chooses_patients(predicate) && names_patients(predicate),
                Basis::PatientAndPopulation | Basis::Everyone => false,
            });
        if pushed.is_empty() {
            return Ok(Transformed::no(plan));
        }
        let id_type = call.schema.field_with_unqualified_name(PATIENT_ID)?.data_type();
        let mut inputs = call.inputs.clone();
        for (position, (input, (name, _))) in inputs.iter_mut().zip(&call.arguments.relations).enumerate() {
            if position == 0 || Some(*name) == call.function.patient_list() {
                // The ids of two inputs can differ in type.
                let id = col(PATIENT_ID).cast_to(id_type, input.schema())?;
                let predicates = pushed.iter().map(|predicate| with_columns_replaced(predicate, &id));
                *input = filter(input.clone(), predicates.collect::<Result<Vec<_>>>()?)?;
            }
        }
        Ok(Transformed::yes(filter(call.rebuilt(inputs, None)?.into_plan(), kept)?))
    }
}

fn with_columns_replaced(predicate: &Expr, replacement: &Expr) -> Result<Expr> {
    let replace = |expr| match expr {
        Expr::Column(_) => Ok(Transformed::yes(replacement.clone())),
        other => Ok(Transformed::no(other)),
    };
    predicate.clone().transform_up(replace).data()
}

/// Whether `predicate` depends on `patient_id` and nothing else, so that it keeps or drops whole patients.
fn chooses_patients(predicate: &Expr) -> bool {
    let columns = predicate.column_refs();
    let uses_another_query = |expr: &Expr| {
        use Expr::{Exists, InSubquery, OuterReferenceColumn, ScalarSubquery};
        Ok(matches!(expr, Exists(_) | InSubquery(_) | OuterReferenceColumn(..) | ScalarSubquery(_)))
    };
    !columns.is_empty()
        && columns.iter().all(|column| column.name == PATIENT_ID)
        && !predicate.is_volatile()
        && matches!(predicate.exists(uses_another_query), Ok(false))
}

/// Whether `predicate` spells out its ids, with `=`, `IN` and `OR`.
fn names_patients(predicate: &Expr) -> bool {
    match predicate {
        Expr::InList(list) => !list.negated && matches!(*list.expr, Expr::Column(_)),
        Expr::BinaryExpr(binary) if binary.op == Operator::Or => {
            names_patients(&binary.left) && names_patients(&binary.right)
        }
        Expr::BinaryExpr(binary) => {
            binary.op == Operator::Eq && matches!((&*binary.left, &*binary.right), (Expr::Column(_), Expr::Literal(..)))
        }
        _ => false,
    }
}

/// Tells a function which of its columns are used, so that it neither builds nor carries the others.
#[derive(Debug)]
struct NarrowCalls;

impl OptimizerRule for NarrowCalls {
    fn name(&self) -> &str {
        "narrow_phenosql_calls"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Projection(projection) = &plan else { return Ok(Transformed::no(plan)) };
        let Some(call) = Call::of(&projection.input) else { return Ok(Transformed::no(plan)) };
        let referenced: Vec<_> =
            projection.expr.iter().flat_map(Expr::column_refs).map(|column| &column.name).collect();
        let names = call.schema.fields().iter().map(|field| field.name());
        let used_columns: Vec<_> = names.filter(|name| referenced.contains(name)).cloned().collect();
        // A correlated subquery can use a column that `column_refs` does not list.
        if used_columns.len() == call.schema.fields().len()
            || projection.expr.iter().any(Expr::contains_scalar_subquery)
        {
            return Ok(Transformed::no(plan));
        }
        let inputs = call.inputs.iter().zip(call.shapes()).map(|(input, shape)| {
            let mut columns = input.schema().columns();
            let is_declared = |name: &str| shape.columns.iter().any(|declared| declared.name == name);
            columns.retain(|column| used_columns.contains(&column.name) || is_declared(&column.name));
            if shape.others != Others::Carried || columns.len() == input.schema().fields().len() {
                return Ok(input.clone());
            }
            let columns = columns.into_iter().map(Expr::Column).collect();
            Projection::try_new(columns, Arc::new(input.clone())).map(LogicalPlan::Projection)
        });
        let narrowed = Arc::new(call.rebuilt(inputs.collect::<Result<_>>()?, Some(used_columns))?.into_plan());
        let projection = Projection::try_new_with_schema(projection.expr.clone(), narrowed, Arc::clone(plan.schema()));
        Ok(Transformed::yes(LogicalPlan::Projection(projection?)))
    }
}
