//! `temporal_graph` and `temporal_graph_agg` turn each sample's events into a weighted graph of codes.
//!
//! An edge from one code to another sums over the pairs of events in which the second follows the first by at most
//! `delta`. A pair's weight decays with its gap, on the scale `r`. The table function returns a row for each edge, and
//! the aggregate returns a list of edges for each group.

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray, RecordBatch, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields};
use phenosql_kernels::graph::{Decay, Edges, Event, Fan, Gaps, Graphs, Ties};
use phenosql_kernels::records::Scale;
use phenosql_kernels::{Rows, in_waves};

use crate::engine::{Aggregate, Arguments, Basis, Function, Groups, Input, Job, Kind, Parameter, Result, Value, fail};
use crate::relations::clock::Clock;
use crate::relations::columns::{field, integers, number_field, optional_numbers, text_field};
use crate::relations::events::{self, CODE_COLUMN, EVENTS_PARAMETER, TIME_COLUMN};
use crate::relations::gather::Holding;
use crate::relations::graph::{self, GraphParts, SampleGraphs};
use crate::relations::samples::key_fields;
use crate::relations::vocabulary::{Interner, Vocabulary};

const R: Parameter = Parameter::required("r", Kind::Scale);
const DELTA: Parameter = Parameter::required("delta", Kind::Span);
/// Says how to weigh two events that have the same time.
pub const TIES: Parameter =
    Parameter::with_default("ties", Kind::Choice(&["split", "both", "none"]), Value::Choice("split"));

pub static TEMPORAL_GRAPH: Function = Function {
    name: "temporal_graph",
    parameters: &[EVENTS_PARAMETER, R, DELTA, TIES, Parameter::with_default("stats", Kind::Flag, Value::Flag(false))],
    basis: Basis::Patient,
    plan: |arguments| {
        decay(arguments, events::clock(arguments.schema("events"))?)?;
        let mut fields = [key_fields(arguments.schema("events")), edge_fields()].concat();
        if arguments.flag("stats") {
            fields.extend([field("pairs", DataType::Int64), number_field("mean_gap"), number_field("gap_trend")]);
        }
        Ok(fields)
    },
    run,
};

pub static TEMPORAL_GRAPH_AGG: Aggregate = Aggregate {
    name: "temporal_graph_agg",
    columns: &[CODE_COLUMN, TIME_COLUMN],
    constants: &[R, DELTA, TIES],
    returns: || DataType::new_list(DataType::Struct(edge_fields().into()), true),
    finish,
};

/// Reads a graph argument. If it is a direct call of `temporal_graph`, the events of that call are read instead, since
/// they take less memory than the edges.
pub fn read_graphs(input: Input, holding: Holding) -> Result<GraphParts> {
    match input.take_over(&TEMPORAL_GRAPH, |job| from_events(job, holding))? {
        Some(graphs) => Ok(graphs),
        None => graph::read(input, holding),
    }
}

/// Returns the `r`, `delta` and `ties` with which a graph argument was made. They are known only if it comes from
/// calls of `temporal_graph` in the same query, and all those calls agree.
pub fn scale_of(input: &Input) -> Result<Option<Scale>> {
    let scale = |arguments: &Arguments| {
        let clock = events::clock(arguments.schema("events"))?;
        let length = |name| clock.length(name, arguments.duration(name));
        Ok(Scale { r: length("r")?, delta: length("delta")?, ties: ties(arguments) })
    };
    let calls = input.calls_behind(&TEMPORAL_GRAPH, "source").unwrap_or_default();
    let mut scales = calls.into_iter().map(scale).collect::<Result<Vec<_>>>()?;
    scales.dedup();
    Ok(scales.pop().filter(|_| scales.is_empty()))
}

fn edge_fields() -> Vec<Field> {
    vec![text_field("source"), text_field("target"), number_field("weight")]
}

/// Reads the `ties` argument.
pub fn ties(arguments: &Arguments) -> Ties {
    Ties::named(arguments.choice("ties")).expect("the declaration allows only these names")
}

/// Reads `r`, `delta` and `ties`, with the durations in ticks of `clock`.
fn decay(arguments: &Arguments, clock: Clock) -> Result<Decay> {
    let ticks = |name| clock.ticks(name, arguments.duration(name));
    Ok(Decay { axis: clock.axis(), r: ticks("r")?, delta: ticks("delta")?, ties: ties(arguments) })
}

fn from_events(job: &Job, holding: Holding) -> Result<GraphParts> {
    let decay = decay(&job.arguments, events::clock(job.arguments.schema("events"))?)?;
    Ok(GraphParts::Events(events::read(job.input("events"), holding)?, decay))
}

fn run(job: &Job) -> Result<()> {
    from_events(job, Holding::Parts)?.for_each(job, |part| {
        let make_batches = |samples: &Range<usize>| edge_batches(job, &part, samples);
        in_waves(&part.graphs.chunks(), job, make_batches, |wave| job.send(wave.into_iter().flatten()))
    })
}

/// Computes the edges of `samples`, and cuts them into output batches.
fn edge_batches(job: &Job, part: &SampleGraphs, samples: &Range<usize>) -> Result<Vec<RecordBatch>> {
    let edges = part.graphs.edges(samples.clone())?;
    let ticks_per_unit = events::clock(job.arguments.schema("events"))?.ticks_per_unit();
    let gaps = if job.arguments.flag("stats") { part.graphs.gaps(samples.clone(), &edges) } else { Vec::new() };
    let Edges { fans, targets, weights } = edges;
    let weights = Float64Array::from(weights);
    // A fan is the edges that leave one code in one sample. Batches are cut only between fans.
    let same_batch = |a: &Fan, b: &Fan| a.edges.start / (8 * Job::BATCH_ROWS) == b.edges.start / (8 * Job::BATCH_ROWS);
    let batch = |fans: &[Fan]| {
        let rows = fans[0].edges.start..fans[fans.len() - 1].edges.end;
        job.batch(rows.len(), |name| match name {
            "source" => part.codes.column(repeat_per_edge(fans, |fan| fan.source)),
            "target" => part.codes.column(targets[rows.clone()].iter().copied()),
            "weight" => Ok(Arc::new(weights.slice(rows.start, rows.len()))),
            "pairs" => Ok(integers(gaps[rows.clone()].iter().map(|edge| edge.pairs.round() as usize))),
            "mean_gap" => {
                Ok(optional_numbers(gaps[rows.clone()].iter().map(|edge| Some(edge.mean()? / ticks_per_unit))))
            }
            "gap_trend" => Ok(optional_numbers(gaps[rows.clone()].iter().map(Gaps::trend))),
            key => part.samples.column(key, repeat_per_edge(fans, |fan| fan.sample)),
        })
    };
    fans.chunk_by(same_batch).map(batch).collect()
}

/// Expands one value for each fan into one for each of its edges.
fn repeat_per_edge(fans: &[Fan], value: impl Fn(&Fan) -> u32) -> Vec<u32> {
    let mut values = Vec::with_capacity(fans.iter().map(|fan| fan.edges.len()).sum());
    fans.iter().for_each(|fan| values.extend(repeat_n(value(fan), fan.edges.len())));
    values
}

/// Computes `temporal_graph_agg`: a list of edges for each group, or null for a group with no events.
fn finish(arguments: &Arguments, groups: &Groups) -> Result<ArrayRef> {
    let codes = &groups.columns[0];
    let times = &groups.columns[1];
    let clock = Clock::of_checked(times.data_type());
    let decay = decay(arguments, clock)?;
    let mut interner = Interner::default();
    let mut events = events::from_columns(&clock.read(times)?, codes, &mut interner)?;
    clock.refuse_date_digits("time", events.iter().map(|event| event.time))?;
    let (keys, ranks) = Interner::merge(vec![interner]);
    events.iter_mut().for_each(|event| *event = Event { code: ranks[0][event.code as usize], ..*event });

    let graphs = Graphs::of_events(Rows::from_bounds(groups.bounds.clone(), events), decay);
    let edges = graphs.edges(0..graphs.samples())?;
    if i32::try_from(edges.targets.len()).is_err() {
        fail!("the groups have more edges than a list can hold; use temporal_graph");
    }
    let lengths = edges.by_sample(0..graphs.samples()).map(|fans| fans.iter().map(|fan| fan.edges.len()).sum());
    let offsets = OffsetBuffer::from_lengths(lengths);
    let codes = Vocabulary::from_keys(&keys);
    let sources = codes.column(repeat_per_edge(&edges.fans, |fan| fan.source))?;
    let targets = codes.column(edges.targets)?;
    let fields = Fields::from(edge_fields());
    let items =
        StructArray::new(fields.clone(), vec![sources, targets, Arc::new(Float64Array::from(edges.weights))], None);
    let nulls: NullBuffer = groups.ranges().map(|rows| !rows.is_empty()).collect();
    let item_field = Arc::new(Field::new_list_field(DataType::Struct(fields), true));
    Ok(Arc::new(ListArray::new(item_field, offsets, Arc::new(items), Some(nulls))))
}
