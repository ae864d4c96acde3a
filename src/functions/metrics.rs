//! `roc_auc`, `roc_auc_ci`, `average_precision`, `brier_score` and `confusion`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StructArray};
use arrow::datatypes::{DataType, Fields};
use phenosql_kernels::metrics::{Confusion, Scores};

use crate::engine::{Aggregate, Column, Groups, Result, fail};
use crate::relations::columns::{CLASS, LABEL, NUMBER, field, number_field, optional_numbers, read_numbers};
use crate::relations::labels::read_classes;

const SCORED: &[Column] = &[LABEL, Column::required("score", &NUMBER)];

pub static ROC_AUC: Aggregate = Aggregate {
    name: "roc_auc",
    columns: SCORED,
    constants: &[],
    returns: || DataType::Float64,
    finish: |_, groups| Ok(each(&scores(groups)?, Scores::roc_auc)),
};

pub static AVERAGE_PRECISION: Aggregate = Aggregate {
    name: "average_precision",
    finish: |_, groups| Ok(each(&scores(groups)?, Scores::average_precision)),
    ..ROC_AUC
};

pub static BRIER_SCORE: Aggregate = Aggregate {
    name: "brier_score",
    columns: &[LABEL, Column::required("probability", &NUMBER)],
    finish: |_, groups| {
        if let Some(odd) = read_numbers(&groups.columns[1])?.iter().find(|value| !(0.0..=1.0).contains(*value)) {
            fail!("a probability is {odd}, outside 0 to 1; pass the probability, not the score");
        }
        Ok(each(&scores(groups)?, Scores::brier_score))
    },
    ..ROC_AUC
};

pub static ROC_AUC_CI: Aggregate = Aggregate {
    name: "roc_auc_ci",
    returns: || DataType::Struct(interval_fields()),
    finish: |_, groups| {
        let scores = scores(groups)?;
        let intervals: Vec<_> = scores.iter().map(Scores::roc_auc_interval).collect();
        let auc = each(&scores, Scores::roc_auc);
        let columns =
            vec![auc.clone(), each(&intervals, |own| Some((*own)?.0)), each(&intervals, |own| Some((*own)?.1))];
        Ok(Arc::new(StructArray::try_new(interval_fields(), columns, auc.nulls().cloned())?))
    },
    ..ROC_AUC
};

pub static CONFUSION: Aggregate = Aggregate {
    name: "confusion",
    columns: &[LABEL, Column::required("predicted", &CLASS)],
    constants: &[],
    returns: || DataType::Struct(confusion_fields()),
    finish: |_, groups| {
        let (labels, predictions) = (classes("label", &groups.columns[0])?, classes("predicted", &groups.columns[1])?);
        let table = |rows: std::ops::Range<usize>| Confusion::new(rows.map(|row| (labels[row], predictions[row])));
        let tables: Vec<_> = groups.ranges().map(table).collect();
        let count = |at: usize| Arc::new(Int64Array::from_iter_values(tables.iter().map(|own| own.0[at]))) as ArrayRef;
        let rates = (0..Confusion::RATES.len()).map(|at| each(&tables, |own| own.rates()[at]));
        let columns = (0..Confusion::COUNTS.len()).map(count).chain(rates).collect();
        Ok(Arc::new(StructArray::try_new(confusion_fields(), columns, None)?))
    },
};

fn interval_fields() -> Fields {
    ["auc", "low", "high"].map(number_field).into_iter().collect()
}

fn confusion_fields() -> Fields {
    let counts = Confusion::COUNTS.map(|name| field(name, DataType::Int64));
    counts.into_iter().chain(Confusion::RATES.map(number_field)).collect()
}

/// The column has no nulls.
fn classes(name: &str, column: &ArrayRef) -> Result<Vec<bool>> {
    Ok(read_classes(name, column)?.into_iter().flatten().collect())
}

fn scores(groups: &Groups) -> Result<Vec<Scores>> {
    let (labels, scores) = (classes("label", &groups.columns[0])?, read_numbers(&groups.columns[1])?);
    if scores.iter().any(|score| score.is_nan()) {
        fail!("a score is NaN, which has no rank; remove such rows, or make it null with nanvl(…, NULL)");
    }
    Ok(groups.ranges().map(|rows| Scores::new(rows.map(|row| (labels[row], scores[row])))).collect())
}

fn each<T>(groups: &[T], measure: impl Fn(&T) -> Option<f64>) -> ArrayRef {
    optional_numbers(groups.iter().map(measure))
}
