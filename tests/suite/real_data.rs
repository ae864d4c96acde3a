use std::process::Command;

use crate::harness::{Db, command, program, public_data, repository};

#[test]
fn the_whole_mimic_demo_is_embedded() {
    let Some(meds) = public_data("mimic-iv-demo/meds") else { return };
    let db = Db::new();
    assert_eq!(db.text(&format!("SELECT count(*), count(DISTINCT patient_id) FROM read_meds('{meds}')")), "915966 100");
    db.run(&format!(
        "CREATE TABLE a AS SELECT * FROM signature_embed(temporal_graph(read_meds('{meds}'), 30, 90), 20, 0.1)"
    ));
    let notices = db.notices();
    assert!(notices.contains("rest on fewer than 5 patients") && !notices.contains("without converging"), "{notices}");
    let sums = "SELECT round(sum(weight), 9) AS total, min(weight) AS least FROM a GROUP BY patient_id";
    assert_eq!(
        db.text(&format!("SELECT count(*), min(total), max(total), min(least) FROM ({sums})")),
        "100 1.0 1.0 0.0"
    );
    assert_eq!(db.text("SELECT count(DISTINCT feature) FROM a WHERE weight > 0.1"), "20");
}

/// Runs a recipe in a scratch folder, and returns what it printed.
fn recipe(db: &Db, name: &str, settings: &[String]) -> String {
    let script = repository().join("sql").join(name);
    let mut arguments = vec!["run", script.to_str().unwrap(), "--format", "csv"];
    arguments.extend(settings.iter().flat_map(|own| ["--set", own]));
    let outcome = command(db.folder.path(), &arguments);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    outcome.stdout
}

#[test]
fn the_same_24_patients_have_heart_failure_as_meds_as_omop_and_raw_and_from_the_same_time() {
    let Some(demo) = public_data("mimic-iv-demo") else { return };
    let db = Db::new();
    recipe(&db, "mimic_raw.sql", &[format!("mimic={demo}/raw/hosp")]);
    let onsets =
        |id, from: &str, filter| db.text(&format!("SELECT {id}, min(time) FROM {from} WHERE {filter} GROUP BY 1"));
    let raw = onsets("patient_id", "'{tmp}/out/mimic_events.parquet'", "code IN ('dx:428', 'dx:I50')");
    assert_eq!(raw.split(" | ").count(), 24);
    assert_eq!(
        onsets("patient_id", &format!("read_meds('{demo}/meds')"), "code ~ '^DIAGNOSIS//ICD//(9//428|10//I50)'"),
        raw
    );
    let omop = format!("read_omop('{demo}/omop', 'source') JOIN '{demo}/omop/person.csv.gz' ON patient_id = person_id");
    assert_eq!(onsets("person_source_value", &omop, "domain = 'condition' AND code ~ '^(428|I50)'"), raw);
    let moved = format!("SELECT count(*) FROM read_omop('{demo}/omop') WHERE time > original_time");
    let billed = "condition_type_concept_id = 32821 AND condition_concept_id <> 0";
    assert_eq!(
        db.text(&moved),
        db.text(&format!("SELECT count(*) FROM '{demo}/omop/condition_occurrence.csv.gz' WHERE {billed}"))
    );
}

#[test]
fn every_public_csv_loads_whole_with_no_options() {
    let Some(root) = public_data("") else { return };
    let files: Vec<_> = glob::glob(&format!("{root}/**/*.csv.gz")).unwrap().map(Result::unwrap).collect();
    assert!(files.len() > 30);
    for file in files {
        let lines = Command::new("gzip").arg("-dc").arg(&file).output().unwrap().stdout;
        let lines = lines.iter().filter(|&&byte| byte == b'\n').count();
        let (db, name) = (Db::new(), file.display().to_string());
        let above = if name.contains("synpuf-1k-omop") { 0 } else { 1 + usize::from(name.contains("dxref")) };
        let batches = db.try_run(&format!("SELECT * FROM '{name}'")).unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), lines - above, "{name}");
    }
}

/// The counts are from awk and Polars.
#[test]
fn synpuf_loads_as_claims_and_as_omop_with_no_headers() {
    let (Some(claims), Some(omop)) = (public_data("synpuf-claims"), public_data("synpuf-1k-omop")) else { return };
    let db = Db::new();
    let printed = recipe(&db, "claims.sql", &[format!("claims={claims}/*Inpatient_Claims*.csv.gz")]);
    assert!(printed.ends_with("\n184835,0,12959,4222,4255\n"), "{printed}");
    assert_eq!(
        db.text(&format!("SELECT domain, count(*) FROM read_omop('{omop}') GROUP BY 1")),
        "condition 99637 | death 52 | drug 56257 | measurement 34286 | observation 17637"
    );
}

#[test]
fn meds_evaluation_accepts_the_predictions_for_a_meds_task_and_finds_the_same_auc() {
    let (Some(meds), Some(evaluate)) = (public_data("mimic-iv-demo/meds"), program("meds-evaluation-cli")) else {
        return;
    };
    let db = Db::new();
    let task = format!("task={meds}/tasks/ICU Mortality first 24h.parquet");
    let printed = recipe(&db, "meds_task.sql", &[format!("meds={meds}"), task, "method=counts".into()]);
    assert!(printed.contains("held_out,6,0\ntrain,60,8\ntuning,8,1"), "{printed}");
    let arguments = ["predictions_path=out/predictions/tuning.parquet", "output_file=scores.json"];
    let outcome = Command::new(evaluate).args(arguments).current_dir(&db.folder).output().unwrap();
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
    let scores: serde_json::Value =
        serde_json::from_slice(&std::fs::read(db.folder.path().join("scores.json")).unwrap()).unwrap();
    let ours: f64 = printed.trim().rsplit(',').next().unwrap().parse().unwrap();
    assert!((scores["samples_equally_weighted"]["roc_auc_score"].as_f64().unwrap() - ours).abs() < 1e-9);
}

#[test]
fn heart_failure_onset_on_nafld() {
    let Some(folder) = public_data("nafld") else { return };
    let outcome =
        command(repository(), &["run", "sql/nafld.sql", "--set", &format!("nafld={folder}"), "--format", "csv"]);
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    let lines: Vec<Vec<_>> = outcome.stdout.lines().map(|line| line.split(',').collect()).collect();
    let auc = |method| lines.iter().find(|line| line[0] == method).unwrap()[1].parse::<f64>().unwrap();
    assert_eq!(lines[1][0], "11504");
    assert!([auc("signature"), auc("counts")].iter().all(|auc| (0.74..0.77).contains(auc)), "{}", outcome.stdout);
    assert!(auc("guided") >= auc("counts") + 0.02, "{}", outcome.stdout);
}

#[test]
fn the_simple_model_reaches_the_published_carcinoma_log_likelihoods() {
    let Some(file) = public_data("r-small/carcinoma.csv.gz") else { return };
    let db = Db::new();
    let ratings =
        "ABCDEFG".chars().map(|rater| format!("CASE {rater} WHEN 2 THEN '{rater}' END")).collect::<Vec<_>>().join(", ");
    db.run(&format!("CREATE TABLE slides AS SELECT row_number() OVER () AS patient_id, * FROM '{file}'"));
    db.run(&format!("CREATE TABLE obs AS SELECT patient_id, 0 AS time, unnest([{ratings}]) AS code FROM slides"));
    for (k, published) in [(2, -317.2568), (3, -293.705), (4, -289.2858)] {
        for seed in 0..10 {
            let model = format!("chrono_fit(obs, {k}, 'simple', seed => {seed})");
            let found = db.number(&format!("SELECT value FROM model_info({model}) WHERE key = 'log_likelihood'"));
            assert!((found - published).abs() < 1e-4, "k = {k}, seed {seed}: {found}");
        }
    }
}

#[test]
fn the_next_visit_on_real_records() {
    let (Some(pbcseq), Some(mimic)) = (public_data("r-small/pbcseq.csv.gz"), public_data("mimic-iv-demo/raw/hosp"))
    else {
        return;
    };
    let settings = ["--set", &format!("pbcseq={pbcseq}"), "--set", &format!("mimic={mimic}"), "--format", "csv"];
    let outcome = command(repository(), &[&["run", "sql/next_visit_real.sql"], &settings[..]].concat());
    for (data, gain) in [("pbcseq with labs", 0.02), ("MIMIC 27", 0.02), ("MIMIC 60", 0.02), ("pbcseq findings", 0.0)] {
        let start = format!("{data},calibrated,");
        let line = outcome.stdout.lines().find_map(|line| line.strip_prefix(&start)).expect(&outcome.stderr);
        let figures: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        assert!(figures[0] >= figures[1] + gain && figures[2] < figures[3], "{}", outcome.stdout);
    }
}

#[test]
fn the_chronological_model_copes_with_every_mimic_code() {
    let Some(meds) = public_data("mimic-iv-demo/meds") else { return };
    let db = Db::new();
    db.run(&format!("CREATE TABLE obs AS SELECT patient_id, time, code FROM read_meds('{meds}')"));
    db.run("CREATE TABLE m AS SELECT * FROM chrono_fit(obs, 3)").told("kept the 500 commonest of 7032 codes");
    let summary = "SELECT count(*), brier_score(observed, probability) < brier_score(observed, CAST(previous AS INT)) FROM chrono_backtest(obs, m)";
    assert_eq!(db.text(summary), "50000 true");
    assert_eq!(
        db.text("SELECT count(*), min(probability) > 0.33 FROM chrono_cluster(obs, 3, max_codes => 10000)"),
        "100 true"
    );
}

#[test]
fn a_fit_can_start_from_the_ccs_hierarchy() {
    let (Some(ccs), Some(mimic)) =
        (public_data("icd9-vocab/ccs_multi_dx_tool_2015.csv.gz"), public_data("mimic-iv-demo/raw/hosp"))
    else {
        return;
    };
    let db = Db::new();
    db.run(&format!("CREATE TABLE ccs AS SELECT \"icd-9-cm code\" AS code, \"ccs lvl 2\" AS parent FROM '{ccs}'"));
    db.run(&format!(
        "CREATE VIEW g AS SELECT * FROM temporal_graph((SELECT a.subject_id AS patient_id, admittime AS time, icd_code AS code
         FROM '{mimic}/admissions.csv.gz' a JOIN '{mimic}/diagnoses_icd.csv.gz' USING (hadm_id) WHERE icd_version = 9), 30, 90)"
    ));
    let error = |hierarchy| {
        db.number(&format!("SELECT value FROM model_info(signature_fit(g, 6, min_patients => 2, hierarchy => {hierarchy})) WHERE key = 'relative_error'"))
    };
    assert!(error("ccs") != error("NULL") && error("ccs") < 1.05 * error("NULL"), "{} {}", error("ccs"), error("NULL"));
}
