//! Checks the linear classifiers' optimality, calibration and determinism, on synthetic counts of codes.

use phenosql_kernels::classifier::{ClassifierFit, Feature, Loss, Options, Outcomes, fit, probability};
use phenosql_kernels::{Rows, Unlimited};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

struct Dataset {
    rows: Rows<Feature>,
    labels: Vec<bool>,
}

/// Draws counts of codes with a long tail. One code in five is a risk code. A sample is positive if those make up over
/// 22% of its events, give or take `noise`.
fn code_counts(samples: usize, events: usize, codes: usize, noise: f64, seed: u64) -> Dataset {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut data = Dataset { rows: Rows::default(), labels: Vec::new() };
    for _ in 0..samples {
        let length = rng.random_range(events / 4..2 * events);
        let mut history: Vec<_> = (0..length).map(|_| (codes as f64 * rng.random::<f64>().powi(2)) as u32).collect();
        history.sort_unstable();
        let risk_share = history.iter().filter(|&code| code % 5 == 2).count() as f64 / length as f64;
        data.labels.push(risk_share + noise * (rng.random::<f64>() - 0.5) > 0.22);
        let runs = history.chunk_by(|a, b| a == b);
        data.rows.push_row(runs.map(|run| Feature { column: run[0], value: run.len() as f64 }));
    }
    data
}

impl Dataset {
    fn fit(&self, columns: usize, loss: Loss, c: Option<f64>, l1_ratio: f64) -> ClassifierFit {
        let patients: Vec<_> = (0..self.labels.len() as u32).collect();
        let options = Options { loss, c, l1_ratio, hold_out: false, seed: 0 };
        let fit = fit(
            &self.rows,
            &vec![Some(1.0); columns],
            Outcomes { labels: &self.labels, patients: &patients, weights: None },
            &options,
            &Unlimited,
        )
        .unwrap();
        assert!(fit.converged, "{options:?}");
        fit
    }

    /// Returns each sample's label minus its predicted probability.
    fn residuals(&self, fit: &ClassifierFit) -> Vec<f64> {
        let residual =
            |(row, &label): (&[Feature], &bool)| f64::from(label) - probability(fit.linear.score(row.iter().copied()));
        self.rows.iter().zip(&self.labels).map(residual).collect()
    }

    fn log_loss(&self, fit: &ClassifierFit) -> f64 {
        -self.residuals(fit).iter().map(|residual| (1.0 - residual.abs()).ln()).sum::<f64>() / self.labels.len() as f64
    }
}

#[test]
fn probabilities_stay_calibrated_when_the_classes_separate() {
    let train = code_counts(30_000, 80, 300, 0.0, 0);
    let test = code_counts(10_000, 80, 300, 0.0, 1);
    for c in [None, Some(100.0)] {
        let [hinge, logistic] = [Loss::Hinge, Loss::Logistic].map(|loss| train.fit(300, loss, c, 0.0));
        let losses = [test.log_loss(&hinge), test.log_loss(&logistic)];
        assert!(losses[0] < 1.5 * losses[1] && losses[1] < 0.02, "{losses:?}");
        assert!((test.residuals(&hinge).iter().sum::<f64>() / 10_000.0).abs() < 0.003);
    }
}

#[test]
fn logistic_weights_zero_the_gradient_whether_narrow_wide_long_or_separable() {
    let shapes = [(400, 30, 50, 0.5), (300, 1000, 100_000, 0.1), (1000, 200, 20, 0.0), (20_000, 8, 20, 0.5)];
    let mut cases =
        Vec::from(shapes.map(|(samples, events, codes, noise)| (code_counts(samples, events, codes, noise, 2), codes)));
    // In these cases, the subsample that the warm start uses has only one class, or has its labels reversed.
    for mislead in [|_| false, |label: bool| !label] {
        let mut data = code_counts(20_000, 8, 20, 0.1, 2);
        data.labels.chunks_mut(32).step_by(5).flatten().for_each(|label| *label = mislead(*label));
        cases.push((data, 20));
    }
    for (data, codes) in cases {
        let c = 0.5;
        let fit = data.fit(codes, Loss::Logistic, Some(c), 0.0);
        let residuals = data.residuals(&fit);
        let mut gradient = fit.linear.weights.clone();
        for (row, residual) in data.rows.iter().zip(&residuals) {
            row.iter().for_each(|feature| gradient[feature.column as usize] -= c * residual * feature.value);
        }
        let norm = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
        // The gradient is a sum over the samples, so its bound grows with their number.
        let bound = 0.01 * (residuals.len() as f64 / 1000.0).max(1.0);
        assert!(norm(&gradient) < bound * norm(&fit.linear.weights), "{codes} codes: {}", norm(&gradient));
        assert!(residuals.iter().sum::<f64>().abs() < bound);
        let scores = data.rows.iter().map(|row| fit.linear.score(row.iter().copied()));
        assert!(scores.zip(&fit.scores).all(|(recomputed, reported)| (recomputed - reported).abs() < 1e-4));
    }
}

/// Adding empty columns leaves the problem as it is, but switches from the primal solver to the dual.
#[test]
fn the_two_hinge_solvers_agree() {
    for (codes, c) in [(20, 0.01), (20, 1.0), (150, 0.1), (150, 100.0)] {
        let data = code_counts(200, 30, codes, 0.3, 3);
        let [primal, dual] = [codes, 1000].map(|columns| data.fit(columns, Loss::Hinge, Some(c), 0.0));
        let weights = |fit: &ClassifierFit| {
            fit.linear.weights.iter().map(|weight| weight / fit.calibration_slope).collect::<Vec<_>>()
        };
        let worst = weights(&primal).iter().zip(weights(&dual)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(worst < 0.01, "{codes} codes and c = {c} differ by {worst}");
    }
}

#[test]
fn threads_do_not_change_a_fit() {
    for (samples, events, codes) in [(20_000, 30, 200), (1500, 1000, 70_000)] {
        let data = code_counts(samples, events, codes, 0.2, 4);
        for (loss, l1_ratio) in [(Loss::Hinge, 0.0), (Loss::Logistic, 0.1)] {
            let fit_on = |threads| {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                pool.install(|| data.fit(codes, loss, None, l1_ratio))
            };
            assert!(fit_on(1) == fit_on(3));
        }
    }
}

#[test]
fn features_of_any_allowed_size_are_fitted_unscaled() {
    let train = code_counts(2000, 30, 20, 0.2, 5);
    let test = code_counts(2000, 30, 20, 0.2, 6);
    let best = test.log_loss(&train.fit(20, Loss::Logistic, None, 0.0));
    for size in [1e4, 1e12, 1e28] {
        let scaled = |data: &Dataset| Dataset {
            rows: data
                .rows
                .iter()
                .map(|row| row.iter().map(|feature| Feature { value: feature.value * size, ..*feature }))
                .collect(),
            labels: data.labels.clone(),
        };
        for loss in [Loss::Hinge, Loss::Logistic] {
            let log_loss = scaled(&test).log_loss(&scaled(&train).fit(20, loss, None, 0.0));
            assert!(log_loss < best + 0.01, "{loss:?} at {size}: {log_loss} against {best}");
        }
    }
}

#[test]
fn a_hinge_with_nothing_to_go_on_gives_the_base_rate() {
    let noise = |samples| Dataset {
        labels: (0..samples).map(|sample| sample % 10 == 0).collect(),
        ..code_counts(samples, 8, 20, 0.0, 7)
    };
    for samples in [30, 50, 100, 400, 1000] {
        let constant =
            Dataset { rows: (0..samples).map(|_| [Feature { column: 0, value: 1.0 }]).collect(), ..noise(samples) };
        let (tiny, small) = (Some(1e-9), Some(1e-3));
        let settings = [
            (&constant, None, 0.0),
            (&noise(samples), small, 1.0),
            (&noise(samples), tiny, 0.0),
            (&noise(samples), None, 0.5),
        ];
        for ((data, c, l1_ratio), columns) in settings.into_iter().flat_map(|setting| [(setting, 20), (setting, 2000)])
        {
            let bias =
                data.residuals(&data.fit(columns, Loss::Hinge, c, l1_ratio)).iter().sum::<f64>() / samples as f64;
            assert!(bias.abs() < 0.03, "{samples} samples, {c:?}, {l1_ratio}, {columns} columns: {bias}");
        }
    }
}

#[test]
fn a_signal_in_the_difference_of_two_like_features_is_found() {
    let mut rng = ChaCha8Rng::seed_from_u64(8);
    let mut data = Dataset { rows: Rows::default(), labels: Vec::new() };
    for _ in 0..16_000 {
        let [shared, difference] = [(); 2].map(|()| rng.random_range(-1.7..1.7));
        data.rows
            .push_row([(0, shared), (1, shared + 0.01 * difference)].map(|(column, value)| Feature { column, value }));
        data.labels.push(rng.random::<f64>() < probability(difference + 0.3 * shared));
    }
    for (loss, c) in [Loss::Logistic, Loss::Hinge].into_iter().flat_map(|loss| [(loss, None), (loss, Some(100.0))]) {
        let fit = data.fit(2, loss, c, 0.0);
        assert!((fit.linear.weights[1] / 100.0 - 1.0).abs() < 0.1, "{loss:?}, {c:?}: {:?}", fit.linear);
    }
}

#[test]
fn the_largest_c_still_separates_separable_classes() {
    for seed in 0..12 {
        let data = code_counts(300 + 200 * seed as usize, 60, 10, 0.0, seed);
        let patients: Vec<_> = (0..data.labels.len() as u32).collect();
        for loss in [Loss::Hinge, Loss::Logistic] {
            let options = Options { loss, c: Some(1e9), l1_ratio: 0.0, hold_out: false, seed };
            let fit = fit(
                &data.rows,
                &[None; 10],
                Outcomes { labels: &data.labels, patients: &patients, weights: None },
                &options,
                &Unlimited,
            )
            .unwrap();
            assert!(data.log_loss(&fit) < 0.05, "{loss:?} with seed {seed}: {}", data.log_loss(&fit));
        }
    }
}
