//! Builds a graph by sweeping a history once for every eight source codes, one to a SIMD lane.
//!
//! A lane holds the decayed sum of its source's events within `delta`, and each event adds those sums to its own
//! code's cell. A sweep skips the stretches where all its sources are out of reach. So the cost is bounded both by
//! the pairs within `delta` and by events × codes / 8, and the working memory by the events.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*, u64x8};

use super::{Decay, Edges, Event, Fan};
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

/// What happens to a block's sources at one moment.
#[derive(Clone, Copy, Default)]
struct Change {
    arriving: Lanes,
    /// The events that pass out of reach, and what is left of their weight.
    leaving: Lanes,
    leaving_weight: Lanes,
    /// What each event of the moment gets from each source.
    weights: Lanes,
}

/// Working memory, reused from one history to the next. A node is a code's rank among the history's codes.
#[derive(Default)]
struct Sweep {
    node_of_code: Vec<u32>,
    code_of_node: Vec<u32>,
    node_of_event: Vec<u32>,
    moment_of_event: Vec<u32>,
    moments: Vec<Moment>,
    /// Each event's moment and lane, by block of sources and then by time.
    arrivals: Vec<(u32, u8)>,
    block_ends: Vec<usize>,
    /// For the block in hand: its changes, the moments in its reach, and its weights to each node.
    changes: Vec<Change>,
    stretches: Vec<Range<usize>>,
    cells: Vec<Lanes>,
    reached: Vec<u32>,
    /// For each source, a bit for each of `reached` that it has an edge to.
    edge_bits: Vec<[u64; LANES]>,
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
    }

    fn find_moments(&mut self, history: &[Event], decay: &Decay) {
        let decay_between = |earlier: i64, later: i64| (-decay.axis.gap(earlier, later) / decay.r).exp();
        self.moments.clear();
        self.moment_of_event.clear();
        for (event, &Event { time, .. }) in history.iter().enumerate() {
            match self.moments.last_mut() {
                Some(last) if last.time == time => last.events.end += 1,
                last => {
                    let step = last.map_or(0.0, |last| decay_between(last.time, time));
                    self.moments.push(Moment { time, events: event..event + 1, step, expires: 0, remainder: 0.0 });
                }
            }
            self.moment_of_event.push(self.moments.len() as u32 - 1);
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
        grow(&mut self.changes, self.moments.len() + 1, Change::default());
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
        for (&node, &moment) in self.node_of_event.iter().zip(&self.moment_of_event) {
            let slot = &mut self.block_ends[node as usize / LANES];
            self.arrivals[*slot] = (moment, (node as usize % LANES) as u8);
            *slot += 1;
        }
    }

    #[inline(always)]
    fn append_graph<S: Simd>(&mut self, simd: S, sample: usize, tie: f64, out: &mut Edges) -> Result<()> {
        let first_edge = out.targets.len();
        let mut start = 0;
        for block in 0..self.block_ends.len() {
            self.load_block(start..self.block_ends[block]);
            start = self.block_ends[block];
            let totals = self.accumulate(simd, tie);
            let sources = block * LANES..self.code_of_node.len().min((block + 1) * LANES);
            // The sweep treated each event as tied with itself, but that pair counts in full.
            sources.clone().for_each(|own| self.cells[own].0[own % LANES] += (1.0 - tie) * totals[own % LANES]);
            self.find_reached();
            let counts = self.find_edges(simd);
            let mut next = out.targets.len();
            out.targets.resize(next + counts.iter().sum::<usize>(), 0);
            out.weights.resize(out.targets.len(), 0.0);
            for (lane, source) in sources.enumerate() {
                let edges = next..next + counts[lane];
                next = edges.end;
                self.write_fan(lane, &mut out.targets[edges.clone()], &mut out.weights[edges.clone()]);
                out.fans.push(Fan { sample: sample as u32, source: self.code_of_node[source], edges });
            }
            self.reached.iter().for_each(|&node| self.cells[node as usize] = Lanes::default());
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
            let (at, lane) = (at as usize, usize::from(lane) % LANES);
            let Moment { expires, remainder, .. } = self.moments[at];
            self.changes[at].arriving.0[lane] += 1.0;
            self.changes[expires].leaving.0[lane] += 1.0;
            self.changes[expires].leaving_weight.0[lane] += remainder;
            match self.stretches.last_mut() {
                Some(stretch) if at <= stretch.end => stretch.end = expires,
                _ => self.stretches.push(at..expires),
            }
        }
    }

    /// Fills `cells`, clears `changes`, and returns each source's number of events.
    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, simd: S, tie: f64) -> [f64; LANES] {
        let zero = f64x8::splat(simd, 0.0);
        let mut totals = zero;
        for stretch in &self.stretches {
            let (mut sums, mut live) = (zero, zero);
            for (moment, change) in self.moments[stretch.clone()].iter().zip(&mut self.changes[stretch.clone()]) {
                let arriving = take(simd, &mut change.arriving);
                live -= take(simd, &mut change.leaving);
                sums = sums * moment.step - take(simd, &mut change.leaving_weight);
                // Counts are exact, so they clear the rounding that would otherwise pass for an edge.
                sums = live.simd_eq(zero).select(zero, sums);
                (sums + arriving * tie).store_array(&mut change.weights.0);
                sums += arriving;
                live += arriving;
                totals += arriving;
            }
            self.changes[stretch.end] = Change::default();
            let events = events_of(&self.moments, stretch);
            for (&node, &moment) in self.node_of_event[events.clone()].iter().zip(&self.moment_of_event[events]) {
                let cell = &mut self.cells[node as usize].0;
                let weights = f64x8::load_array(simd, self.changes[moment as usize].weights.0);
                (f64x8::load_array(simd, *cell) + weights).store_array(cell);
            }
        }
        totals.to_array()
    }

    /// Lists, in order, nodes that include every one with weight from the block.
    #[inline(always)]
    fn find_reached(&mut self) {
        let events = |stretch| events_of(&self.moments, stretch);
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

    /// Fills `edge_bits`, and returns each source's number of edges.
    #[inline(always)]
    fn find_edges<S: Simd>(&mut self, simd: S) -> [usize; LANES] {
        let mut counts = [0; LANES];
        self.edge_bits.clear();
        for nodes in self.reached.chunks(64) {
            let (mut bits, mut bit) = (u64x8::splat(simd, 0), u64x8::splat(simd, 1));
            for &node in nodes {
                let weighs = f64x8::load_array(simd, self.cells[node as usize].0).simd_ge(f64::MIN_POSITIVE);
                bits = weighs.select(bits | bit, bits);
                bit += bit;
            }
            counts.iter_mut().zip(bits.to_array()).for_each(|(count, bits)| *count += bits.count_ones() as usize);
            self.edge_bits.push(bits.to_array());
        }
        counts
    }

    #[inline(always)]
    fn write_fan(&self, lane: usize, mut targets: &mut [u32], mut weights: &mut [f64]) {
        let length = self.node_of_event.len() as f64;
        for (bits, nodes) in self.edge_bits.iter().zip(self.reached.chunks(64)) {
            let mut bits = bits[lane];
            let count = bits.count_ones() as usize;
            for (target, weight) in targets.iter_mut().zip(&mut *weights).take(count) {
                let node = nodes[bits.trailing_zeros() as usize] as usize;
                bits &= bits - 1;
                (*target, *weight) = (self.code_of_node[node], self.cells[node].0[lane] / length);
            }
            (targets, weights) = (&mut targets[count..], &mut weights[count..]);
        }
    }
}

#[inline(always)]
fn take<S: Simd>(simd: S, lanes: &mut Lanes) -> f64x8<S> {
    f64x8::load_array(simd, std::mem::take(lanes).0)
}

#[inline(always)]
fn events_of(moments: &[Moment], stretch: &Range<usize>) -> Range<usize> {
    moments[stretch.start].events.start..moments[stretch.end - 1].events.end
}

fn grow<T: Clone>(buffer: &mut Vec<T>, length: usize, fill: T) {
    if buffer.len() < length {
        buffer.resize(length, fill);
    }
}
