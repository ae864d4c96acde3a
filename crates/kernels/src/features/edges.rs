//! The common edges of each sample's temporal graph, as the square roots of their weights.
//!
//! A stored model lists the edges only through their weights. The `r` of a finer graph is in the part `finer_graphs`.

use std::ops::Range;

use super::Batch;
use super::featurizer::{BlockId, Columns, Featurizer, Fitted, Scaling, StoredModel, Training, Transform};
use crate::classifier::Feature;
use crate::graph::{EdgeMap, Edges};
use crate::records::{Records, Scale};
use crate::signature::{KeptEdge, common_edges};
use crate::statistics::positive_quantiles;
use crate::stored::{ModelRows, Names, Row};
use crate::{Result, Rows};

const FINER_PART: &str = "finer_graphs";
/// An edge's value is a few times smaller than a count's.
pub const EDGE_FACTOR: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GraphEdges {
    /// The graphs have the `r` and `delta` that the user gave.
    Main,
    /// Where events come much closer together than `r`, as in a hospital stay, these graphs have their median gap as `r`.
    Finer,
}

/// Makes a column of each of some edges.
pub struct EdgeColumns {
    /// The source and target of each column, sorted.
    pub edges: Vec<(u32, u32)>,
    column_of_edge: EdgeMap<u32>,
}

struct EdgeTransform {
    kind: GraphEdges,
    scale: Scale,
    columns: EdgeColumns,
}

impl EdgeColumns {
    /// The codes of `edges` are below `code_count`.
    pub fn new(mut edges: Vec<(u32, u32)>, code_count: usize) -> Self {
        edges.sort_unstable();
        Self { column_of_edge: EdgeMap::new(code_count, (0..).zip(edges.iter().copied())), edges }
    }

    pub fn of_kept(kept: &[KeptEdge], code_count: usize) -> Self {
        Self::new(kept.iter().map(|edge| edge.ends).collect(), code_count)
    }

    /// A row for each of `samples`, whose edges are in `graphs`. Square roots keep a few heavy edges from drowning the rest.
    pub fn rows(&self, graphs: &Edges, samples: Range<usize>) -> Rows<Feature> {
        let mut rows = Rows::with_capacity(samples.len(), graphs.weights.len());
        for fans in graphs.by_sample(samples) {
            self.column_of_edge.for_each(graphs, fans, |column, edge| {
                if edge.weight > 0.0 {
                    rows.push(Feature { column, value: edge.weight.sqrt() });
                }
            });
            rows.end_row();
        }
        rows
    }
}

impl Featurizer for GraphEdges {
    fn block(&self) -> BlockId {
        BlockId { family: 4, variant: *self as u8 }
    }

    fn options(&self) -> &'static [&'static str] {
        &["r", "delta", "ties", "min_patients", "max_edges"]
    }

    fn fit(&self, training: &Training) -> Result<Option<Fitted>> {
        let records = &training.cohort.records;
        let main_scale = training.settings.scale;
        let scale = match self {
            Self::Main => main_scale,
            Self::Finer => match median_gap(records).filter(|&gap| gap < main_scale.r / 4.0) {
                Some(gap) => finer_scale(main_scale, gap),
                None => return Ok(None),
            },
        };
        let limits = training.settings.signatures.limits;
        let kept = common_edges(&records.graphs(scale), &records.patients, records.codes, limits, training.control)?;
        let transform = EdgeTransform { kind: *self, scale, columns: EdgeColumns::of_kept(&kept, records.codes) };
        let cell_count = Some(kept.iter().map(|edge| edge.samples).sum());
        Ok(Some(Fitted { cell_count, ..Fitted::new(transform, vec![Scaling::Multiply(EDGE_FACTOR); kept.len()]) }))
    }

    fn load(&self, model: &StoredModel) -> Result<Option<Box<dyn Transform>>> {
        let main_scale = model.rows.scale()?;
        let scale = match self {
            Self::Main => main_scale,
            Self::Finer => match model.rows.ragged_part(FINER_PART).iter().flat_map(|row| &row.numbers).next() {
                Some(&gap) => finer_scale(main_scale, gap),
                None => return Ok(None),
            },
        };
        let codes = &model.names.codes;
        let block = [self.block().family, self.block().variant].map(f64::from);
        let weight_rows = model.rows.part("score", 3)?.iter().filter(|row| row.numbers[..2] == block);
        let ends = |row: &Row| Ok((codes.number(&row.key, "score")?, codes.number(&row.text, "score")?));
        let columns = EdgeColumns::new(weight_rows.map(ends).collect::<Result<_>>()?, codes.count());
        Ok(Some(Box::new(EdgeTransform { kind: *self, scale, columns })))
    }
}

impl Transform for EdgeTransform {
    fn transform(&self, batch: &Batch) -> Result<Rows<Feature>> {
        Ok(self.columns.rows(&*batch.graphs(self.scale)?, 0..batch.samples.len()))
    }

    fn columns(&self, _: &Names) -> Columns<'_> {
        Columns::Edges(&self.columns.edges)
    }

    fn store(&self, rows: &mut ModelRows, _: &Names) {
        if self.kind == GraphEdges::Finer {
            rows.add(FINER_PART, "", "", [self.scale.r]);
        }
    }
}

/// The median time from an event to the next one that is not simultaneous.
fn median_gap(records: &Records) -> Option<f64> {
    let neighbours = records.events.iter().flat_map(|history| history.windows(2));
    positive_quantiles(neighbours.map(|pair| records.units_between(pair[0].time, pair[1].time)), &[0.5]).pop()
}

fn finer_scale(main_scale: Scale, r: f64) -> Scale {
    Scale { r, delta: 3.0 * r, ..main_scale }
}
