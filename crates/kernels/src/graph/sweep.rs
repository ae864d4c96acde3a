//! Builds a graph by sweeping a history once for every eight source codes, one to a SIMD lane.
//!
//! A lane holds the decayed sum of its source's events within `delta`, and each event adds those sums to its own
//! code's cell. A sweep skips the stretches where all its sources are out of reach. So the cost is bounded both by
//! the pairs within `delta` and by events × codes / 8, and the working memory by the events.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::{Decay, Edges, Event};
use crate::{Error, Result, Rows};

pub const MAX_EDGES_PER_SAMPLE: usize = 50_000_000;

const LANES: usize = 8;
const UNSEEN: u32 = u32::MAX;

pub(super) fn append_graphs(
    histories: &Rows<Event>,
    samples: Range<usize>,
    decay: &Decay,
    out: &mut Edges,
) -> Result<()> {
    let mut sweep = Sweep::default();
    let events: usize = samples.clone().map(|sample| histories[sample].len()).sum();
    out.fans.reserve(events);
    out.targets.reserve(8 * events);
    out.weights.reserve(8 * events);
    for sample in samples {
        let history = &histories[sample];
        sweep.number_codes(history);
        sweep.find_moments(history, decay);
        sweep.sort_arrivals();
        dispatch!(Level::new(), simd => sweep.append_graph(simd, sample, decay.ties.share(), out))?;
    }
    Ok(())
}

/// One distinct time in a history.
struct Moment {
    time: i64,
    events: Range<usize>,
    /// The decay since the moment before.
    step: f64,
    /// The first moment out of this one's reach, and the decay by then.
    expires: usize,
    remainder: f64,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f64; LANES]);

/// Working memory, reused from one history to the next. A node is a code's rank among the history's codes.
#[derive(Default)]
struct Sweep {
    node_of_code: Vec<u32>,
    code_of_node: Vec<u32>,
    node_of_event: Vec<u32>,
    moments: Vec<Moment>,
    /// Each event's moment and lane, by block of sources and then by time.
    arrivals: Vec<(u32, u8)>,
    block_ends: Vec<usize>,
    /// For the block in hand: its events at each moment, the moments in its reach, and its weights to each node.
    counts: Vec<Lanes>,
    stretches: Vec<Range<usize>>,
    cells: Vec<Lanes>,
    reached: Vec<u32>,
    fan_targets: Vec<u32>,
    fan_weights: Vec<f64>,
}

impl Sweep {
    fn number_codes(&mut self, history: &[Event]) {
        for code in self.code_of_node.drain(..) {
            self.node_of_code[code as usize] = UNSEEN;
        }
        let codes = history.iter().map(|event| event.code as usize + 1).max().unwrap_or(0);
        grow(&mut self.node_of_code, codes, UNSEEN);
        self.code_of_node.resize(history.len(), 0);
        let mut nodes = 0;
        for event in history {
            self.code_of_node[nodes] = event.code;
            nodes += usize::from(std::mem::replace(&mut self.node_of_code[event.code as usize], 0) == UNSEEN);
        }
        self.code_of_node.truncate(nodes);
        self.code_of_node.sort_unstable();
        for (node, &code) in self.code_of_node.iter().enumerate() {
            self.node_of_code[code as usize] = node as u32;
        }
        self.node_of_event.clear();
        self.node_of_event.extend(history.iter().map(|event| self.node_of_code[event.code as usize]));
        grow(&mut self.cells, nodes, Lanes::default());
        grow(&mut self.fan_targets, nodes, 0);
        grow(&mut self.fan_weights, nodes, 0.0);
    }

    fn find_moments(&mut self, history: &[Event], decay: &Decay) {
        let decay_between = |earlier: i64, later: i64| (-decay.axis.gap(earlier, later) / decay.r).exp();
        self.moments.clear();
        for events in history.chunk_by(|a, b| a.time == b.time) {
            let time = events[0].time;
            let (start, step) =
                self.moments.last().map_or((0, 0.0), |last| (last.events.end, decay_between(last.time, time)));
            self.moments.push(Moment { time, events: start..start + events.len(), step, expires: 0, remainder: 0.0 });
        }
        let mut expires = 0;
        for at in 0..self.moments.len() {
            let time = self.moments[at].time;
            while self.moments.get(expires).is_some_and(|later| decay.axis.within(time, later.time, decay.delta)) {
                expires += 1;
            }
            self.moments[at].expires = expires;
            self.moments[at].remainder = self.moments.get(expires).map_or(0.0, |later| decay_between(time, later.time));
        }
        grow(&mut self.counts, self.moments.len(), Lanes::default());
    }

    fn sort_arrivals(&mut self) {
        self.block_ends.clear();
        self.block_ends.resize(self.code_of_node.len().div_ceil(LANES), 0);
        for &node in &self.node_of_event {
            self.block_ends[node as usize / LANES] += 1;
        }
        let mut start = 0;
        for slot in &mut self.block_ends {
            start += std::mem::replace(slot, start);
        }
        grow(&mut self.arrivals, self.node_of_event.len(), (0, 0));
        for (at, moment) in self.moments.iter().enumerate() {
            for &node in &self.node_of_event[moment.events.clone()] {
                let slot = &mut self.block_ends[node as usize / LANES];
                self.arrivals[*slot] = (at as u32, (node as usize % LANES) as u8);
                *slot += 1;
            }
        }
    }

    #[inline(always)]
    fn append_graph<S: Simd>(&mut self, simd: S, sample: usize, tie: f64, out: &mut Edges) -> Result<()> {
        let first_edge = out.targets.len();
        let mut start = 0;
        for block in 0..self.block_ends.len() {
            let arrivals = start..self.block_ends[block];
            start = arrivals.end;
            self.load_block(arrivals.clone());
            let totals = self.accumulate(simd, tie);
            self.find_reached();
            for source in block * LANES..self.code_of_node.len().min((block + 1) * LANES) {
                // The sweep treated each event as tied with itself, but that pair counts in full.
                self.cells[source].0[source % LANES] += (1.0 - tie) * totals[source % LANES];
                self.append_fan(source % LANES, out);
                out.end_fan(sample, self.code_of_node[source]);
            }
            self.reached.iter().for_each(|&node| self.cells[node as usize] = Lanes::default());
            self.arrivals[arrivals].iter().for_each(|&(at, _)| self.counts[at as usize] = Lanes::default());
            if out.targets.len() - first_edge > MAX_EDGES_PER_SAMPLE {
                return Err(Error::Invalid(format!(
                    "one sample's graph, on {} codes, is past the limit of {MAX_EDGES_PER_SAMPLE} edges; \
                     group the codes or lower delta",
                    self.code_of_node.len()
                )));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn load_block(&mut self, arrivals: Range<usize>) {
        self.stretches.clear();
        for &(at, lane) in &self.arrivals[arrivals] {
            let at = at as usize;
            self.counts[at].0[usize::from(lane) % LANES] += 1.0;
            let expires = self.moments[at].expires;
            match self.stretches.last_mut() {
                Some(stretch) if at <= stretch.end => stretch.end = expires,
                _ => self.stretches.push(at..expires),
            }
        }
    }

    /// Fills `cells`, and returns each source's number of events.
    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, simd: S, tie: f64) -> [f64; LANES] {
        let zero = f64x8::splat(simd, 0.0);
        let mut totals = zero;
        for stretch in &self.stretches {
            let (mut sums, mut live, mut oldest) = (zero, zero, stretch.start);
            for at in stretch.clone() {
                let moment = &self.moments[at];
                sums *= moment.step;
                while self.moments[oldest].expires <= at {
                    let leaving = f64x8::load_array(simd, self.counts[oldest].0);
                    sums -= leaving * self.moments[oldest].remainder;
                    live -= leaving;
                    oldest += 1;
                }
                // Counts are exact, so they clear the rounding that would otherwise pass for an edge.
                sums = live.simd_eq(zero).select(zero, sums);
                let arriving = f64x8::load_array(simd, self.counts[at].0);
                let weights = sums + arriving * tie;
                for &node in &self.node_of_event[moment.events.clone()] {
                    let cell = &mut self.cells[node as usize].0;
                    (f64x8::load_array(simd, *cell) + weights).store_array(cell);
                }
                sums += arriving;
                live += arriving;
                totals += arriving;
            }
        }
        totals.to_array()
    }

    /// Lists, in order, nodes that include every one with weight from the block.
    #[inline(always)]
    fn find_reached(&mut self) {
        let events =
            |stretch: &Range<usize>| self.moments[stretch.start].events.start..self.moments[stretch.end - 1].events.end;
        let swept: usize = self.stretches.iter().map(|stretch| events(stretch).len()).sum();
        self.reached.clear();
        if 4 * swept >= self.code_of_node.len() {
            self.reached.extend(0..self.code_of_node.len() as u32);
        } else {
            self.reached.extend(self.stretches.iter().flat_map(|stretch| &self.node_of_event[events(stretch)]));
            self.reached.sort_unstable();
            self.reached.dedup();
        }
    }

    #[inline(always)]
    fn append_fan(&mut self, lane: usize, out: &mut Edges) {
        let nodes = self.code_of_node.len();
        let (codes, cells) = (&self.code_of_node[..nodes], &self.cells[..nodes]);
        let (targets, weights) = (&mut self.fan_targets[..nodes], &mut self.fan_weights[..nodes]);
        let mut kept = 0;
        // Writing always and advancing sometimes avoids a branch that cannot be predicted.
        for &node in &self.reached {
            let weight = cells[node as usize].0[lane];
            targets[kept] = codes[node as usize];
            weights[kept] = weight;
            kept += usize::from(weight >= f64::MIN_POSITIVE);
        }
        let length = self.node_of_event.len() as f64;
        out.targets.extend_from_slice(&targets[..kept]);
        out.weights.extend(weights[..kept].iter().map(|weight| weight / length));
    }
}

fn grow<T: Clone>(buffer: &mut Vec<T>, length: usize, fill: T) {
    if buffer.len() < length {
        buffer.resize(length, fill);
    }
}
