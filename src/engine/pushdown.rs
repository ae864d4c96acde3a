//! Which filters and projections may pass into a table function.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, Projection, col};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::call::Call;
use super::{Basis, Others};
use crate::dialect::{filter, stacked_filters};

pub type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub fn adapt(rules: &[Rule]) -> Vec<Rule> {
    let guard = |rule: &Rule| match rule.name() {
        "push_down_filter" => Arc::new(GuardFilters(Arc::clone(rule))),
        _ => Arc::clone(rule),
    };
    rules.iter().map(guard).chain([Arc::new(NarrowCalls) as Rule]).collect()
}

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
        let (mut inputs, id_type) =
            (call.inputs.clone(), call.schema.field_with_unqualified_name("patient_id")?.data_type());
        for (at, (input, (name, _))) in inputs.iter_mut().zip(&call.arguments.relations).enumerate() {
            if at == 0 || Some(*name) == call.function.patient_list() {
                // The ids of two inputs can differ in type.
                let id = col("patient_id").cast_to(id_type, input.schema())?;
                let on_input = |own: &Expr| {
                    own.clone().transform_up(|expr| {
                        Ok(match expr {
                            Expr::Column(_) => Transformed::yes(id.clone()),
                            other => Transformed::no(other),
                        })
                    })
                };
                *input =
                    filter(input.clone(), pushed.iter().map(|own| on_input(own).data()).collect::<Result<Vec<_>>>()?)?;
            }
        }
        Ok(Transformed::yes(filter(call.rebuilt(inputs, None)?.into_plan(), kept)?))
    }
}

fn chooses_patients(predicate: &Expr) -> bool {
    let columns = predicate.column_refs();
    let reaches_out = |expr: &Expr| {
        use Expr::{Exists, InSubquery, OuterReferenceColumn, ScalarSubquery};
        Ok(matches!(expr, Exists(_) | InSubquery(_) | OuterReferenceColumn(..) | ScalarSubquery(_)))
    };
    !columns.is_empty()
        && columns.iter().all(|column| column.name == "patient_id")
        && !predicate.is_volatile()
        && matches!(predicate.exists(reaches_out), Ok(false))
}

fn names_patients(predicate: &Expr) -> bool {
    match predicate {
        Expr::InList(list) => !list.negated && matches!(*list.expr, Expr::Column(_)),
        Expr::BinaryExpr(own) if own.op == Operator::Or => names_patients(&own.left) && names_patients(&own.right),
        Expr::BinaryExpr(own) => {
            own.op == Operator::Eq && matches!((&*own.left, &*own.right), (Expr::Column(_), Expr::Literal(..)))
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
        let used: Vec<_> = projection.expr.iter().flat_map(Expr::column_refs).map(|column| &column.name).collect();
        let names = call.schema.fields().iter().map(|field| field.name());
        let wanted: Vec<_> = names.filter(|name| used.contains(name)).cloned().collect();
        // A correlated subquery can use a column that `column_refs` does not list.
        if wanted.len() == call.schema.fields().len() || projection.expr.iter().any(Expr::contains_scalar_subquery) {
            return Ok(Transformed::no(plan));
        }
        let inputs = call.inputs.iter().zip(call.shapes()).map(|(input, shape)| {
            let mut columns = input.schema().columns();
            columns
                .retain(|own| wanted.contains(&own.name) || shape.columns.iter().any(|named| named.name == own.name));
            if shape.others != Others::Carried || columns.len() == input.schema().fields().len() {
                return Ok(input.clone());
            }
            let columns = columns.into_iter().map(Expr::Column).collect();
            Projection::try_new(columns, Arc::new(input.clone())).map(LogicalPlan::Projection)
        });
        let narrowed = Arc::new(call.rebuilt(inputs.collect::<Result<_>>()?, Some(wanted))?.into_plan());
        let projection = Projection::try_new_with_schema(projection.expr.clone(), narrowed, Arc::clone(plan.schema()));
        Ok(Transformed::yes(LogicalPlan::Projection(projection?)))
    }
}
