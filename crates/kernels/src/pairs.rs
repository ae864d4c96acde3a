//! One kind of event followed by another.

use crate::time::Axis;

/// Each pair of a first time and a strictly later second time, at most `within` apart, with no blocker strictly
/// between them. All three lists rise, and have no repeats.
pub fn event_pairs(
    [firsts, seconds, blockers]: [Vec<i64>; 3],
    axis: Axis,
    within: f64,
) -> impl Iterator<Item = (i64, i64)> {
    firsts.into_iter().flat_map(move |first| {
        let after = |times: &[i64]| times.partition_point(|&time| time <= first);
        let limit = blockers.get(after(&blockers)).copied().unwrap_or(i64::MAX);
        let reached = seconds[after(&seconds)..]
            .iter()
            .take_while(|&&second| second <= limit && axis.within(first, second, within));
        reached.map(|&second| (first, second)).collect::<Vec<_>>()
    })
}
