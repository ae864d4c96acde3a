//! The studies and recipes in `sql`, run on the bundled data sets. Those on public data are in `real_data`.

use std::fs;

use crate::harness::{Db, command, repository, run_script, workspace};

#[test]
fn the_bundled_data_sets_are_what_their_sql_makes() {
    let db = Db::new();
    let script = fs::read_to_string("datasets/regenerate.sql").unwrap();
    let summary = |relation: &str| {
        db.text(&format!(
            "SELECT count(*), sum(patient_id * (time - DATE '1970-01-01')), count(DISTINCT code) FROM {relation}"
        ))
    };
    for (file, call) in [("events", "simulate_ehr(20000, seed => 1)"), ("visits", "simulate_visits(296, seed => 1)")] {
        assert!(script.contains(call));
        assert_eq!(summary(&format!("'datasets/{file}.parquet'")), summary(call));
    }
}

#[test]
fn the_main_study_runs_and_its_scores_match_what_it_prints() {
    let folder = workspace();
    let printed = run_script(folder.path(), "heart_failure.sql", &[]);
    let scores = folder.path().join("out/heart_failure_scores.parquet");
    let aucs = Db::new()
        .rows(&format!("SELECT method, round(roc_auc(label, score), 3) FROM '{}' GROUP BY 1", scores.display()));
    assert_eq!(aucs.len(), 3);
    for row in aucs {
        assert!(row[1].parse::<f64>().unwrap() > 0.7 && printed.contains(&row.join(",")), "{row:?}");
    }
    assert!((1..=20).all(|signature| printed.contains(&format!("_{signature:02},"))));
}

#[test]
fn records_that_end_inside_the_horizon_are_unlabelled_and_counted() {
    let expected_in_train = Db::new().text(
        "SELECT count(*) FROM (
           SELECT 1 FROM 'datasets/events.parquet' GROUP BY patient_id
           HAVING min(time) < DATE '2017-01-01' AND max(time) < DATE '2018-01-01'
              AND NOT bool_or(code = 'dx:heart_failure'))",
    );
    for study in ["train", "heart_failure", "paper_hospitalisation"] {
        // Only the start of the script is run, up to the statement that counts the unlabelled patients.
        let script = fs::read_to_string(repository().join(format!("sql/{study}.sql"))).unwrap();
        let count_position = script.find("AS unlabelled").unwrap();
        let cohort_script = &script[..count_position + script[count_position..].find(';').unwrap()];
        let printed = command(workspace().path(), &["-c", cohort_script, "--format", "csv"]).stdout;
        let unlabelled = printed.trim().rsplit(',').next().unwrap();
        assert!(unlabelled.parse::<u32>().unwrap() > 0, "{printed}");
        assert!(study != "train" || unlabelled == expected_in_train, "{printed}");
    }
}

#[test]
fn the_nightly_job_scores_in_a_new_process_and_the_risk_recipes_run() {
    let folder = workspace();
    let run = |name: &str, variables: &[&str]| run_script(folder.path(), name, variables);
    // The recipes take any events, and a tenth of them is enough to show that they run.
    let shrink = "COPY (SELECT * FROM 'datasets/events.parquet' WHERE patient_id <= 2000) TO 'datasets/events.parquet'";
    assert_eq!(command(folder.path(), &["-c", shrink]).code, Some(0));

    run("train.sql", &[]);
    let nightly_outputs = || {
        let printed = run("nightly.sql", &["events=datasets/events.parquet", "today=2018-06-01"]);
        (printed, fs::read(folder.path().join("out/scores_2018-06-01.parquet")).unwrap())
    };
    let first_outputs = nightly_outputs();
    assert!(nightly_outputs() == first_outputs, "a rerun gave other outputs");

    assert!(run("a_then_b.sql", &["a=dx:dyspnoea", "b=dx:oedema"]).lines().count() > 1);
    assert_eq!(run("similar_patients.sql", &["patient=7"]).lines().count(), 11);
    assert!(run("second_hospital.sql", &[]).contains("auc"));
    for study in ["paper_heart_failure.sql", "paper_hospitalisation.sql"] {
        assert_eq!(run(study, &[]).matches('±').count(), 27);
    }
}

#[test]
fn the_next_visit_study_beats_copying_the_previous_visit() {
    let printed = run_script(repository(), "next_visit.sql", &[]);
    let f1_and_brier = |row_start: &str| {
        let cells: Vec<_> = printed.lines().find(|line| line.starts_with(row_start)).unwrap().split(',').collect();
        [8, 9].map(|column| cells[column].parse::<f64>().unwrap())
    };
    let [f1, brier] = f1_and_brier("calibrated,4,");
    let [copy_f1, copy_brier] = f1_and_brier("copy,");
    assert!(f1 >= copy_f1 + 0.02 && brier < copy_brier, "{printed}");
    assert_eq!(printed.lines().count(), 4 + 13 + 3 * 27 + 4 * 27 + 4 * 8 * 8 - 1);
}

#[test]
fn the_chronological_recipes_run() {
    assert!((4..=6).contains(&run_script(repository(), "track_patient.sql", &["patient=7"]).lines().count()));
    assert!(run_script(repository(), "care_targets.sql", &["today=2017-01-01"]).contains("days_overdue"));
}
