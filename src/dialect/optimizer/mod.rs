//! Keeps DataFusion 55's optimiser from the rewrites that it gets wrong.
//!
//! `tests/suite/dialect/upstream.rs` shows that DataFusion alone still needs each piece. Delete a piece when that test says so.

mod constants;
mod distinct_index;
pub mod extremes;
mod filters;
mod nan;
mod offset;
mod same_names;
mod sampled_join;
mod statistics;
mod unnest;

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use super::null_keys;
pub use distinct_index::IndexTheList;
pub use unnest::{Keyless, hide_keys};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type PhysicalPlan = Arc<dyn ExecutionPlan>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Decides whether and how one of DataFusion's rules is applied to a plan.
type Guard = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

type PhysicalGuard = fn(&PhysicalRule, PhysicalPlan, &ConfigOptions) -> Result<PhysicalPlan>;

pub fn logical_rules(rules: &[Rule]) -> Vec<Rule> {
    let guarded = |rule: &Rule| {
        let guard: Guard = match rule.name() {
            "eliminate_join" => sampled_join::unless_random,
            "extract_equijoin_predicate" => only_plain_keys,
            "push_down_filter" => filters::keep_above,
            _ => return Arc::clone(rule),
        };
        Arc::new(Guarded { rule: Arc::clone(rule), guard })
    };
    rules.iter().map(guarded).chain([Arc::new(offset::NumberRows) as Rule]).collect()
}

pub fn physical_rules(rules: &[PhysicalRule]) -> Vec<PhysicalRule> {
    let with_ours = |rule: &PhysicalRule| -> Vec<PhysicalRule> {
        let guarded = |guard| vec![Arc::new(GuardedPhysical { rule: Arc::clone(rule), guard }) as PhysicalRule];
        match rule.name() {
            "FilterPushdown" | "FilterPushdown(Post)" => guarded(same_names::where_names_differ),
            "EnsureRequirements" => {
                vec![Arc::new(constants::HideConstants), Arc::clone(rule)]
            }
            "aggregate_statistics" => guarded(statistics::unless_filtered),
            // It keeps only the first groups, even beneath a window that counts them all (apache/datafusion#25066).
            "LimitAggregation" => Vec::new(),
            _ => vec![Arc::clone(rule)],
        }
    };
    rules.iter().flat_map(with_ours).chain([Arc::new(nan::ReadFloats) as PhysicalRule]).collect()
}

fn only_plain_keys(rule: &Rule, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
    Ok(rule.rewrite(plan, config)?.update_data(|node| match node {
        LogicalPlan::Join(join) => LogicalPlan::Join(null_keys::unmarked(join)),
        other => other,
    }))
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    guard: Guard,
}

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        (self.guard)(&self.rule, plan, config)
    }
}

#[derive(Debug)]
struct GuardedPhysical {
    rule: PhysicalRule,
    guard: PhysicalGuard,
}

impl PhysicalOptimizerRule for GuardedPhysical {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }

    fn optimize(&self, plan: PhysicalPlan, config: &ConfigOptions) -> Result<PhysicalPlan> {
        (self.guard)(&self.rule, plan, config)
    }
}
