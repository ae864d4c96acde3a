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
    let mut means = [("signatures", 0.0), ("counts", 0.0)];
    for fold in ["fold=0", "fold=1", "fold=2"] {
        let settings = ["--set", &format!("nafld={folder}"), "--set", fold, "--format", "csv"];
        let outcome = command(repository(), &[&["run", "sql/nafld.sql"], &settings[..]].concat());
        assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
        let lines: Vec<Vec<_>> = outcome.stdout.lines().map(|line| line.split(',').collect()).collect();
        assert_eq!(lines[1][0], "11504");
        for (method, mean) in &mut means {
            *mean += lines.iter().find(|line| line[0] == *method).unwrap()[1].parse::<f64>().unwrap() / 3.0;
        }
    }
    assert!(means.iter().all(|(_, auc)| (0.735..0.77).contains(auc)), "{means:?}");
}
