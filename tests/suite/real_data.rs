//! Tests on public data sets. Each is skipped if its data is absent, except in CI.

use std::process::Command;

use crate::harness::{Db, program, public_data, repository, run_script};

#[test]
fn the_whole_mimic_demo_is_embedded() {
    let Some(meds) = public_data("mimic-iv-demo/meds") else { return };
    let db = Db::new();
    assert_eq!(db.text(&format!("SELECT count(*), count(DISTINCT patient_id) FROM read_meds('{meds}')")), "915966 100");
    db.run(&format!(
        "CREATE TABLE mixes AS SELECT * FROM signature_embed(temporal_graph(read_meds('{meds}'), 30, 90), 20, 0.1)"
    ));
    let notices = db.notices();
    assert!(notices.contains("rest on fewer than 5 patients") && !notices.contains("without converging"), "{notices}");
    let sums = "SELECT round(sum(weight), 9) AS total, min(weight) AS least FROM mixes GROUP BY patient_id";
    assert_eq!(
        db.text(&format!("SELECT count(*), min(total), max(total), min(least) FROM ({sums})")),
        "100 1.0 1.0 0.0"
    );
    assert_eq!(db.text("SELECT count(DISTINCT feature) FROM mixes WHERE weight > 0.1"), "20");
}

#[test]
fn the_same_24_patients_have_heart_failure_as_meds_as_omop_and_raw_and_from_the_same_time() {
    let Some(demo) = public_data("mimic-iv-demo") else { return };
    let db = Db::new();
    run_script(db.folder.path(), "mimic_raw.sql", &[&format!("mimic={demo}/raw/hosp")]);
    let onsets = |id, relation: &str, filter| {
        db.text(&format!("SELECT {id}, min(time) FROM {relation} WHERE {filter} GROUP BY 1"))
    };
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
        let content = Command::new("gzip").arg("-dc").arg(&file).output().unwrap().stdout;
        let line_count = content.iter().filter(|&&byte| byte == b'\n').count();
        let db = Db::new();
        let name = file.display().to_string();
        // The SynPUF OMOP files have no header, and the dxref file has a title above its header.
        let header_lines = if name.contains("synpuf-1k-omop") { 0 } else { 1 + usize::from(name.contains("dxref")) };
        let batches = db.try_run(&format!("SELECT * FROM '{name}'")).unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), line_count - header_lines, "{name}");
    }
}

/// The counts are from awk and Polars.
#[test]
fn synpuf_loads_as_claims_and_as_omop_with_no_headers() {
    let (Some(claims), Some(omop)) = (public_data("synpuf-claims"), public_data("synpuf-1k-omop")) else { return };
    let db = Db::new();
    let printed = run_script(db.folder.path(), "claims.sql", &[&format!("claims={claims}/*Inpatient_Claims*.csv.gz")]);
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
    let printed = run_script(db.folder.path(), "meds_task.sql", &[&format!("meds={meds}"), &task, "method=counts"]);
    assert!(printed.contains("held_out,6,0\ntrain,60,8\ntuning,8,1"), "{printed}");
    let arguments = ["predictions_path=out/predictions/tuning.parquet", "output_file=scores.json"];
    let outcome = Command::new(evaluate).args(arguments).current_dir(&db.folder).output().unwrap();
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
    let scores: serde_json::Value =
        serde_json::from_slice(&std::fs::read(db.folder.path().join("scores.json")).unwrap()).unwrap();
    let our_auc: f64 = printed.trim().rsplit(',').next().unwrap().parse().unwrap();
    assert!((scores["samples_equally_weighted"]["roc_auc_score"].as_f64().unwrap() - our_auc).abs() < 1e-9);
}

#[test]
fn guided_signatures_beat_counts_for_heart_failure_onset_on_nafld() {
    let Some(folder) = public_data("nafld") else { return };
    let printed = run_script(repository(), "nafld.sql", &[&format!("nafld={folder}")]);
    let lines: Vec<Vec<_>> = printed.lines().map(|line| line.split(',').collect()).collect();
    let auc = |method| lines.iter().find(|line| line[0] == method).unwrap()[1].parse::<f64>().unwrap();
    assert_eq!(lines[1][0], "11504");
    assert!([auc("signature"), auc("counts")].iter().all(|auc| (0.74..0.77).contains(auc)), "{printed}");
    assert!(auc("guided") >= auc("counts") + 0.02, "{printed}");
}

#[test]
fn values_predict_death_in_intensive_care_far_better_than_counts_or_the_bedside_score() {
    let Some(folder) = public_data("physionet2012-a") else { return };
    let auc = |method: &str| {
        Db::new().number(&format!(
            "CREATE VIEW stays AS SELECT *, 48 AS index_time, if(patient_id % 3 = 0, 0, NULL) AS fold FROM '{folder}/patients.parquet';
             SELECT roc_auc(label, score)
             FROM cross_validate('{folder}/events.parquet', stays, '{method}', covariates => (SELECT patient_id, age, sex, icu_type FROM stays))"
        ))
    };
    let of_saps = Db::new()
        .number(&format!("SELECT roc_auc(label, saps_i) FROM '{folder}/patients.parquet' WHERE patient_id % 3 = 0"));
    let of_trees = auc("trees");
    assert!(of_trees > 0.83 && of_trees > auc("counts") + 0.05 && of_trees > of_saps + 0.1, "{of_trees}");
}

#[test]
fn the_icu_study_runs_and_gives_reasons_with_their_values() {
    let Some(folder) = public_data("physionet2012-a") else { return };
    let db = Db::new();
    for table in ["events", "patients"] {
        db.run(&format!(
            "COPY (FROM '{folder}/{table}.parquet' WHERE patient_id % 10 = 0) TO '{{tmp}}/icu/{table}.parquet'"
        ));
    }
    let printed = run_script(db.folder.path(), "icu.sql", &["icu=icu"]);
    assert!(["auto,0.", "saps_i,0.", "(other)", "\"GCS, "].iter().all(|text| printed.contains(text)), "{printed}");
}

#[test]
fn the_simple_model_reaches_the_published_carcinoma_log_likelihoods() {
    let Some(file) = public_data("r-small/carcinoma.csv.gz") else { return };
    let db = Db::new();
    let ratings =
        "ABCDEFG".chars().map(|rater| format!("CASE {rater} WHEN 2 THEN '{rater}' END")).collect::<Vec<_>>().join(", ");
    db.run(&format!("CREATE TABLE slides AS SELECT row_number() OVER () AS patient_id, * FROM '{file}'"));
    db.run(&format!("CREATE TABLE visits AS SELECT patient_id, 0 AS time, unnest([{ratings}]) AS code FROM slides"));
    for (k, published) in [(2, -317.2568), (3, -293.705), (4, -289.2858)] {
        for seed in 0..10 {
            let model = format!("chrono_fit(visits, {k}, 'simple', seed => {seed})");
            let fitted = db.number(&format!("SELECT value FROM model_info({model}) WHERE key = 'log_likelihood'"));
            assert!((fitted - published).abs() < 1e-4, "k = {k}, seed {seed}: {fitted}");
        }
    }
}

#[test]
fn the_next_visit_model_beats_copying_on_real_records() {
    let (Some(pbcseq), Some(mimic)) = (public_data("r-small/pbcseq.csv.gz"), public_data("mimic-iv-demo/raw/hosp"))
    else {
        return;
    };
    let printed =
        run_script(repository(), "next_visit_real.sql", &[&format!("pbcseq={pbcseq}"), &format!("mimic={mimic}")]);
    for (data, gain) in [("pbcseq with labs", 0.02), ("MIMIC 27", 0.02), ("MIMIC 60", 0.02), ("pbcseq findings", 0.0)] {
        let start = format!("{data},calibrated,");
        let line = printed.lines().find_map(|line| line.strip_prefix(&start)).expect(&printed);
        let figures: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        let [f1, copy_f1, brier, copy_brier, ..] = figures[..] else { panic!("{printed}") };
        assert!(f1 >= copy_f1 + gain && brier < copy_brier, "{printed}");
    }
}

#[test]
fn the_chronological_model_copes_with_every_mimic_code() {
    let Some(meds) = public_data("mimic-iv-demo/meds") else { return };
    let db = Db::new();
    db.run(&format!("CREATE TABLE visits AS SELECT patient_id, time, code FROM read_meds('{meds}')"));
    db.run("CREATE TABLE model AS SELECT * FROM chrono_fit(visits, 3)").told("kept the 500 commonest of 7032 codes");
    let summary = "SELECT count(*), brier_score(observed, probability) < brier_score(observed, CAST(previous AS INT))
                   FROM chrono_backtest(visits, model)";
    assert_eq!(db.text(summary), "50000 true");
    assert_eq!(
        db.text("SELECT count(*), min(probability) > 0.33 FROM chrono_cluster(visits, 3, max_codes => 10000)"),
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
        "CREATE VIEW graph AS SELECT * FROM temporal_graph((
           SELECT a.subject_id AS patient_id, admittime AS time, icd_code AS code
           FROM '{mimic}/admissions.csv.gz' a JOIN '{mimic}/diagnoses_icd.csv.gz' USING (hadm_id)
           WHERE icd_version = 9), 30, 90)"
    ));
    let error = |hierarchy| {
        db.number(&format!(
            "SELECT value FROM model_info(signature_fit(graph, 6, min_patients => 2, hierarchy => {hierarchy}))
             WHERE key = 'relative_error'"
        ))
    };
    let [with_hierarchy, without] = ["ccs", "NULL"].map(error);
    assert!(with_hierarchy != without && with_hierarchy < 1.05 * without, "{with_hierarchy} against {without}");
}

#[test]
fn float32_labs_and_readmissions_are_counted_rightly_on_real_records() {
    let Some(mimic) = public_data("mimic-iv-demo") else { return };
    let db = Db::new();
    let counts = "count(*) FILTER (WHERE numeric_value > 1.2), count(*) FILTER (WHERE numeric_value >= 1.3)";
    assert_eq!(
        db.text(&format!("SELECT {counts} FROM read_meds('{mimic}/meds') WHERE code LIKE 'LAB//50912//%'")),
        "1142 1142"
    );
    let gaps = format!(
        "SELECT lead(admittime) OVER (PARTITION BY subject_id ORDER BY admittime) - dischtime AS gap
         FROM '{mimic}/raw/hosp/admissions.csv.gz'"
    );
    assert_eq!(db.text(&format!("SELECT count(*) FROM ({gaps}) WHERE gap <= INTERVAL '30 days'")), "53");
}
