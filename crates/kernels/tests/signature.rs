use ndarray::{Array1, Array2, Axis};
use phenosql_kernels::graph::{Edge, Graphs};
use phenosql_kernels::signature::{Fit, Options, Signatures, fit, project};
use phenosql_kernels::{Control, Error, Result, Unlimited};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Gamma;

/// Column `j` is the edge `(j / codes, j % codes)`.
fn graphs(dense: &Array2<f64>, codes: usize) -> Graphs {
    let edge = |(j, &weight): (usize, &f64)| Edge { source: (j / codes) as u32, target: (j % codes) as u32, weight };
    let rows =
        dense.rows().into_iter().map(|row| row.into_iter().enumerate().map(edge).filter(|edge| edge.weight > 0.0));
    Graphs::Stored(rows.collect())
}

fn options(k: usize) -> Options {
    Options { k, sparsity: 0.0, min_patients: 1, max_edges: 500_000, max_iter: 200, tol: 1e-4, seed: 0 }
}

fn fitted(dense: &Array2<f64>, codes: usize, options: &Options) -> Fit {
    fit(&graphs(dense, codes), &(0..dense.nrows() as u32).collect::<Vec<_>>(), codes, options, &Unlimited).unwrap()
}

fn bases(signatures: &Signatures, codes: usize) -> Array2<f64> {
    let mut dense = Array2::zeros((signatures.weights.ncols(), codes * codes));
    for (&(source, target), weights) in signatures.edges.iter().zip(signatures.weights.rows()) {
        dense.column_mut(source as usize * codes + target as usize).assign(&weights.mapv(f64::from));
    }
    dense
}

fn coefficients(dense: &Array2<f64>, codes: usize, signatures: &Signatures) -> Array2<f64> {
    let same: Vec<_> = (0..codes as u32).map(Some).collect();
    project(&graphs(dense, codes), codes, signatures, &same, &Unlimited).unwrap().coefficients
}

fn mixtures(rng: &mut ChaCha8Rng, samples: usize, k: usize, concentration: f64) -> Array2<f64> {
    let raw = Array2::from_shape_simple_fn((samples, k), || rng.sample(Gamma::new(concentration, 1.0).unwrap()));
    &raw / &raw.sum_axis(Axis(1)).insert_axis(Axis(1))
}

fn sparse(rng: &mut ChaCha8Rng, shape: (usize, usize), density: f64) -> Array2<f64> {
    Array2::from_shape_simple_fn(shape, || if rng.random_bool(density) { rng.random::<f64>() } else { 0.0 })
}

fn objective(dense: &Array2<f64>, codes: usize, signatures: &Signatures, sparsity: f64) -> f64 {
    let b = bases(signatures, codes);
    let error = (dense - coefficients(dense, codes, signatures).dot(&b)).pow2().sum() / dense.pow2().sum();
    error / 2.0 + sparsity * (b.sum() / b.nrows() as f64) / (dense.sum() / dense.nrows() as f64)
}

#[test]
fn seven_planted_bases_are_recovered() {
    for seed in 0..6 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut planted = Array2::from_shape_simple_fn((7, 2500), || 0.1 * rng.random::<f64>());
        let blocks = rand::seq::index::sample(&mut rng, 25, 11);
        for (number, block) in blocks.iter().enumerate() {
            for cell in 0..100 {
                planted[[number % 7, (block / 5 * 10 + cell / 10) * 50 + block % 5 * 10 + cell % 10]] = rng.random();
            }
        }
        let dense = mixtures(&mut rng, 1000, 7, if seed % 2 == 0 { 1.0 } else { 0.3 }).dot(&planted);
        let fit = fitted(&dense, 50, &Options { seed, ..options(7) });
        assert!(fit.converged && fit.relative_error < 1e-3, "seed {seed}: error {}", fit.relative_error);

        let unit = |row: Array1<f64>| &row / row.dot(&row).sqrt();
        let found = bases(&fit.signatures, 50);
        for truth in planted.rows() {
            let cosines = found.rows().into_iter().map(|own| unit(own.to_owned()).dot(&unit(truth.to_owned())));
            let best = cosines.fold(0.0, f64::max);
            assert!(best > 0.98, "seed {seed}: the nearest signature has cosine {best}");
        }
    }
}

/// A point of the simplex is optimal exactly when no vertex has a lower slope than the point itself.
#[test]
fn coefficients_are_the_exact_projection_even_on_degenerate_bases() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for round in 0..60 {
        let (codes, k) = (rng.random_range(1..9), rng.random_range(1..80));
        let mut weights = sparse(&mut rng, (codes * codes, k), 0.4).mapv(|weight| weight as f32);
        for mut column in weights.columns_mut().into_iter().filter(|_| round % 3 == 0) {
            column *= 10f32.powf(rng.random_range(-2.0..2.0));
        }
        let twin = weights.column(0).to_owned();
        weights.column_mut(k / 2).assign(&twin);
        weights.column_mut(k / 3).fill(0.0);
        let edges = (0..codes as u32).flat_map(|source| (0..codes as u32).map(move |target| (source, target)));
        let signatures = Signatures { edges: edges.collect(), weights };
        let dense = sparse(&mut rng, (30, codes * codes), 0.5);

        let (a, b) = (coefficients(&dense, codes, &signatures), bases(&signatures, codes));
        let slopes = (a.dot(&b) - &dense).dot(&b.t());
        for (own, slopes) in a.rows().into_iter().zip(slopes.rows()) {
            assert!(own.iter().all(|&share| share >= 0.0) && (own.sum() - 1.0).abs() < 1e-12);
            let gap = own.dot(&slopes) - slopes.fold(f64::INFINITY, |low, &slope| low.min(slope));
            assert!(gap < 1e-6, "round {round}: {gap} short of optimal");
        }
    }
}

/// Wide and tall enough for several tiles and a pilot, with a `k` that fills no vector evenly.
#[test]
fn reported_error_and_shares_equal_their_dense_definitions() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for (samples, codes, k, sparsity) in [(150, 160, 37, 0.0), (4500, 12, 5, 0.02), (40, 70, 9, 0.05)] {
        let dense = sparse(&mut rng, (samples, codes * codes), 0.08);
        let fit = fitted(&dense, codes, &Options { sparsity, ..options(k) });
        assert!((2.0 * objective(&dense, codes, &fit.signatures, 0.0) - fit.relative_error).abs() < 1e-5);
        let shares = coefficients(&dense, codes, &fit.signatures).mean_axis(Axis(0)).unwrap();
        assert!(fit.usage.iter().zip(shares).all(|(usage, share)| (usage.share - share).abs() < 1e-4));
        assert!(fit.usage.is_sorted_by(|a, b| a.share >= b.share));
    }
}

#[test]
fn bases_are_stationary_for_the_stated_objective() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let dense = mixtures(&mut rng, 300, 4, 0.3).dot(&sparse(&mut rng, (4, 100), 0.3))
        * sparse(&mut rng, (300, 100), 0.8)
        * 37.0;
    for sparsity in [0.0, 0.05] {
        let fit = fitted(&dense, 10, &Options { sparsity, tol: 1e-9, max_iter: 2000, ..options(4) });
        let (a, b) = (coefficients(&dense, 10, &fit.signatures), bases(&fit.signatures, 10));
        let pull = a.t().dot(&dense) / dense.pow2().sum();
        let slopes = a.t().dot(&a).dot(&b) / dense.pow2().sum() - &pull + sparsity / (4.0 * dense.sum() / 300.0);
        let allowed = 2e-3 * pull.fold(0.0, |high: f64, &own| high.max(own));
        assert!(slopes.iter().zip(&b).all(|(&slope, &weight)| slope > -allowed && (weight == 0.0 || slope < allowed)));
    }
}

#[test]
fn more_passes_never_raise_the_objective() {
    let dense = sparse(&mut ChaCha8Rng::seed_from_u64(4), (200, 225), 0.1);
    let after = |max_iter| {
        objective(&dense, 15, &fitted(&dense, 15, &Options { max_iter, tol: 0.0, ..options(6) }).signatures, 0.0)
    };
    let values: Vec<_> = (1..40).map(after).collect();
    assert!(values.is_sorted_by(|a, b| b <= &(a + 1e-7)) && values[38] < values[0], "{values:?}");
}

#[test]
fn the_unit_of_weight_does_not_matter() {
    let dense = sparse(&mut ChaCha8Rng::seed_from_u64(5), (100, 64), 0.3);
    let error = |unit: f64| fitted(&(&dense * unit), 8, &Options { sparsity: 0.02, ..options(4) }).relative_error;
    assert_eq!(error(2f64.powi(-70)), error(1.0));
    assert_eq!(error(2f64.powi(90)), error(1.0));
}

#[test]
fn a_fit_stops_when_cancelled_or_refused_memory() {
    struct Refusing(bool);
    impl Control for Refusing {
        fn checkpoint(&self) -> Result<()> {
            if self.0 { Err(Error::Cancelled) } else { Ok(()) }
        }
        fn reserve(&self, _: usize) -> Result<()> {
            Err(Error::OutOfMemory(String::new()))
        }
        fn release(&self, _: usize) {}
    }
    let run = |control| fit(&graphs(&Array2::ones((2, 4)), 2), &[0, 1], 2, &options(1), &control as &Refusing);
    assert!(matches!(run(Refusing(true)), Err(Error::Cancelled)));
    assert!(matches!(run(Refusing(false)), Err(Error::OutOfMemory(_))));
}
