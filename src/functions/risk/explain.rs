//! `risk_explain` and `risk_weights`.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray, UInt32Array};
use arrow::compute::take;
use phenosql_kernels::pipeline::{Effects, Explainer, Explanation, Line, Reason, Reasons, Subject};
use phenosql_kernels::statistics::to_significant_digits;

use super::model::RiskModel;
use super::predict::{self, samples_schema};
use super::scoring::{SampleBatch, for_each_batch};
use crate::engine::{Basis, Function, Job, Kind, Parameter, Result, plural};
use crate::relations::columns::{number_field, numbers, optional_numbers, text_field, texts};
use crate::relations::model::MODEL;
use crate::relations::samples::key_fields;

const PARAMETERS: [Parameter; predict::PARAMETERS.len() + 1] =
    Parameter::join(&[&predict::PARAMETERS, &[Parameter::optional("top", Kind::Integer(1, i64::MAX)).named_only()]]);

pub static EXPLAIN: Function = Function {
    name: "risk_explain",
    parameters: &PARAMETERS,
    basis: Basis::PatientAndModel,
    plan: |arguments| {
        let mut fields = key_fields(samples_schema(arguments)?);
        fields.extend(["feature", "source", "target"].map(text_field));
        fields.extend([number_field("contribution"), number_field("value"), text_field("reason")]);
        Ok(fields)
    },
    run: explain,
};

pub static WEIGHTS: Function = Function {
    name: "risk_weights",
    parameters: &[MODEL],
    basis: Basis::Everyone,
    plan: |_| {
        Ok([&["feature", "source", "target"].map(text_field)[..], &["weight", "importance"].map(number_field)].concat())
    },
    run: list_weights,
};

/// One row of an explanation.
struct Row<'a> {
    sample: u32,
    feature: &'a str,
    contribution: f64,
    /// The baseline and the remainder have none.
    line: Option<(&'a Reason, Line)>,
}

fn explain(job: &Job) -> Result<()> {
    let (model, table) = RiskModel::read(job)?;
    let reasons = Reasons::new(&model.fitted, &model.names());
    let effects = Effects::load(&table, &reasons)?;
    drop(table);
    let explainer = Explainer::new(&reasons, model.fitted.weights.intercept, effects.as_ref());
    let top: Option<usize> = job.arguments.optional("top");
    let remainder_name = if top.is_some() { "(other)" } else { "(absent features)" };
    for_each_batch(job, &model, |SampleBatch { samples, cohort, .. }| {
        let mut rows = Vec::new();
        for (sample, terms) in (0..).zip(reasons.terms(&cohort, 0..cohort.sample_count())?) {
            let Explanation { baseline, lines, remainder } = explainer.explain(&terms, top.unwrap_or(usize::MAX));
            rows.push(Row { sample, feature: "(baseline)", contribution: baseline, line: None });
            for line in lines {
                let reason = &reasons.all[line.term.reason as usize];
                rows.push(Row {
                    sample,
                    feature: &reason.name,
                    contribution: line.term.log_odds,
                    line: Some((reason, line)),
                });
            }
            // A remainder this small is only rounding.
            if remainder.abs() > 1e-12 {
                rows.push(Row { sample, feature: remainder_name, contribution: remainder, line: None });
            }
        }
        let lines = || rows.iter().map(|row| row.line.as_ref());
        job.batch(rows.len(), |column| {
            Ok(match column {
                "feature" => texts(rows.iter().map(|row| row.feature)),
                "source" | "target" => {
                    code_column(&model, column, lines().map(|line| line.map(|(reason, _)| reason.subject)))
                }
                "contribution" => numbers(rows.iter().map(|row| row.contribution)),
                "value" => optional_numbers(lines().map(|line| line?.1.term.value.filter(|value| !value.is_nan()))),
                "reason" => {
                    texts(rows.iter().map(|row| {
                        row.line.as_ref().map_or(row.feature.into(), |(reason, line)| in_words(reason, line))
                    }))
                }
                key => take(&samples[key], &UInt32Array::from_iter_values(rows.iter().map(|row| row.sample)), None)?,
            })
        })
    })
}

/// Says what the sample has for a reason, as in `lactate, last: 4.1`.
fn in_words(Reason { name, subject, .. }: &Reason, Line { term, is_absent }: &Line) -> String {
    let is_level = *subject == Subject::Covariate && name.contains('=');
    match (subject, term.value) {
        (_, Some(value)) if value.is_nan() => format!("{name}: missing"),
        (_, Some(1.0)) if is_level => name.clone(),
        (_, Some(0.0)) if is_level => format!("not {name}"),
        (Subject::Code(_), Some(0.0)) => format!("{name}: none"),
        (Subject::Code(_), Some(count)) => format!("{name}: {}", plural(count as usize, "event")),
        (_, Some(value)) => {
            format!("{name}: {}", if value.abs() < 1000.0 { to_significant_digits(value, 3) } else { value.round() })
        }
        (_, None) if *is_absent => format!("{name}: none"),
        (_, None) => name.clone(),
    }
}

/// Makes the column `source` or `target`. The source of a code's row is that code.
fn code_column(model: &RiskModel, column: &str, subjects: impl Iterator<Item = Option<Subject>>) -> ArrayRef {
    let code = |subject| match subject {
        Subject::Code(source) => (column == "source").then_some(source),
        Subject::Edge(source, target) => Some(if column == "source" { source } else { target }),
        Subject::Covariate | Subject::Summary | Subject::Other => None,
    };
    Arc::new(subjects.map(|subject| Some(model.codes.name(code(subject?)?))).collect::<StringViewArray>())
}

fn list_weights(job: &Job) -> Result<()> {
    let (model, table) = RiskModel::read(job)?;
    let reasons = Reasons::new(&model.fitted, &model.names());
    let effects = Effects::load(&table, &reasons)?;
    if effects.is_none() {
        job.notify("this model is in format 1, which does not record importance; fit it again to have that");
    }
    let effect_of = |number: usize| effects.as_ref().map(|effects| effects.of_reasons[number]);
    let mut lines: Vec<_> =
        reasons.all.iter().enumerate().map(|(number, reason)| (reason, effect_of(number))).collect();
    lines.sort_by(|(_, a), (_, b)| b.unwrap_or_default().importance.total_cmp(&a.unwrap_or_default().importance));
    job.emit(lines.len(), |column, rows| {
        let lines = lines[rows].iter();
        Ok(match column {
            "feature" => texts(lines.map(|(reason, _)| &reason.name)),
            "weight" => optional_numbers(lines.map(|(reason, effect)| {
                reason.sole_weight.or(effect.map(|effect| effect.slope)).filter(|weight| !weight.is_nan())
            })),
            "importance" => optional_numbers(lines.map(|(_, effect)| effect.map(|effect| effect.importance))),
            _ => code_column(&model, column, lines.map(|(reason, _)| Some(reason.subject))),
        })
    })
}
