//! Small summaries of slices that several kernels share: moments, and choosing and renumbering the commonest codes.

/// Returns the mean and the population standard deviation.
pub fn mean_and_spread(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt())
}

/// Marks the `limit` largest counts in `uses`. A zero is never marked, and a tie goes to the earlier position.
pub fn most_used(uses: &[u64], limit: usize) -> Vec<bool> {
    let mut order: Vec<_> = (0..uses.len()).filter(|&index| uses[index] > 0).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(uses[index]));
    let mut kept = vec![false; uses.len()];
    order.into_iter().take(limit).for_each(|index| kept[index] = true);
    kept
}

/// Renumbers the items that are `kept` from 0, in order. Returns each item's new number, and how many were kept.
pub fn renumber_kept(kept: &[bool]) -> (Vec<Option<u32>>, usize) {
    let mut count = 0;
    let mut next_number = || {
        count += 1;
        count - 1
    };
    (kept.iter().map(|is_kept| is_kept.then(&mut next_number)).collect(), count as usize)
}

/// The given quantiles of those `values` that are above zero. There are none if no value is.
pub fn positive_quantiles(values: impl Iterator<Item = f64>, shares: &[f64]) -> Vec<f64> {
    let mut positive: Vec<_> = values.filter(|&value| value > 0.0).collect();
    if positive.is_empty() {
        return Vec::new();
    }
    let count = positive.len() as f64;
    shares.iter().map(|share| *positive.select_nth_unstable_by((share * count) as usize, f64::total_cmp).1).collect()
}

/// Cuts `sorted` values into at most `max_bins` bins of about equal size. A value goes in the first bin whose cut point is not
/// below it, or in the last. Each cut point is halfway between two distinct values.
pub fn cut_points(sorted: &[f64], max_bins: usize) -> Vec<f64> {
    let mut cuts = Vec::new();
    let mut bin_start = 0;
    let mut distinct_left = sorted.chunk_by(|a, b| a == b).count();
    for position in (1..sorted.len()).filter(|&position| sorted[position - 1] < sorted[position]) {
        let bins_left = max_bins - cuts.len();
        let is_full = (position - bin_start) * bins_left >= sorted.len() - bin_start;
        if is_full || distinct_left <= bins_left {
            cuts.push(sorted[position - 1].midpoint(sorted[position]));
            bin_start = position;
        }
        distinct_left -= 1;
    }
    cuts
}

/// The values that `percent` of `values` are below, and above. There are none for a flag or a grade, or for few values.
pub fn central_range(values: &mut [f64], percent: usize) -> Option<[f64; 2]> {
    const FEWEST_VALUES: usize = 50;
    const MOST_GRADES: usize = 10;
    values.sort_unstable_by(f64::total_cmp);
    let tail = values.len() * percent / 100;
    let central = &values[tail..values.len() - tail];
    (values.len() >= FEWEST_VALUES && central.chunk_by(|a, b| a == b).count() > MOST_GRADES)
        .then(|| [central[0], central[central.len() - 1]])
}

/// Limits that lie a little beyond all `values` but the outliers. An outlier is further from the central 96% than that is wide.
pub fn outlier_limits(values: &mut [f64]) -> Option<[f64; 2]> {
    let [low, high] = central_range(values, 2)?;
    let width = high - low;
    let least = values.iter().find(|&&value| value >= low - width)?;
    let greatest = values.iter().rfind(|&&value| value <= high + width)?;
    Some([least - width / 10.0, greatest + width / 10.0])
}

/// Rounds a number to a few significant digits, so that it can stand in a name or a sentence.
pub fn to_significant_digits(number: f64, digits: usize) -> f64 {
    format!("{number:.0$e}", digits - 1).parse().unwrap_or(number)
}
