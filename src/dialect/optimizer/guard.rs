//! Wraps one of DataFusion's rules in a guard, which decides where the rule may be applied.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

pub type Rule = Arc<dyn OptimizerRule + Send + Sync>;
pub type PhysicalPlan = Arc<dyn ExecutionPlan>;
pub type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// Decides whether and how one of DataFusion's rules is applied to a plan.
pub type Guard = fn(&Rule, LogicalPlan, &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>>;

pub type PhysicalGuard = fn(&PhysicalRule, PhysicalPlan, &ConfigOptions) -> Result<PhysicalPlan>;

#[derive(Debug)]
pub struct Guarded {
    pub rule: Rule,
    pub guard: Guard,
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
pub struct GuardedPhysical {
    pub rule: PhysicalRule,
    pub guard: PhysicalGuard,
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
