//! Reads the graph relation, `patient_id, source, target, weight`, which has a weighted graph of codes for each sample.

use phenosql_kernels::Rows;
use phenosql_kernels::graph::{Decay, Edge, Event, Graphs};
use phenosql_kernels::signature::MAX_WEIGHT;

use super::columns::{CODE, INDEX_TIME, NUMBER, PATIENT_ID, read_numbers, show};
use super::gather::{Gathered, Holding, Parts, gather};
use super::item::{Item, pack, unpack};
use super::samples::{SampleKey, Samples};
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

/// The graphs of some samples, with the names of those samples and of their codes.
pub struct SampleGraphs {
    pub samples: Samples,
    pub codes: Vocabulary,
    pub graphs: Graphs,
}

/// A graph argument, which can be visited some samples at a time.
pub enum GraphParts {
    /// The edges were read from a relation.
    Edges(Parts<Edge>),
    /// The edges will be computed from events when they are needed, since events take less memory.
    Events(Parts<Event>, Decay),
}

impl GraphParts {
    pub fn for_each(self, job: &Job, mut visit: impl FnMut(SampleGraphs) -> Result<()>) -> Result<()> {
        match self {
            Self::Edges(parts) => parts.for_each(job, |part| visit(SampleGraphs::of(part, Graphs::of_edges))),
            Self::Events(parts, decay) => {
                parts.for_each(job, |part| visit(SampleGraphs::of(part, |rows| Graphs::Histories(rows, decay))))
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
    fn of<T>(Gathered { samples, codes, rows, .. }: Gathered<T>, to_graphs: impl FnOnce(Rows<T>) -> Graphs) -> Self {
        Self { samples, codes, graphs: to_graphs(rows) }
    }
}

impl Item for Edge {
    type Bytes = [u8; 16];

    /// Does nothing, because [`Graphs::of_edges`] sorts the edges itself.
    fn sort(_: &mut Rows<Self>) {}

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

/// Reads a graph relation. Rows for the same edge are added up, as they should be after codes have been grouped.
pub fn read(input: Input, holding: Holding) -> Result<GraphParts> {
    let key = SampleKey::of(&input.schema())?;
    let edges = gather(input, &key, holding, &["source", "target", "weight"], |batch, codes| {
        let weights = read_numbers(&batch["weight"])?;
        if let Some(row) = weights.iter().position(|weight| !(0.0..=MAX_WEIGHT).contains(weight)) {
            let [patient, weight] = ["patient_id", "weight"].map(|name| show(&batch[name], row));
            fail!("patient {patient} has an edge of weight {weight}; a weight must be from 0 to {MAX_WEIGHT:e}");
        }
        let endpoints = codes.codes(&batch["source"])?.into_iter().zip(codes.codes(&batch["target"])?);
        Ok(endpoints.zip(&weights).map(|((source, target), &weight)| Edge { source, target, weight }).collect())
    })?;
    Ok(GraphParts::Edges(edges))
}
