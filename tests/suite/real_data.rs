use crate::harness::{Db, command, public_data, repository};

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

#[test]
fn every_mimic_diagnosis_has_a_category_and_24_patients_have_heart_failure() {
    let Some(file) = public_data("mimic-iv-demo/raw/hosp/diagnoses_icd.csv.gz") else { return };
    let sql = format!(
        "SELECT count(DISTINCT subject_id) FROM '{file}' WHERE icd_category(icd_code, icd_version) IN ('428', 'I50')"
    );
    assert_eq!(Db::new().text(&sql), "24");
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
    let ratings = "ABCDEFG"
        .chars()
        .map(|rater| format!("CASE \"{rater}\" WHEN 2 THEN '{rater}' END"))
        .collect::<Vec<_>>()
        .join(", ");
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
    let column = |name| format!("btrim(\"'{name}'\", ' ''')");
    db.run(&format!(
        "CREATE TABLE ccs AS SELECT {} AS code, {} AS parent FROM '{ccs}'",
        column("ICD-9-CM CODE"),
        column("CCS LVL 2")
    ));
    db.run(&format!(
        "CREATE VIEW g AS SELECT * FROM temporal_graph((SELECT a.subject_id AS patient_id, admittime AS time, icd_code AS code
         FROM '{mimic}/admissions.csv.gz' a JOIN '{mimic}/diagnoses_icd.csv.gz' USING (hadm_id) WHERE icd_version = 9), 30, 90)"
    ));
    let error = |hierarchy| {
        db.number(&format!("SELECT value FROM model_info(signature_fit(g, 6, min_patients => 2, hierarchy => {hierarchy})) WHERE key = 'relative_error'"))
    };
    assert!(error("ccs") != error("NULL") && error("ccs") < 1.05 * error("NULL"), "{} {}", error("ccs"), error("NULL"));
}
