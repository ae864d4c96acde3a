//! `chrono_trends` and `chrono_transitions` show what a model has learned about each group.
//!
//! The first gives each code's chance at a visit and the mean gap between its appearances. The second gives the chance
//! that one code is followed by another at the next visit.

use arrow::datatypes::DataType;

use super::model::ChronoModel;
use crate::engine::{Basis, Function, Job, Result};
use crate::relations::columns::{field, integers, number_field, numbers, optional_numbers, text_field};
use crate::relations::model::MODEL;

/// A transition is not listed for a group in which its expected count is below this. Membership is a probability, so
/// every group has a trace of the other groups' transitions.
const MIN_EXPECTED_COUNT: f64 = 0.01;

pub static TRENDS: Function = Function {
    name: "chrono_trends",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        let [share, probability, mean_gap] = ["share", "probability", "mean_gap"].map(number_field);
        Ok(vec![
            field("cluster_id", DataType::Int64),
            share,
            text_field("code"),
            probability,
            mean_gap,
            number_field("visit_gap"),
        ])
    },
    run: trends,
};

pub static TRANSITIONS: Function = Function {
    name: "chrono_transitions",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        Ok(vec![
            field("cluster_id", DataType::Int64),
            text_field("source"),
            text_field("target"),
            number_field("probability"),
        ])
    },
    run: transitions,
};

fn trends(job: &Job) -> Result<()> {
    let model = ChronoModel::read(job.input("model"))?;
    let groups = model.groups();
    let fitted = &model.fitted;
    (0..groups.k()).try_for_each(|group| {
        job.emit(model.codes.len(), |name, codes| match name {
            "cluster_id" => Ok(integers(codes.map(|_| group + 1))),
            "share" => Ok(numbers(codes.map(|_| groups.shares[group]))),
            "visit_gap" => Ok(optional_numbers(codes.map(|_| groups.visit_gap(group)))),
            "code" => model.codes.column(codes.map(|code| code as u32)),
            "probability" => Ok(numbers(codes.map(|code| groups.chances(code)[group]))),
            _ => Ok(optional_numbers(codes.map(|code| fitted.recurrence.mean_gap(code, group, fitted.priors)))),
        })
    })
}

fn transitions(job: &Job) -> Result<()> {
    let ChronoModel { codes, fitted, .. } = ChronoModel::read(job.input("model"))?;
    for group in 0..fitted.counts.k() {
        let mut pairs = Vec::new();
        for source in 0..codes.len() {
            for (target, followed) in
                fitted.transitions.after(source).filter(|(_, followed)| followed[group] >= MIN_EXPECTED_COUNT)
            {
                let chance = fitted.transitions.chance(source, group, followed[group], fitted.priors);
                pairs.extend(chance.map(|chance| (source as u32, target, chance)));
            }
        }
        job.emit(pairs.len(), |name, rows| match name {
            "cluster_id" => Ok(integers(rows.map(|_| group + 1))),
            "source" => codes.column(pairs[rows].iter().map(|&(source, _, _)| source)),
            "target" => codes.column(pairs[rows].iter().map(|&(_, target, _)| target)),
            _ => Ok(numbers(pairs[rows].iter().map(|&(_, _, chance)| chance))),
        })?;
    }
    Ok(())
}
