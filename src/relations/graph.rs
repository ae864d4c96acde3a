//! The graph relation: `patient_id, source, target, weight`.

use phenosql_kernels::Rows;
use phenosql_kernels::graph::{Decay, Edge, Event, Graphs};
use phenosql_kernels::signature::MAX_WEIGHT;

use super::columns::{CODE, INDEX_TIME, NUMBER, PATIENT_ID, read_numbers, show};
use super::gather::{Gathered, Holding, Item, Parts, gather};
use super::samples::{SampleKey, Samples};
use super::spill::{pack, unpack};
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Input, Job, Others, Result, Shape, fail};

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

pub enum GraphParts {
    Edges(Parts<Edge>),
    /// Events are smaller than their graphs.
    Events(Parts<Event>, Decay),
}

impl GraphParts {
    pub fn for_each(self, job: &Job, mut visit: impl FnMut(SampleGraphs) -> Result<()>) -> Result<()> {
        match self {
            Self::Edges(parts) => parts.for_each(job, |own| visit(SampleGraphs::of(own, Graphs::of_edges))),
            Self::Events(parts, decay) => {
                parts.for_each(job, |own| visit(SampleGraphs::of(own, |rows| Graphs::Histories(rows, decay))))
            }
        }
    }

    pub fn whole(self) -> SampleGraphs {
        match self {
            Self::Edges(parts) => SampleGraphs::of(parts.whole(), Graphs::of_edges),
            Self::Events(parts, decay) => SampleGraphs::of(parts.whole(), |rows| Graphs::Histories(rows, decay)),
        }
    }
}

impl SampleGraphs {
    fn of<T>(Gathered { samples, codes, rows, .. }: Gathered<T>, graphs: impl FnOnce(Rows<T>) -> Graphs) -> Self {
        Self { samples, codes, graphs: graphs(rows) }
    }
}

impl Item for Edge {
    type Bytes = [u8; 16];

    /// [`Graphs::of_edges`] does it.
    fn arrange(_: &mut Rows<Self>) {}

    fn to_bytes(self) -> Self::Bytes {
        pack(self.weight.to_bits(), &[self.source, self.target])
    }

    fn from_bytes(bytes: Self::Bytes) -> Self {
        let (weight, [source, target]) = unpack(&bytes);
        Self { source, target, weight: f64::from_bits(weight) }
    }

    fn renumber(self, ranks: &[u32]) -> Self {
        Self { source: ranks[self.source as usize], target: ranks[self.target as usize], ..self }
    }
}

/// Rows for the same edge add up, as they should once codes have been grouped.
pub fn read(input: Input, holding: Holding) -> Result<GraphParts> {
    let key = SampleKey::of(&input.schema())?;
    let edges = gather(input, &key, holding, &["source", "target", "weight"], |batch, codes| {
        let weights = read_numbers(&batch["weight"])?;
        if let Some(row) = weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight)) {
            let [patient, weight] = ["patient_id", "weight"].map(|name| show(&batch[name], row));
            fail!("patient {patient} has an edge of weight {weight}; a weight must be from 0 to {MAX_WEIGHT:e}");
        }
        let ends = codes.codes(&batch["source"])?.into_iter().zip(codes.codes(&batch["target"])?);
        Ok(ends.zip(&weights).map(|((source, target), &weight)| Edge { source, target, weight }).collect())
    })?;
    Ok(GraphParts::Edges(edges))
}
