//! The step in `A`: the point of the signatures' convex hull that is nearest to a graph.
//!
//! Minimises `½a'Ga − pull·a` over the simplex, exactly, by Wolfe's active-set method. The support stays affinely
//! independent, so equal or empty signatures do no harm.

use ndarray::Array2;

/// What all samples share: `G = BB'`.
pub struct Hull {
    gram: Vec<f64>,
    k: usize,
    /// Added to every entry of `G`. That changes nothing on the simplex, and makes `G` definite on a support.
    lift: f64,
}

impl Hull {
    pub fn new(gram: &Array2<f64>) -> Self {
        let mut norms: Vec<_> = gram.diag().iter().copied().filter(|&norm| norm > 0.0).collect();
        norms.sort_unstable_by(f64::total_cmp);
        let lift = norms.get(norms.len() / 2).copied().unwrap_or(1.0);
        Self { gram: gram.iter().copied().collect(), k: gram.nrows(), lift }
    }

    #[inline(always)]
    fn row(&self, k: usize) -> &[f64] {
        &self.gram[k * self.k..][..self.k]
    }
}

/// One thread's working memory.
pub struct Simplex<'a> {
    hull: &'a Hull,
    support: Vec<usize>,
    /// The Cholesky factor of the support's lifted `G`, in packed rows, with the diagonal inverted.
    factor: Vec<f64>,
    /// The factor's inverse applied to ones, and to the pull.
    ones: Vec<f64>,
    pulls: Vec<f64>,
    target: Vec<f64>,
    gradient: Vec<f64>,
    displaced: Vec<usize>,
}

impl<'a> Simplex<'a> {
    pub fn new(hull: &'a Hull) -> Self {
        let [factor, ones, pulls, target, gradient] = Default::default();
        Self { hull, support: Vec::new(), displaced: Vec::new(), factor, ones, pulls, target, gradient }
    }

    /// Starts from `a`, or from the nearest signature if `a` is all zero. Returns the minimum.
    #[inline(always)]
    pub fn solve(&mut self, pull: &[f64], a: &mut [f64]) -> f64 {
        self.start(pull, a);
        let mut best = f64::INFINITY;
        loop {
            while !self.step_to_target(pull, a) {}
            let (curvature, attraction) = self.find_gradient(pull, a);
            let value = 0.5 * curvature - attraction;
            // On the support the gradient is level, so only a signature below that level can improve the point.
            let threshold = curvature - attraction - 1e-11 * (curvature + attraction.abs());
            let mut entering = (threshold, None);
            for (k, &slope) in self.gradient.iter().enumerate() {
                if slope < entering.0 && a[k] == 0.0 {
                    entering = (slope, Some(k));
                }
            }
            // Rounding alone can keep a round from improving, and must not make it repeat.
            let improved = value < best;
            if !(improved && entering.1.is_some_and(|k| self.admit(k, pull))) {
                return value;
            }
            best = value;
        }
    }

    #[inline(always)]
    fn start(&mut self, pull: &[f64], a: &mut [f64]) {
        self.displaced.clear();
        self.displaced.extend((0..a.len()).filter(|&k| a[k] > 0.0));
        if self.displaced.is_empty() {
            let value = |k: usize| 0.5 * self.hull.row(k)[k] - pull[k];
            let nearest = (0..a.len()).min_by(|&i, &j| value(i).total_cmp(&value(j))).unwrap_or(0);
            a[nearest] = 1.0;
            self.displaced.push(nearest);
        }
        self.refactor(0, pull, a);
    }

    /// Keeps the first `kept` of the support, and admits the displaced signatures after them.
    #[inline(always)]
    fn refactor(&mut self, kept: usize, pull: &[f64], a: &mut [f64]) {
        self.support.truncate(kept);
        self.ones.truncate(kept);
        self.pulls.truncate(kept);
        self.factor.truncate(kept * (kept + 1) / 2);
        for at in 0..self.displaced.len() {
            let k = self.displaced[at];
            if !self.admit(k, pull) {
                a[self.support[0]] += std::mem::take(&mut a[k]);
            }
        }
    }

    /// Adds a signature to the support, unless it lies in the support's affine hull.
    #[inline(always)]
    fn admit(&mut self, k: usize, pull: &[f64]) -> bool {
        let gram = self.hull.row(k);
        let start = self.factor.len();
        self.factor.extend(self.support.iter().map(|&j| gram[j] + self.hull.lift));
        let (mut rows, new) = self.factor.split_at_mut(start);
        let whole = gram[k] + self.hull.lift;
        let (mut pivot, mut one, mut own_pull) = (whole, 1.0, pull[k]);
        for i in 0..new.len() {
            let (row, later) = rows.split_at_mut(i + 1);
            rows = later;
            let entry = row[..i].iter().zip(&new[..i]).fold(new[i], |rest, (x, y)| rest - x * y) * row[i];
            new[i] = entry;
            pivot -= entry * entry;
            one -= entry * self.ones[i];
            own_pull -= entry * self.pulls[i];
        }
        if pivot <= 1e-12 * whole {
            self.factor.truncate(start);
            return false;
        }
        let inverse = 1.0 / pivot.sqrt();
        self.factor.push(inverse);
        self.ones.push(one * inverse);
        self.pulls.push(own_pull * inverse);
        self.support.push(k);
        true
    }

    /// Moves towards the best point of the support's affine hull. If a coefficient reaches zero first, its
    /// signature leaves the support, and the answer is `false`.
    #[inline(always)]
    fn step_to_target(&mut self, pull: &[f64], a: &mut [f64]) -> bool {
        if let [only] = self.support[..] {
            a[only] = 1.0;
            return true;
        }
        self.find_target();
        let mut blocked: Option<(f64, usize)> = None;
        for (at, (&k, &target)) in self.support.iter().zip(&self.target).enumerate() {
            if target <= 0.0 {
                let reach = if a[k] > 0.0 { a[k] / (a[k] - target) } else { 0.0 };
                if blocked.is_none_or(|(shortest, _)| reach < shortest) {
                    blocked = Some((reach, at));
                }
            }
        }
        let Some((reach, leaving)) = blocked else {
            let total: f64 = self.target.iter().sum();
            self.support.iter().zip(&self.target).for_each(|(&k, target)| a[k] = target / total);
            return true;
        };
        for (&k, target) in self.support.iter().zip(&self.target) {
            a[k] = (a[k] + reach * (target - a[k])).max(0.0);
        }
        a[self.support[leaving]] = 0.0;
        self.displaced.clear();
        self.displaced.extend_from_slice(&self.support[leaving + 1..]);
        self.refactor(leaving, pull, a);
        false
    }

    #[inline(always)]
    fn find_target(&mut self) {
        let pairs = self.ones.iter().zip(&self.pulls);
        let (norm, along) = pairs.clone().fold((0.0, 0.0), |(n, s), (one, pull)| (n + one * one, s + one * pull));
        let multiplier = (1.0 - along) / norm;
        self.target.clear();
        self.target.extend(pairs.map(|(one, pull)| pull + multiplier * one));
        for i in (0..self.support.len()).rev() {
            let row = &self.factor[i * (i + 1) / 2..][..=i];
            let solved = self.target[i] * row[i];
            self.target[i] = solved;
            self.target[..i].iter_mut().zip(row).for_each(|(rest, entry)| *rest -= solved * entry);
        }
    }

    /// Also returns `a'Ga` and `pull·a`.
    #[inline(always)]
    fn find_gradient(&mut self, pull: &[f64], a: &[f64]) -> (f64, f64) {
        self.gradient.clear();
        self.gradient.extend(pull.iter().map(|pull| -pull));
        for &k in &self.support {
            let share = a[k];
            self.gradient.iter_mut().zip(self.hull.row(k)).for_each(|(slope, entry)| *slope += share * entry);
        }
        self.support.iter().fold((0.0, 0.0), |(curvature, attraction), &k| {
            (curvature + a[k] * (self.gradient[k] + pull[k]), attraction + a[k] * pull[k])
        })
    }
}
