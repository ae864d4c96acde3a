//! The columns that `classifier_predict`, `risk_predict` and `cross_validate` have in common.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema};
use phenosql_kernels::classifier::probability;

use crate::engine::{Arguments, Kind, Others, Parameter, Shape};
use crate::relations::columns::{INDEX_TIME, LABEL, PATIENT_ID, carried_fields, field, flags, number_field, numbers};
use crate::relations::samples::key_fields;

/// All columns are read, since together they decide which of a sample's repeated rows is kept.
const PATIENTS: Shape = Shape { columns: &[PATIENT_ID, INDEX_TIME.optional(), LABEL.optional()], others: Others::Read };
/// The samples to score. Their other columns are carried to the output.
pub const PATIENTS_PARAMETER: Parameter = Parameter::optional("patients", Kind::Relation(&PATIENTS)).listing_patients();

pub fn score_fields() -> Vec<Field> {
    vec![number_field("score"), number_field("probability"), field("predicted", DataType::Boolean)]
}

/// Makes the named column from log-odds, if it is one of [`score_fields`].
pub fn score_column(name: &str, scores: &[f64]) -> Option<ArrayRef> {
    let scores = scores.iter().copied();
    match name {
        "score" => Some(numbers(scores)),
        "probability" => Some(numbers(scores.map(probability))),
        "predicted" => Some(flags(scores.map(|score| score > 0.0))),
        _ => None,
    }
}

/// The key of `samples`, then the prediction and the `extra` columns, and then the other columns of any `patients`.
pub fn prediction_fields(samples: &Schema, arguments: &Arguments, extra: &[Field]) -> Vec<Field> {
    let mut fields =
        [&key_fields(samples), &score_fields(), &[field("n_features", DataType::Int64)][..], extra].concat();
    if let Some(patients) = arguments.optional_schema("patients") {
        let taken_names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
        fields.extend(carried_fields(patients, &taken_names));
    }
    fields
}
