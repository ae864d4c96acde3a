//! Finds the times at which one kind of event is followed by another, for the SQL function `event_pairs`.

use crate::time::Axis;

/// Yields each pair of a time in `firsts` and a strictly later time in `seconds` that are at most `within` apart, with
/// no time in `blockers` strictly between them. All three lists must be sorted and have no repeats.
pub fn event_pairs(
    [firsts, seconds, blockers]: [Vec<i64>; 3],
    axis: Axis,
    within: f64,
) -> impl Iterator<Item = (i64, i64)> {
    firsts.into_iter().flat_map(move |first| {
        let first_later = |times: &[i64]| times.partition_point(|&time| time <= first);
        let next_blocker = blockers.get(first_later(&blockers)).copied().unwrap_or(i64::MAX);
        let paired = seconds[first_later(&seconds)..]
            .iter()
            .take_while(|&&second| second <= next_blocker && axis.within(first, second, within));
        paired.map(|&second| (first, second)).collect::<Vec<_>>()
    })
}
