//! Builds a graph from a history without listing its pairs of events.
//!
//! The history's codes are taken as sources in blocks of eight, one to a SIMD lane, and the history is swept once for
//! each block. A lane holds a sliding-window sum: the decayed weight of its source's events within the last `delta`.
//! Each event adds those sums to the cell of its code, which ends up with the block's edge weights to that code.
//!
//! A sweep skips the times at which every lane's window is empty. So the cost is bounded both by the pairs within
//! `delta` and by events × codes / 8, and the working memory by the events.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f64x8, prelude::*, u64x8};

use super::decay::Decay;
use super::edges::{Edges, Fan};
use super::event::Event;
use crate::{Error, Result, Rows};

/// The limit on the edges of one sample's graph, which can have as many as the square of its codes.
pub const MAX_EDGES_PER_SAMPLE: usize = 50_000_000;

const LANES: usize = 8;
/// The entry in `node_of_code` of a code that the history does not have.
const UNSEEN: u32 = u32::MAX;

/// Appends the graph of each of `samples` to `out`.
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
    /// The positions in the history of the events at this time.
    events: Range<usize>,
    /// The factor by which a weight decays between the previous moment and this one.
    decay_since_previous: f64,
    /// The first moment that is more than `delta` after this one.
    expires: usize,
    /// The factor by which a weight decays between this moment and `expires`.
    decay_at_expiry: f64,
}

/// One number for each source of a block.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f64; LANES]);

/// How the windows of a block's sources change at one moment.
#[derive(Clone, Copy, Default)]
struct WindowChange {
    /// The number of events that enter the window.
    arriving: Lanes,
    /// The number of events that leave the window.
    leaving: Lanes,
    /// The decayed weight of the events that leave.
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
    /// Each event's moment and lane, sorted by block of sources and then by time.
    arrivals: Vec<(u32, u8)>,
    /// The end of each block's range of `arrivals`.
    block_ends: Vec<usize>,
    /// The current block's change at each moment.
    changes: Vec<WindowChange>,
    /// The ranges of moments at which some window of the current block is not empty.
    active_ranges: Vec<Range<usize>>,
    /// For each node, the weights of the edges to it from the current block, before division by the history's length.
    cells: Vec<Lanes>,
    /// The nodes that the current block may have edges to, in order.
    reached: Vec<u32>,
    /// For each source, a bit for each of `reached` that it has an edge to.
    edge_bits: Vec<[u64; LANES]>,
}

impl Sweep {
    /// Numbers the history's distinct codes, in order, as nodes.
    fn number_codes(&mut self, history: &[Event]) {
        for code in self.code_of_node.drain(..) {
            self.node_of_code[code as usize] = UNSEEN;
        }
        let codes = history.iter().map(|event| event.code as usize + 1).max().unwrap_or(0);
        grow_to(&mut self.node_of_code, codes, UNSEEN);
        self.code_of_node.resize(history.len(), 0);
        // Every code is written, but `nodes` moves on only past a new one, which avoids a branch.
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
        grow_to(&mut self.cells, nodes, Lanes::default());
    }

    /// Groups the events by time, and finds when each group leaves the window.
    fn find_moments(&mut self, history: &[Event], decay: &Decay) {
        let decay_between = |earlier: i64, later: i64| (-decay.axis.gap(earlier, later) / decay.r).exp();
        self.moments.clear();
        self.moment_of_event.clear();
        for (event, &Event { time, .. }) in history.iter().enumerate() {
            match self.moments.last_mut() {
                Some(last) if last.time == time => last.events.end += 1,
                last => {
                    let decay_since_previous = last.map_or(0.0, |last| decay_between(last.time, time));
                    self.moments.push(Moment {
                        time,
                        events: event..event + 1,
                        decay_since_previous,
                        expires: 0,
                        decay_at_expiry: 0.0,
                    });
                }
            }
            self.moment_of_event.push(self.moments.len() as u32 - 1);
        }
        let mut expires = 0;
        for index in 0..self.moments.len() {
            let time = self.moments[index].time;
            while self.moments.get(expires).is_some_and(|later| decay.axis.within(time, later.time, decay.delta)) {
                expires += 1;
            }
            self.moments[index].expires = expires;
            self.moments[index].decay_at_expiry =
                self.moments.get(expires).map_or(0.0, |later| decay_between(time, later.time));
        }
        grow_to(&mut self.changes, self.moments.len() + 1, WindowChange::default());
    }

    /// Fills `arrivals` and `block_ends` by a counting sort.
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
        grow_to(&mut self.arrivals, self.node_of_event.len(), (0, 0));
        for (&node, &moment) in self.node_of_event.iter().zip(&self.moment_of_event) {
            let slot = &mut self.block_ends[node as usize / LANES];
            self.arrivals[*slot] = (moment, (node as usize % LANES) as u8);
            *slot += 1;
        }
    }

    /// Sweeps the prepared history once for each block of sources, and appends the edges to `out`.
    #[inline(always)]
    fn append_graph<S: Simd>(&mut self, simd: S, sample: usize, tie_share: f64, out: &mut Edges) -> Result<()> {
        let first_edge = out.targets.len();
        let mut start = 0;
        for block in 0..self.block_ends.len() {
            self.load_block(start..self.block_ends[block]);
            start = self.block_ends[block];
            let event_counts = self.accumulate(simd, tie_share);
            let sources = block * LANES..self.code_of_node.len().min((block + 1) * LANES);
            // The sweep treated each event as tied with itself, but that pair counts in full.
            for node in sources.clone() {
                let lane = node % LANES;
                self.cells[node].0[lane] += (1.0 - tie_share) * event_counts[lane];
            }
            self.find_reached();
            let edge_counts = self.find_edges(simd);
            let mut next = out.targets.len();
            out.targets.resize(next + edge_counts.iter().sum::<usize>(), 0);
            out.weights.resize(out.targets.len(), 0.0);
            for (lane, source) in sources.enumerate() {
                let edges = next..next + edge_counts[lane];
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

    /// Fills `changes` and `active_ranges` from one block's range of `arrivals`.
    #[inline(always)]
    fn load_block(&mut self, arrivals: Range<usize>) {
        self.active_ranges.clear();
        for &(moment, lane) in &self.arrivals[arrivals] {
            let moment = moment as usize;
            // The remainder changes nothing, but lets the compiler drop the bounds checks.
            let lane = usize::from(lane) % LANES;
            let Moment { expires, decay_at_expiry, .. } = self.moments[moment];
            self.changes[moment].arriving.0[lane] += 1.0;
            self.changes[expires].leaving.0[lane] += 1.0;
            self.changes[expires].leaving_weight.0[lane] += decay_at_expiry;
            match self.active_ranges.last_mut() {
                Some(range) if moment <= range.end => range.end = expires,
                _ => self.active_ranges.push(moment..expires),
            }
        }
    }

    /// Fills `cells`, clears `changes`, and returns each source's number of events.
    #[inline(always)]
    fn accumulate<S: Simd>(&mut self, simd: S, tie_share: f64) -> [f64; LANES] {
        let zero = f64x8::splat(simd, 0.0);
        let mut event_counts = zero;
        for range in &self.active_ranges {
            // Each lane has the decayed weight, and the number, of the events in its window.
            let mut sums = zero;
            let mut in_window = zero;
            for (moment, change) in self.moments[range.clone()].iter().zip(&mut self.changes[range.clone()]) {
                let arriving = take(simd, &mut change.arriving);
                in_window -= take(simd, &mut change.leaving);
                sums = sums * moment.decay_since_previous - take(simd, &mut change.leaving_weight);
                // Counts are exact, so they clear the rounding that would otherwise pass for an edge.
                sums = in_window.simd_eq(zero).select(zero, sums);
                (sums + arriving * tie_share).store_array(&mut change.weights.0);
                sums += arriving;
                in_window += arriving;
                event_counts += arriving;
            }
            self.changes[range.end] = WindowChange::default();
            let events = events_of(&self.moments, range);
            for (&node, &moment) in self.node_of_event[events.clone()].iter().zip(&self.moment_of_event[events]) {
                let cell = &mut self.cells[node as usize].0;
                let weights = f64x8::load_array(simd, self.changes[moment as usize].weights.0);
                (f64x8::load_array(simd, *cell) + weights).store_array(cell);
            }
        }
        event_counts.to_array()
    }

    /// Fills `reached` with the nodes of the swept events, or with all nodes if that is cheaper than sorting those.
    #[inline(always)]
    fn find_reached(&mut self) {
        let events = |range| events_of(&self.moments, range);
        let swept_events: usize = self.active_ranges.iter().map(|range| events(range).len()).sum();
        self.reached.clear();
        if 4 * swept_events >= self.code_of_node.len() {
            self.reached.extend(0..self.code_of_node.len() as u32);
        } else {
            self.reached.extend(self.active_ranges.iter().flat_map(|range| &self.node_of_event[events(range)]));
            self.reached.sort_unstable();
            self.reached.dedup();
        }
    }

    /// Fills `edge_bits`, and returns each source's number of edges.
    #[inline(always)]
    fn find_edges<S: Simd>(&mut self, simd: S) -> [usize; LANES] {
        let mut edge_counts = [0; LANES];
        self.edge_bits.clear();
        for nodes in self.reached.chunks(64) {
            let mut bits = u64x8::splat(simd, 0);
            // This is the bit of the current node, which doubling moves on to the next.
            let mut bit = u64x8::splat(simd, 1);
            for &node in nodes {
                let has_weight = f64x8::load_array(simd, self.cells[node as usize].0).simd_ge(f64::MIN_POSITIVE);
                bits = has_weight.select(bits | bit, bits);
                bit += bit;
            }
            edge_counts.iter_mut().zip(bits.to_array()).for_each(|(count, bits)| *count += bits.count_ones() as usize);
            self.edge_bits.push(bits.to_array());
        }
        edge_counts
    }

    /// Writes the edges of the source in `lane`. The slices have room for exactly those.
    #[inline(always)]
    fn write_fan(&self, lane: usize, mut targets: &mut [u32], mut weights: &mut [f64]) {
        let history_length = self.node_of_event.len() as f64;
        for (bits, nodes) in self.edge_bits.iter().zip(self.reached.chunks(64)) {
            let mut bits = bits[lane];
            let count = bits.count_ones() as usize;
            for (target, weight) in targets.iter_mut().zip(&mut *weights).take(count) {
                let node = nodes[bits.trailing_zeros() as usize] as usize;
                bits &= bits - 1;
                (*target, *weight) = (self.code_of_node[node], self.cells[node].0[lane] / history_length);
            }
            (targets, weights) = (&mut targets[count..], &mut weights[count..]);
        }
    }
}

/// Loads `lanes` and leaves zeros in their place.
#[inline(always)]
fn take<S: Simd>(simd: S, lanes: &mut Lanes) -> f64x8<S> {
    f64x8::load_array(simd, std::mem::take(lanes).0)
}

/// The positions in the history of the events of a range of moments, which must not be empty.
#[inline(always)]
fn events_of(moments: &[Moment], range: &Range<usize>) -> Range<usize> {
    moments[range.start].events.start..moments[range.end - 1].events.end
}

fn grow_to<T: Clone>(buffer: &mut Vec<T>, minimum_length: usize, fill: T) {
    if buffer.len() < minimum_length {
        buffer.resize(minimum_length, fill);
    }
}
