//! The joins of a `FROM` clause, with the merged keys of `USING` and `NATURAL` (apache/datafusion#22881).

use datafusion::common::{JoinType, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{Join, JoinConstraint, JoinOperator, TableWithJoins};

use super::binder::Binder;
use super::scope::{Entry, Reach, Scope};
use super::tables::{has_lateral, is_lateral};
use crate::dialect::plans::{has_column, join};
use crate::dialect::references::{free_columns, subquery};
use crate::dialect::types::{compare, settle};

impl Binder<'_> {
    pub(super) fn from(&mut self, items: &[TableWithJoins]) -> Result<Scope> {
        let Some((first, others)) = items.split_first() else { return Ok(Scope::empty()) };
        let mut left = self.joined(first)?;
        for item in others {
            let right = self.beside(&left, has_lateral(item), |binder| binder.joined(item))?;
            left = self.join(left, right, JoinType::Inner, &JoinConstraint::None)?;
        }
        Ok(left)
    }

    pub(super) fn joined(&mut self, tables: &TableWithJoins) -> Result<Scope> {
        let first = self.factor(&tables.relation)?;
        tables.joins.iter().try_fold(first, |left, join| self.join_to(left, join))
    }

    pub(super) fn join_to(&mut self, left: Scope, join: &Join) -> Result<Scope> {
        use JoinOperator as Written;
        let (join_type, constraint) = match &join.join_operator {
            Written::Join(on) | Written::Inner(on) | Written::CrossJoin(on) => (JoinType::Inner, on),
            Written::Left(on) | Written::LeftOuter(on) => (JoinType::Left, on),
            Written::Right(on) | Written::RightOuter(on) => (JoinType::Right, on),
            Written::FullOuter(on) => (JoinType::Full, on),
            Written::Semi(on) | Written::LeftSemi(on) => (JoinType::LeftSemi, on),
            Written::Anti(on) | Written::LeftAnti(on) => (JoinType::LeftAnti, on),
            Written::RightSemi(on) => (JoinType::RightSemi, on),
            Written::RightAnti(on) => (JoinType::RightAnti, on),
            Written::AsOf { .. } => return plan_err!("{ASOF_ADVICE}"),
            _ => {
                return plan_err!(
                    "{} is not supported; write JOIN LATERAL or LEFT JOIN LATERAL",
                    join.to_string().trim()
                );
            }
        };
        let right = self.beside(&left, is_lateral(&join.relation), |binder| binder.factor(&join.relation))?;
        self.join(left, right, join_type, constraint)
    }

    /// Binds the right side of a join, and marks it if it is lateral and does use the left side.
    fn beside(
        &mut self,
        left: &Scope,
        is_lateral: bool,
        bind: impl FnOnce(&mut Self) -> Result<Scope>,
    ) -> Result<Scope> {
        if !is_lateral {
            return bind(self);
        }
        let mut right = self.inside(left, bind)?;
        if !left.adopted_aggregates.borrow().is_empty() {
            return plan_err!("a LATERAL query cannot aggregate the columns to its left; use GROUP BY outside it");
        }
        if free_columns(&right.plan).iter().any(|column| has_column(left.schema(), column)) {
            right.plan = LogicalPlan::Subquery(subquery(right.plan));
        }
        Ok(right)
    }

    fn join(&mut self, left: Scope, right: Scope, join_type: JoinType, constraint: &JoinConstraint) -> Result<Scope> {
        let pairs = join(left.plan.clone(), right.plan.clone(), JoinType::Inner, None)?;
        let mut both = Scope::new(pairs, [left.entries.clone(), right.entries.clone()].concat());
        let conditions = match constraint {
            JoinConstraint::None => Vec::new(),
            JoinConstraint::On(condition) => vec![self.condition(condition, &both, "ON")?],
            JoinConstraint::Using(keys) => {
                let last_parts = keys.iter().filter_map(|key| key.0.last()?.as_ident());
                let names: Vec<_> = last_parts.map(|key| self.name_of(key)).collect();
                merge_keys(&names, &left, &right, join_type, &mut both)?
            }
            JoinConstraint::Natural => {
                let is_common =
                    |entry: &&Entry| entry.is_in(None) && !matches!(right.find(None, &entry.name, true), Ok(None));
                let names: Vec<_> = left.entries.iter().filter(is_common).map(|entry| entry.name.clone()).collect();
                merge_keys(&names, &left, &right, join_type, &mut both)?
            }
        };
        let entries = match join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => left.entries,
            JoinType::RightSemi | JoinType::RightAnti => right.entries,
            _ => both.entries,
        };
        Ok(Scope::new(join(left.plan, right.plan, join_type, conditions)?, entries))
    }
}

pub const ASOF_ADVICE: &str = "ASOF JOIN is not supported; write LEFT JOIN LATERAL \
    (SELECT * FROM b WHERE b.patient_id = a.patient_id AND b.time <= a.time ORDER BY b.time DESC LIMIT 1) ON true";

/// Gives the conditions of a `USING` join. In `both`, each merged key takes the place of the left side's column.
fn merge_keys(
    names: &[String],
    left: &Scope,
    right: &Scope,
    join_type: JoinType,
    both: &mut Scope,
) -> Result<Vec<Expr>> {
    let mut conditions = Vec::new();
    let mut merged = Vec::new();
    for name in names {
        let places = [left.require(name)?, left.entries.len() + right.require(name)?];
        if merged.iter().any(|(place, _)| *place == places[0]) {
            return plan_err!("USING names {name} twice");
        }
        let [left_key, right_key] = places.map(|place| both.entries[place].value.clone());
        conditions.push(compare(left_key.clone(), Operator::Eq, right_key.clone(), both.schema())?);
        let value = match join_type {
            JoinType::Right => right_key,
            JoinType::Full => settle(coalesce(vec![left_key, right_key]), both.schema())?,
            _ => left_key,
        };
        merged.push((places[0], Entry { value, reach: Reach::Bare, ..both.entries[places[0]].clone() }));
        for place in places {
            let side = &mut both.entries[place];
            // The merged key of an earlier join has only a bare name, so it does not stay behind under a qualified one.
            side.table.take_if(|_| side.reach == Reach::Bare);
            side.reach = Reach::Qualified;
        }
    }
    merged.sort_by_key(|(place, _)| std::cmp::Reverse(*place));
    merged.into_iter().for_each(|(place, key)| both.entries.insert(place, key));
    Ok(conditions)
}
