//! Checks the chronological model against an exact posterior, and on data with planted groups.

use phenosql_kernels::Unlimited;
use phenosql_kernels::chrono::{GibbsSampler, Groups, HistorySummary, Options, Priors, Visits, group, most_likely};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

/// The zeros ask for the defaults.
const PRIORS: Priors = Priors { alpha: 0.0, beta: 0.0, gamma: 1.0, delta: 0.0, eta: 1.0 };

/// Returns the integral of `f` over `(0, end)`, by the midpoint rule.
fn integral(end: f64, f: impl Fn(f64) -> f64) -> f64 {
    (0..20_000).map(|step| f((f64::from(step) + 0.5) * end / 20_000.0)).sum::<f64>() * end / 20_000.0
}

/// Returns the joint density of the histories and their assignment to two groups. Bit `i` of `assignment` is the group
/// of sample `i`. The parameters are integrated out numerically, so none of the sampler's formulas is used.
fn joint_density(summaries: &[HistorySummary], assignment: usize, priors: Priors) -> f64 {
    let Priors { alpha, beta, gamma, delta, eta } = priors;
    let second_size = f64::from(assignment.count_ones());
    let first_size = summaries.len() as f64 - second_size;
    let mut density =
        integral(1.0, |share| share.powf(first_size + eta - 1.0) * (1.0 - share).powf(second_size + eta - 1.0));
    for group in 0..2 {
        let members =
            || (0..summaries.len()).filter(|sample| assignment >> sample & 1 == group).map(|sample| &summaries[sample]);
        let total = |measure: &dyn Fn(&HistorySummary) -> f64| members().map(measure).sum::<f64>();
        let visits = total(&|summary| summary.visits as f64);
        let gaps = total(&|summary| summary.gaps as f64);
        let span = total(&|summary| summary.span);
        density *= integral(30.0, |rate| rate.powf(gaps + gamma - 1.0) * (-rate * (span + delta)).exp());
        for code in 0..2 {
            let seen = total(&|summary| {
                summary.counts.iter().filter(|&&(other, _)| other == code).map(|&(_, count)| f64::from(count)).sum()
            });
            density *= integral(1.0, |chance| {
                chance.powf(seen + alpha - 1.0) * (1.0 - chance).powf(visits - seen + beta - 1.0)
            });
        }
    }
    density
}

#[test]
fn the_samplers_frequencies_match_the_exact_posterior() {
    let summary = |visits, span, counts: &[(u32, u32)]| HistorySummary {
        visits,
        gaps: visits - 1,
        span,
        counts: counts.to_vec(),
    };
    let summaries = [
        summary(3, 1.0, &[(0, 3), (1, 1)]),
        summary(2, 0.3, &[(0, 2)]),
        summary(1, 0.0, &[]),
        summary(4, 9.0, &[(0, 1), (1, 3)]),
        summary(2, 4.0, &[(1, 1)]),
    ];
    let priors = Priors { alpha: 1.5, beta: 2.0, gamma: 2.0, delta: 1.5, eta: 1.7 };
    let densities: Vec<_> = (0..32).map(|assignment| joint_density(&summaries, assignment, priors)).collect();

    let borrowed = summaries.each_ref();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut sampler = GibbsSampler::new(&borrowed, 2, 2, priors, vec![0; 5]);
    let mut frequencies = [0.0; 32];
    for _ in 0..500_000 {
        sampler.sweep(&mut rng, &Unlimited).unwrap();
        frequencies[sampler.assignments.iter().rev().fold(0, |bits, group| 2 * bits + group)] += 1.0 / 500_000.0;
    }
    let total: f64 = densities.iter().sum();
    let distance: f64 =
        frequencies.iter().zip(&densities).map(|(frequency, exact)| (frequency - exact / total).abs() / 2.0).sum();
    assert!(distance < 0.006, "total variation {distance}");
    assert!(densities.iter().any(|density| density / total > 0.08), "the posterior is too flat to tell");
}

/// Measures how well two clusterings agree: 1 if they are the same, and about 0 if they are unrelated.
fn adjusted_rand_index(a: &[usize], b: &[usize]) -> f64 {
    // These count the pairs of samples that share a cluster in both clusterings, in `a` and in `b`, and then all pairs.
    let [mut both, mut in_a, mut in_b, mut pairs] = [0.0; 4];
    for (i, j) in (0..a.len()).flat_map(|i| (0..i).map(move |j| (i, j))) {
        both += f64::from(a[i] == a[j] && b[i] == b[j]);
        in_a += f64::from(a[i] == a[j]);
        in_b += f64::from(b[i] == b[j]);
        pairs += 1.0;
    }
    (both - in_a * in_b / pairs) / ((in_a + in_b) / 2.0 - in_a * in_b / pairs)
}

/// Draws histories from the mixture, and returns them with each patient's true group. Each of `groups` gives its codes'
/// chances and its mean gap. Earlier groups get more patients.
fn planted(
    rng: &mut ChaCha8Rng,
    groups: &[(Vec<f64>, f64)],
    patients: u32,
    visits_each: usize,
) -> (Visits, Vec<usize>) {
    let mut visits = Visits::new(groups[0].0.len());
    let mut truth = Vec::new();
    for patient in 0..patients {
        truth.push((rng.random::<f64>().powf(1.4) * groups.len() as f64) as usize);
        let (chances, mean_gap) = &groups[truth[patient as usize]];
        let mut time = 0.0;
        for _ in 0..visits_each {
            time += mean_gap * rng.sample::<f64, _>(Exp1);
            let shown = (0..).zip(chances).filter(|&(_, &chance)| rng.random_bool(chance));
            visits.push_visit(time, shown.map(|(code, _)| code));
        }
        visits.end_sample(patient);
    }
    (visits, truth)
}

/// Fits groups, and returns their number and their adjusted Rand index against `truth`.
fn recovery(visits: &Visits, truth: &[usize], ks: Vec<usize>, priors: Option<Priors>, seed: u64) -> (usize, f64) {
    let grouping =
        group(visits, &Options { ks, priors, timing: true, starts: 12, sweeps: None, seed }, &Unlimited).unwrap();
    assert!(grouping.counts.members.is_sorted_by(|a, b| a >= b));
    let groups = Groups::new(&grouping.counts, grouping.priors);
    let assigned: Vec<_> = visits.summaries().iter().map(|summary| most_likely(&groups.membership(summary))).collect();
    (groups.k(), adjusted_rand_index(truth, &assigned))
}

fn distinct_groups(rng: &mut ChaCha8Rng, k: usize) -> Vec<(Vec<f64>, f64)> {
    (0..k).map(|_| ((0..27).map(|_| rng.random_range(0.05..0.8)).collect(), 100.0)).collect()
}

#[test]
fn planted_groups_are_recovered() {
    for (seed, (k, patients)) in (0..).zip([(2, 100), (4, 300), (4, 3000), (8, 800), (12, 1500), (16, 2500)]) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let groups = distinct_groups(&mut rng, k);
        let (visits, truth) = planted(&mut rng, &groups, patients, 4);
        for priors in [None, Some(PRIORS)] {
            let (_, agreement) = recovery(&visits, &truth, vec![k], priors, seed);
            assert!(agreement >= 0.95, "k = {k}, {priors:?}: {agreement}");
        }
    }
}

#[test]
fn groups_that_differ_only_in_timing_are_recovered() {
    for seed in 0..5 {
        let groups = [10.0, 45.0, 200.0].map(|mean_gap| (vec![0.3; 27], mean_gap));
        let (visits, truth) = planted(&mut ChaCha8Rng::seed_from_u64(seed), &groups, 400, 25);
        for priors in [None, Some(PRIORS)] {
            let (_, agreement) = recovery(&visits, &truth, vec![3], priors, seed);
            assert!(agreement >= 0.95, "seed {seed}, {priors:?}: {agreement}");
        }
    }
}

#[test]
fn held_out_likelihood_finds_the_number_of_groups() {
    for k in [1, 3, 5] {
        let mut rng = ChaCha8Rng::seed_from_u64(k as u64);
        let groups = distinct_groups(&mut rng, k);
        let (visits, truth) = planted(&mut rng, &groups, 400, 4);
        for priors in [None, Some(PRIORS)] {
            assert_eq!(recovery(&visits, &truth, (1..=7).collect(), priors, 0).0, k);
        }
    }
}
