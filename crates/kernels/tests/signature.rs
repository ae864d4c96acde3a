//! Checks signature fits and projections against dense, direct versions of their definitions.
//!
//! As in the formulas, `w` is the graphs, `a` the coefficients and `b` the bases.

use ndarray::{Array1, Array2, Axis};
use phenosql_kernels::classifier::Loss;
use phenosql_kernels::graph::{Edge, Graphs};
use phenosql_kernels::signature::{
    EdgeLimits, Link, Omega, Options, Problem, Projector, RIDGE, SignatureFit, Signatures, Supervision, fit,
};
use phenosql_kernels::{Control, Error, Result, Unlimited};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Gamma;

/// Makes a graph of each row. Column `j` is the edge `(j / codes, j % codes)`.
fn graphs(dense: &Array2<f64>, codes: usize) -> Graphs {
    let edge = |(j, &weight): (usize, &f64)| Edge { source: (j / codes) as u32, target: (j % codes) as u32, weight };
    let rows =
        dense.rows().into_iter().map(|row| row.into_iter().enumerate().map(edge).filter(|edge| edge.weight > 0.0));
    Graphs::Stored(rows.collect())
}

fn options(k: usize) -> Options {
    Options {
        k,
        sparsity: 0.0,
        lambda: 0.0,
        limits: EdgeLimits { min_patients: Some(1), max_edges: 500_000 },
        max_iter: 200,
        tol: 1e-4,
        seed: 0,
    }
}

/// Fits the rows of `dense`, each as a different patient.
fn fit_supervised(
    dense: &Array2<f64>,
    codes: usize,
    supervision: Supervision,
    options: &Options,
    control: &dyn Control,
) -> Result<SignatureFit> {
    let patients = &(0..dense.nrows() as u32).collect::<Vec<_>>();
    fit(&Problem { graphs: &graphs(dense, codes), patients, codes, supervision, parents: None }, options, control)
}

fn fit_unsupervised(dense: &Array2<f64>, codes: usize, options: &Options) -> SignatureFit {
    fit_supervised(dense, codes, Supervision::None, options, &Unlimited).unwrap()
}

/// The signatures as a dense matrix, with a row for each signature and the columns of [`graphs`].
fn bases(signatures: &Signatures, codes: usize) -> Array2<f64> {
    let mut dense = Array2::zeros((signatures.weights.ncols(), codes * codes));
    for (&(source, target), weights) in signatures.edges.iter().zip(signatures.weights.rows()) {
        dense.column_mut(source as usize * codes + target as usize).assign(&weights.mapv(f64::from));
    }
    dense
}

/// Projects the rows of `dense` onto the signatures.
fn coefficients(dense: &Array2<f64>, codes: usize, signatures: &Signatures) -> Array2<f64> {
    let identity: Vec<_> = (0..codes as u32).map(Some).collect();
    Projector::new(signatures, &identity, codes).project(&graphs(dense, codes), None, &Unlimited).unwrap().coefficients
}

/// Draws rows on the simplex from a symmetric Dirichlet distribution.
fn random_mixtures(rng: &mut ChaCha8Rng, samples: usize, k: usize, concentration: f64) -> Array2<f64> {
    let raw = Array2::from_shape_simple_fn((samples, k), || rng.sample(Gamma::new(concentration, 1.0).unwrap()));
    &raw / &raw.sum_axis(Axis(1)).insert_axis(Axis(1))
}

/// Draws a matrix in which a share `density` of the entries are uniform from 0 to 1, and the rest are zero.
fn random_sparse(rng: &mut ChaCha8Rng, shape: (usize, usize), density: f64) -> Array2<f64> {
    Array2::from_shape_simple_fn(shape, || if rng.random_bool(density) { rng.random::<f64>() } else { 0.0 })
}

/// Computes the objective, without a regulariser, from its definition.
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
        for (index, block) in blocks.iter().enumerate() {
            for cell in 0..100 {
                planted[[index % 7, (block / 5 * 10 + cell / 10) * 50 + block % 5 * 10 + cell % 10]] = rng.random();
            }
        }
        let dense = random_mixtures(&mut rng, 1000, 7, if seed % 2 == 0 { 1.0 } else { 0.3 }).dot(&planted);
        let fit = fit_unsupervised(&dense, 50, &Options { seed, ..options(7) });
        assert!(
            fit.report.converged && fit.report.relative_error < 1e-3,
            "seed {seed}: error {}",
            fit.report.relative_error
        );

        let normalised = |row: Array1<f64>| &row / row.dot(&row).sqrt();
        let fitted_bases = bases(&fit.signatures, 50);
        for truth in planted.rows() {
            let cosines = fitted_bases
                .rows()
                .into_iter()
                .map(|basis| normalised(basis.to_owned()).dot(&normalised(truth.to_owned())));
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
        let codes = rng.random_range(1..9);
        let k = rng.random_range(1..80);
        let mut weights = random_sparse(&mut rng, (codes * codes, k), 0.4).mapv(|weight| weight as f32);
        for mut column in weights.columns_mut().into_iter().filter(|_| round % 3 == 0) {
            column *= 10f32.powf(rng.random_range(-2.0..2.0));
        }
        let duplicate = weights.column(0).to_owned();
        weights.column_mut(k / 2).assign(&duplicate);
        weights.column_mut(k / 3).fill(0.0);
        let edges = (0..codes as u32).flat_map(|source| (0..codes as u32).map(move |target| (source, target)));
        let signatures = Signatures { edges: edges.collect(), weights, ..Signatures::default() };
        let dense = random_sparse(&mut rng, (30, codes * codes), 0.5);

        let a = coefficients(&dense, codes, &signatures);
        let b = bases(&signatures, codes);
        let slopes = (a.dot(&b) - &dense).dot(&b.t());
        for (row, slopes) in a.rows().into_iter().zip(slopes.rows()) {
            assert!(row.iter().all(|&share| share >= 0.0) && (row.sum() - 1.0).abs() < 1e-12);
            let gap = row.dot(&slopes) - slopes.fold(f64::INFINITY, |low, &slope| low.min(slope));
            assert!(gap < 1e-6, "round {round}: {gap} short of optimal");
        }
    }
}

/// The cases are wide enough for several tiles, or tall enough for a warm start on a subset of the samples. No `k` is a
/// whole number of SIMD vectors.
#[test]
fn reported_error_and_shares_equal_their_dense_definitions() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for (samples, codes, k, sparsity) in [(150, 160, 37, 0.0), (4500, 12, 5, 0.02), (40, 70, 9, 0.05)] {
        let dense = random_sparse(&mut rng, (samples, codes * codes), 0.08);
        let fit = fit_unsupervised(&dense, codes, &Options { sparsity, ..options(k) });
        assert!((2.0 * objective(&dense, codes, &fit.signatures, 0.0) - fit.report.relative_error).abs() < 1e-5);
        let shares = coefficients(&dense, codes, &fit.signatures).mean_axis(Axis(0)).unwrap();
        assert!(fit.signatures.usage.iter().zip(shares).all(|(usage, share)| (usage.share - share).abs() < 1e-4));
        assert!(fit.signatures.usage.is_sorted_by(|a, b| a.share >= b.share));
    }
}

#[test]
fn bases_are_stationary_for_the_stated_objective() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let dense = random_mixtures(&mut rng, 300, 4, 0.3).dot(&random_sparse(&mut rng, (4, 100), 0.3))
        * random_sparse(&mut rng, (300, 100), 0.8)
        * 37.0;
    for sparsity in [0.0, 0.05] {
        let fit = fit_unsupervised(&dense, 10, &Options { sparsity, tol: 1e-9, max_iter: 2000, ..options(4) });
        let a = coefficients(&dense, 10, &fit.signatures);
        let b = bases(&fit.signatures, 10);
        let products = a.t().dot(&dense) / dense.pow2().sum();
        let slopes = a.t().dot(&a).dot(&b) / dense.pow2().sum() - &products + sparsity / (4.0 * dense.sum() / 300.0);
        let tolerance = 2e-3 * products.fold(0.0, |high: f64, &product| high.max(product));
        assert!(
            slopes.iter().zip(&b).all(|(&slope, &weight)| slope > -tolerance && (weight == 0.0 || slope < tolerance))
        );
    }
}

#[test]
fn more_passes_never_raise_the_objective() {
    let dense = random_sparse(&mut ChaCha8Rng::seed_from_u64(4), (200, 225), 0.1);
    let objective_after = |max_iter| {
        let fit = fit_unsupervised(&dense, 15, &Options { max_iter, tol: 0.0, ..options(6) });
        objective(&dense, 15, &fit.signatures, 0.0)
    };
    let values: Vec<_> = (1..40).map(objective_after).collect();
    assert!(values.is_sorted_by(|a, b| b <= &(a + 1e-7)) && values[38] < values[0], "{values:?}");
}

#[test]
fn a_projector_that_owns_its_signatures_agrees_with_one_that_borrows_them() {
    let dense = random_sparse(&mut ChaCha8Rng::seed_from_u64(7), (50, 16), 0.3);
    let signatures = fit_unsupervised(&dense, 4, &options(3)).signatures;
    let identity: Vec<_> = (0..4).map(Some).collect();
    let projector = Projector::new(signatures.clone(), &identity, 4);
    assert_eq!(projector.signatures(), &signatures);
    let projection = projector.project(&graphs(&dense, 4), None, &Unlimited).unwrap();
    assert_eq!(projection.coefficients, coefficients(&dense, 4, &signatures));
}

#[test]
fn the_unit_of_weight_does_not_matter() {
    let dense = random_sparse(&mut ChaCha8Rng::seed_from_u64(5), (100, 64), 0.3);
    let error = |unit: f64| {
        fit_unsupervised(&(&dense * unit), 8, &Options { sparsity: 0.02, ..options(4) }).report.relative_error
    };
    assert_eq!(error(2f64.powi(-70)), error(1.0));
    assert_eq!(error(2f64.powi(90)), error(1.0));
}

#[test]
fn a_fit_stops_when_cancelled_or_refused_memory() {
    /// Refuses all memory, and may cancel first.
    struct Refusing {
        cancels: bool,
    }
    impl Control for Refusing {
        fn checkpoint(&self) -> Result<()> {
            if self.cancels { Err(Error::Cancelled) } else { Ok(()) }
        }
        fn reserve(&self, _: usize) -> Result<()> {
            Err(Error::OutOfMemory(String::new()))
        }
        fn release(&self, _: usize) {}
    }
    let run = |control: Refusing| fit_supervised(&Array2::ones((2, 4)), 2, Supervision::None, &options(1), &control);
    assert!(matches!(run(Refusing { cancels: true }), Err(Error::Cancelled)));
    assert!(matches!(run(Refusing { cancels: false }), Err(Error::OutOfMemory(_))));
}

/// `Ω` from the paper's equations, with its gradients in `A` and in `Θ`, whose last entry is the intercept.
fn omega_by_definition(omega: Omega, a: &Array2<f64>, theta: &Array1<f64>) -> (f64, Array2<f64>, Array1<f64>) {
    let (n, k) = a.dim();
    let mut links = Array2::<f64>::zeros((n, n));
    match omega {
        Omega::Links(listed) => listed.iter().for_each(|link| links[link.samples] += link.weight),
        Omega::Classes(labels) => {
            links = Array2::from_shape_fn((n, n), |(i, j)| f64::from(labels[i].is_some() && labels[i] == labels[j]))
        }
        Omega::Margin(loss, labels) => {
            let weights = theta.slice(ndarray::s![..k]);
            let mut value = RIDGE / 2.0 * weights.dot(&weights);
            let mut a_gradient = Array2::zeros((n, k));
            let mut theta_gradient = theta * RIDGE;
            theta_gradient[k] = 0.0;
            for (i, label) in labels.iter().enumerate().filter_map(|(i, &label)| Some((i, label?))) {
                let count =
                    |test: &dyn Fn(Option<bool>) -> bool| labels.iter().filter(|&&other| test(other)).count() as f64;
                let sign = if label { 1.0 } else { -1.0 };
                let margin = sign * (a.row(i).dot(&weights) + theta[k]);
                let (weight, sample_loss, slope) = match loss {
                    Loss::Logistic => {
                        (1.0 / count(&|other| other.is_some()), (-margin).exp().ln_1p(), -1.0 / (1.0 + margin.exp()))
                    }
                    Loss::Hinge => {
                        (0.5 / count(&|other| other == Some(label)), (1.0 - margin).max(0.0), -f64::from(margin < 1.0))
                    }
                };
                value += weight * sample_loss;
                a_gradient.row_mut(i).scaled_add(weight * slope * sign, &weights);
                theta_gradient.slice_mut(ndarray::s![..k]).scaled_add(weight * slope * sign, &a.row(i));
                theta_gradient[k] += weight * slope * sign;
            }
            return (value, a_gradient, theta_gradient);
        }
    }
    let similarity = (&links + &links.t()) / (2.0 * links.sum());
    let gradient = (Array2::from_diag(&similarity.sum_axis(Axis(1))) - similarity).dot(a);
    ((a * &gradient).sum() / 2.0, gradient, Array1::zeros(k + 1))
}

/// The lowest objective that plain projected (sub)gradient descent meets, from a random start.
fn projected_gradient(w: &Array2<f64>, k: usize, lambda: f64, omega: Omega, rng: &mut ChaCha8Rng) -> f64 {
    let mut a = random_mixtures(rng, w.nrows(), k, 1.0);
    let mut b = random_sparse(rng, (k, w.ncols()), 1.0);
    let mut theta = Array1::zeros(k + 1);
    let squared_norm = w.pow2().sum();
    let mut lowest = f64::INFINITY;
    for step in 0..20_000 {
        let residual = a.dot(&b) - w;
        let rate = 1.0 / (1.0 + f64::from(step) / 3000.0);
        let (value, a_gradient, theta_gradient) = omega_by_definition(omega, &a, &theta);
        lowest = lowest.min(residual.pow2().sum() / (2.0 * squared_norm) + lambda * value);
        let new_b = (&b - a.t().dot(&residual) * (rate / w.nrows() as f64)).mapv(|weight| weight.max(0.0));
        a = &a - (residual.dot(&b.t()) + a_gradient * (lambda * squared_norm)) * (rate / b.pow2().sum());
        // Each row is projected back onto the simplex.
        for mut row in a.rows_mut() {
            let mut sorted = row.to_vec();
            sorted.sort_by(|x, y| y.total_cmp(x));
            let shift = (1..=k)
                .map(|count| (sorted[..count].iter().sum::<f64>() - 1.0) / count as f64)
                .fold(f64::MIN, f64::max);
            row.mapv_inplace(|share| (share - shift).max(0.0));
        }
        b = new_b;
        theta = theta - theta_gradient * rate;
    }
    lowest
}

#[test]
fn regularised_objectives_never_rise_and_match_projected_gradient() {
    let mut rng = ChaCha8Rng::seed_from_u64(6);
    let truth = random_mixtures(&mut rng, 24, 3, 0.5);
    let dense = truth.dot(&random_sparse(&mut rng, (3, 9), 0.6)) + random_sparse(&mut rng, (24, 9), 0.5) * 0.3;
    let labels: Vec<_> =
        (0..24).map(|i| (i % 6 > 0).then(|| truth[[i, 0]] + 0.3 * rng.random::<f64>() > 0.55)).collect();
    let link = |_| Link { samples: [rng.random_range(0..24), rng.random_range(0..24)], weight: rng.random() };
    let links: Vec<_> = (0..30).map(link).collect();
    let omegas = [
        Omega::Classes(&labels),
        Omega::Links(&links),
        Omega::Margin(Loss::Logistic, &labels),
        Omega::Margin(Loss::Hinge, &labels),
    ];
    for (index, omega) in omegas.into_iter().enumerate() {
        let final_objective = |seed| {
            let options = Options { lambda: 0.1, tol: 1e-8, max_iter: 3000, seed, ..options(3) };
            let fit = fit_supervised(&dense, 3, Supervision::Regulariser(omega), &options, &Unlimited).unwrap();
            let objectives = fit.report.objectives;
            assert!(objectives.len() > 3 && objectives.is_sorted_by(|a, b| *b <= a + 1e-6), "{index}: {objectives:?}");
            objectives[objectives.len() - 1]
        };
        let ours = (0..3).map(final_objective).fold(f64::INFINITY, f64::min);
        let reference =
            (0..3).map(|_| projected_gradient(&dense, 3, 0.1, omega, &mut rng)).fold(f64::INFINITY, f64::min);
        assert!((ours / reference - 1.0).abs() < 0.005, "{index}: {ours} against {reference}");
    }
}
