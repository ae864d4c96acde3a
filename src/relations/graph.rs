//! The graph relation: `patient_id, source, target, weight`.

use phenosql_kernels::graph::{Edge, Graphs};
use phenosql_kernels::signature::MAX_WEIGHT;

use super::columns::{CODE, INDEX_TIME, NUMBER, PATIENT_ID, read_numbers, show};
use super::gather::{Gathered, Item, gather};
use super::samples::{SampleKey, Samples};
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Input, Others, Result, Shape, fail};

pub const GRAPH: Shape = Shape {
    columns: &[
        PATIENT_ID,
        INDEX_TIME.optional(),
        Column::required("source", &CODE),
        Column::required("target", &CODE),
        Column::required("weight", &NUMBER),
    ],
    others: Others::Ignored,
};

pub struct SampleGraphs {
    pub samples: Samples,
    pub codes: Vocabulary,
    pub graphs: Graphs,
}

impl Item for Edge {
    fn renumber(self, ranks: &[u32]) -> Self {
        Self { source: ranks[self.source as usize], target: ranks[self.target as usize], ..self }
    }
}

/// Rows for the same edge add up, as they should once codes have been grouped.
pub fn read(input: Input) -> Result<SampleGraphs> {
    let key = SampleKey::of(&input.schema())?;
    let Gathered { samples, codes, rows } = gather(input, &key, &["source", "target", "weight"], |batch, codes| {
        let weights = read_numbers(&batch["weight"])?;
        if let Some(row) = weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight)) {
            let [patient, weight] = ["patient_id", "weight"].map(|name| show(&batch[name], row));
            fail!("patient {patient} has an edge of weight {weight}; a weight must be from 0 to {MAX_WEIGHT:e}");
        }
        let ends = codes.codes(&batch["source"])?.into_iter().zip(codes.codes(&batch["target"])?);
        Ok(ends.zip(&weights).map(|((source, target), &weight)| Edge { source, target, weight }).collect())
    })?;
    Ok(SampleGraphs { samples, codes, graphs: Graphs::of_edges(rows) })
}
