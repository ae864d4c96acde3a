//! `signature_fit` and `signature_embed` without labels. No process holds more graphs than a part has.

use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, col, lit};
use phenosql::portable::{self, Recipe};

use crate::client::Client;
use crate::store::Stored;

/// The first fit takes as many parts as it needs to have about this many patients.
const FEWEST_PILOT_PATIENTS: f64 = 500.0;

impl Client {
    /// The tasks that give the call's rows, if it is such a fit.
    pub fn fit_in_parts(&self, call: &Recipe, node: &LogicalPlan) -> Result<Option<Vec<LogicalPlan>>> {
        let is_supervised = call.relations.iter().any(|name| name == "labels" || name == "links");
        if is_supervised || !["signature_fit", "signature_embed"].contains(&call.function.name) {
            return Ok(None);
        }
        let graphs = self.divide(node.inputs()[0])?;
        let model = self.fit(call, node, &graphs)?.plan(None)?;
        if call.function.name == "signature_fit" {
            return Ok(Some(vec![LogicalPlanBuilder::new(model).project(node.schema().columns())?.build()?]));
        }
        let transform = Recipe {
            function: portable::function("signature_transform")?,
            constants: vec![("min_coverage".into(), 0.0.into())],
            relations: vec!["graph".into(), "model".into()],
            wanted: call.wanted.clone(),
        };
        graphs
            .into_iter()
            .map(|graph| transform.applied_to(vec![graph, model.clone()]))
            .collect::<Result<_>>()
            .map(Some)
    }

    fn fit(&self, call: &Recipe, node: &LogicalPlan, graphs: &[LogicalPlan]) -> Result<Stored> {
        let step = |name: &str, inputs: &[(&str, &LogicalPlan)]| {
            let (relations, inputs) = inputs.iter().map(|&(name, plan)| (name.to_owned(), plan.clone())).unzip();
            Recipe { function: portable::function(name)?, relations, wanted: None, ..call.clone() }.applied_to(inputs)
        };
        let census = self.perform(
            graphs.iter().map(|graph| step("signature_fit census", &[("graph", graph)])).collect::<Result<_>>()?,
        )?;
        let patients = self.summary(&census, "total", sum(array_element(col("numbers"), lit(2i64))))?;
        let mut some =
            graphs.iter().take((graphs.len() as f64 * FEWEST_PILOT_PATIENTS / patients).ceil() as usize).cloned();
        let first = LogicalPlanBuilder::new(some.next().unwrap_or_else(|| graphs[0].clone()));
        let mut inputs = vec![some.try_fold(first, LogicalPlanBuilder::union)?.build()?];
        inputs.extend(node.inputs().get(1).map(|hierarchy| self.for_one_task(hierarchy)).transpose()?);
        let pilot = Recipe { function: portable::function("signature_fit")?, wanted: None, ..call.clone() };
        let (pilot, _) = self.perform_quietly(vec![pilot.applied_to(inputs)?])?;

        let mut model = self.store_here(step(
            "signature_fit start",
            &[("sums", &census.plan(None)?), ("model", &pilot.plan(None)?)],
        )?)?;
        log::info!("census: {} bytes", census.bytes()?);
        census.remove()?;
        while self.summary(&model, "unfinished", count_all())? > 0.0 {
            let current = model.plan(None)?;
            let passes =
                graphs.iter().map(|graph| step("signature_fit pass", &[("graph", graph), ("model", &current)]));
            let sums = self.perform(passes.collect::<Result<_>>()?)?;
            log::info!("pass: {} bytes to each part, {} bytes from all", model.bytes()?, sums.bytes()?);
            let next =
                self.store_here(step("signature_fit step", &[("sums", &sums.plan(None)?), ("model", &current)])?)?;
            sums.remove()?;
            std::mem::replace(&mut model, next).remove()?;
        }
        Ok(model)
    }

    /// An aggregate over one part of a model's rows.
    fn summary(&self, table: &Stored, part: &str, aggregate: Expr) -> Result<f64> {
        let rows = LogicalPlanBuilder::new(table.plan(None)?).filter(col("part").eq(lit(part)))?;
        Ok(self.wait(self.value(rows.aggregate([] as [Expr; 0], [aggregate])?.build()?))?.parse().unwrap_or(0.0))
    }
}
