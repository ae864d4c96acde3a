//! The aggregates that evaluate predictions: `roc_auc`, `roc_auc_ci`, `average_precision`, `brier_score` and
//! `confusion`.
//!
//! The engine collects the rows of each `GROUP BY` group, and each `finish` here computes one value for every group.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StructArray};
use arrow::datatypes::{DataType, Fields};
use phenosql_kernels::metrics::{Confusion, Scores};

use crate::engine::{Aggregate, Column, Groups, Result, fail};
use crate::relations::columns::{CLASS, LABEL, NUMBER, field, number_field, optional_numbers, read_numbers};
use crate::relations::labels::read_classes;

const LABEL_AND_SCORE: &[Column] = &[LABEL, Column::required("score", &NUMBER)];

pub static ROC_AUC: Aggregate = Aggregate {
    name: "roc_auc",
    columns: LABEL_AND_SCORE,
    constants: &[],
    returns: || DataType::Float64,
    finish: |_, groups| Ok(measure_each(&scores_by_group(groups)?, Scores::roc_auc)),
};

pub static AVERAGE_PRECISION: Aggregate = Aggregate {
    name: "average_precision",
    finish: |_, groups| Ok(measure_each(&scores_by_group(groups)?, Scores::average_precision)),
    ..ROC_AUC
};

pub static BRIER_SCORE: Aggregate = Aggregate {
    name: "brier_score",
    columns: &[LABEL, Column::required("probability", &NUMBER)],
    finish: |_, groups| {
        if let Some(invalid) = read_numbers(&groups.columns[1])?.iter().find(|value| !(0.0..=1.0).contains(*value)) {
            fail!("a probability is {invalid}, outside 0 to 1; pass the probability, not the score");
        }
        Ok(measure_each(&scores_by_group(groups)?, Scores::brier_score))
    },
    ..ROC_AUC
};

pub static ROC_AUC_CI: Aggregate = Aggregate {
    name: "roc_auc_ci",
    returns: || DataType::Struct(interval_fields()),
    finish: |_, groups| {
        let scores = scores_by_group(groups)?;
        let intervals: Vec<_> = scores.iter().map(Scores::roc_auc_interval).collect();
        let auc = measure_each(&scores, Scores::roc_auc);
        let low = measure_each(&intervals, |interval| interval.map(|(low, _)| low));
        let high = measure_each(&intervals, |interval| interval.map(|(_, high)| high));
        let columns = vec![auc.clone(), low, high];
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
        let labels = classes("label", &groups.columns[0])?;
        let predictions = classes("predicted", &groups.columns[1])?;
        let tabulate = |rows: std::ops::Range<usize>| Confusion::new(rows.map(|row| (labels[row], predictions[row])));
        let matrices: Vec<_> = groups.ranges().map(tabulate).collect();
        let counts = (0..Confusion::COUNTS.len()).map(|cell| {
            Arc::new(Int64Array::from_iter_values(matrices.iter().map(|matrix| matrix.0[cell]))) as ArrayRef
        });
        let rates = (0..Confusion::RATES.len()).map(|rate| measure_each(&matrices, |matrix| matrix.rates()[rate]));
        let columns = counts.chain(rates).collect();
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

/// Reads a column of binary labels, which must have no nulls.
fn classes(name: &str, column: &ArrayRef) -> Result<Vec<bool>> {
    Ok(read_classes(name, column)?.into_iter().flatten().collect())
}

fn scores_by_group(groups: &Groups) -> Result<Vec<Scores>> {
    let labels = classes("label", &groups.columns[0])?;
    let scores = read_numbers(&groups.columns[1])?;
    if scores.iter().any(|score| score.is_nan()) {
        fail!("a score is NaN, which has no rank; remove such rows, or make it null with nanvl(…, NULL)");
    }
    Ok(groups.ranges().map(|rows| Scores::new(rows.map(|row| (labels[row], scores[row])))).collect())
}

/// Builds a column with one value for each group. It is null where the measure is undefined.
fn measure_each<T>(groups: &[T], measure: impl Fn(&T) -> Option<f64>) -> ArrayRef {
    optional_numbers(groups.iter().map(measure))
}
