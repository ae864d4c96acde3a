//! Small summaries.

/// The mean and the standard deviation.
pub fn mean_and_spread(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
}

/// Marks the `most` largest of `uses`, leaving out zeros. The earlier of equals wins.
pub fn most_used(uses: &[u64], most: usize) -> Vec<bool> {
    let mut order: Vec<_> = (0..uses.len()).filter(|&at| uses[at] > 0).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(uses[at]));
    let mut kept = vec![false; uses.len()];
    order.into_iter().take(most).for_each(|at| kept[at] = true);
    kept
}

/// Each kept item's position among those kept, and their number.
pub fn ranks_of(kept: &[bool]) -> (Vec<Option<u32>>, usize) {
    let mut count = 0;
    let mut next = || {
        count += 1;
        count - 1
    };
    (kept.iter().map(|kept| kept.then(&mut next)).collect(), count as usize)
}
