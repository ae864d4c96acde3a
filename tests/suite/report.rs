//! HTML reports, opened in Chromium to see what a reader would see.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Db, command, outcome_of, program, public_data, repository, workspace};

/// This script measures the page as it is laid out, and replaces the body with its findings as JSON.
const INSPECTION: &str = r#"<script>
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
// The corners of a label on the screen. The box is trimmed, because it is taller than its letters.
const corners = text => {
  const box = text.getBBox();
  const toScreen = text.getScreenCTM();
  const inset = 0.2 * box.height;
  return [[0, inset], [box.width, inset], [box.width, box.height - inset], [0, box.height - inset]]
    .map(([x, y]) => new DOMPoint(box.x + x, box.y + y).matrixTransform(toScreen));
};
// Whether one side of a box has all of another box beyond it.
const apart = (box, other) => box.some((from, corner) => {
  const to = box[(corner + 1) % 4];
  return other.every(point => (point.x - from.x) * (to.y - from.y) - (point.y - from.y) * (to.x - from.x) >= 0);
});
const faults = [];
for (const svg of all('figure > svg')) {
  const texts = all('text', svg).filter(text => text.textContent.trim());
  const boxes = texts.map(corners);
  const frame = svg.getBoundingClientRect();
  boxes.forEach((box, index) => {
    if (box.some(p => p.x < frame.left - 1 || p.x > frame.right + 1 || p.y < frame.top - 1 || p.y > frame.bottom + 1))
      faults.push('cut off: ' + texts[index].textContent);
    boxes.slice(0, index).forEach((other, before) => {
      if (!apart(box, other) && !apart(other, box))
        faults.push(texts[index].textContent + ' over ' + texts[before].textContent);
    });
  });
}
const saved = type => all(`a[download$="${type}"]`)
  .map(link => decodeURIComponent(link.href.slice(link.href.indexOf(',') + 1)));
for (const svg of saved('.svg'))
  if (new DOMParser().parseFromString(svg, 'image/svg+xml').querySelector('parsererror'))
    faults.push('a saved SVG is not XML');
document.body.textContent = encodeURIComponent(JSON.stringify({
  faults, dots: saved('.dot'), svgs: saved('.svg').length, fetched: performance.getEntriesByType('resource').length,
  foreign: all('main img, main script, main td *:not(small), main svg b, main h2 *').length,
  unfolded: all('details[open]').length,
  sections: all('section').map(section => ({
    caption: section.querySelector('h2')?.textContent,
    figures: all('figcaption b', section).map(title => title.textContent),
    drawn: all('svg text', section).map(text => text.textContent),
    cells: all('td', section).map(cell => cell.textContent),
    widths: all('svg:has(.node) > path', section).map(path => parseFloat(getComputedStyle(path).strokeWidth)),
  })),
}));
</script>"#;

/// Runs a job with a report, checks the page's layout in Chromium, and returns the findings of `INSPECTION`.
fn inspect(folder: &Path, arguments: &[&str]) -> Option<Value> {
    let outcome = command(folder, &[arguments, &["--report", "report.html", "--format", "csv"]].concat());
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    let page = fs::read_to_string(folder.join("report.html")).unwrap();
    // The page forbids scripts, so the inspection runs in a copy without that policy.
    assert!(page.contains("default-src 'none';") && !page.contains("<script"));
    fs::write(folder.join("inspected.html"), page.replace("default-src 'none';", "") + INSPECTION).unwrap();
    let mut browser = Command::new(program("chromium")?);
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser.args(["--disable-component-update", "--disable-sync", "--window-size=1300,900", "--user-data-dir=profile"]);
    browser.args((folder.metadata().unwrap().uid() == 0).then_some("--no-sandbox")).current_dir(folder);
    let printed = outcome_of(browser.arg("--dump-dom").arg(folder.join("inspected.html"))).stdout;
    let body = printed.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0;
    let findings: Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(body).decode_utf8().unwrap()).unwrap();
    assert_eq!(
        json!([findings["faults"], findings["fetched"], findings["foreign"], findings["unfolded"]]),
        json!([[], 0, 0, 0])
    );
    Some(findings)
}

/// Returns whether any item of the list `field` contains `text`.
fn has(section: &Value, field: &str, text: &str) -> bool {
    section[field].as_array().unwrap().iter().any(|item| item.as_str().unwrap().contains(text))
}

#[test]
fn each_known_result_is_drawn_and_any_code_stays_text() {
    let db = Db::new();
    let script = r#"-- A <i>study</i>

        CREATE TABLE names AS SELECT 'b' AS "CODE", '<img src=x> "hi"' AS description;
        CREATE VIEW pairs AS SELECT * FROM (VALUES ('<b>Na&K</b>', 'b', 1.0), ('b', '$\alpha$', 0.3))
          t(source, target, weight); -- no caption
        -- Edges & <b>more</b>
        -- on two lines
        SELECT 's1' AS feature, * FROM pairs;
        SELECT 7 AS patient_id, source AS feature, weight - 0.5 AS contribution FROM pairs
          UNION ALL SELECT 7, '$\alpha$', 1;
        SELECT 1 AS cluster_id, source AS code, weight AS probability FROM pairs;
        SELECT 1 AS cluster_id, source, target, weight AS probability FROM pairs;
        SELECT source, 0.1 + 0.2 FROM pairs;
        SELECT 's1' AS feature, * FROM pairs WHERE false"#;
    let Some(findings) = inspect(db.folder.path(), &["-c", script]) else { return };
    let sections = findings["sections"].as_array().unwrap();
    assert_eq!(
        json!([sections[0]["caption"], sections[1]["caption"]]),
        json!(["Edges & <b>more</b> on two lines", null])
    );
    for section in &sections[..4] {
        assert!(has(section, "drawn", "<b>Na&K</b>") && has(section, "drawn", "<img src=x>"), "{section}");
    }
    assert!(has(&sections[1], "drawn", "$\\alpha$") && has(&sections[1], "drawn", "log-odds"));
    assert!(sections[0]["widths"][0].as_f64() > sections[0]["widths"][1].as_f64());
    assert_eq!(sections[4]["cells"], json!(["<b>Na&K</b>", "0.3", "b<img src=x> \"hi\"", "0.3"]));
    assert!(
        findings["svgs"] == 4 && sections.len() == 6 && has(&findings, "dots", r#""b" -> "$\\alpha$""#),
        "{findings}"
    );
}

#[test]
fn predictions_are_drawn_with_the_right_figures_and_never_listed() {
    let db = Db::new();
    let scores = "SELECT 'secret' || value AS patient_id, 'm' || (value % 2) AS method, value % 3 = 0 AS label,
                  value % 7 / 7.0 + (value % 3 = 0)::INT * 0.1 AS probability FROM range(500)";
    let script = format!(
        "CREATE TABLE s AS {scores}; SELECT * FROM s LIMIT 3; SELECT patient_id, probability, 1 AS score FROM s;
         CREATE TABLE g AS SELECT patient_id, 'a' AS source, 'b' AS target, 1 AS weight FROM s LIMIT 1"
    );
    let Some(findings) = inspect(db.folder.path(), &["-c", &script]) else { return };
    let page = fs::read_to_string(db.folder.path().join("report.html")).unwrap();
    assert!((0..10).all(|digit| !page.contains(&format!("secret{digit}"))) && !page.contains("<td"));
    let sections = findings["sections"].as_array().unwrap();
    assert_eq!(sections[0]["figures"], json!(["ROC curve", "Precision and recall", "Calibration"]));
    assert_eq!(json!([sections[2]["figures"], sections.len()]), json!([["Predicted probabilities"], 3]));
    for (name, measure) in [("AUC", "roc_auc"), ("AP", "average_precision"), ("Brier", "brier_score")] {
        let value = db.number(&format!("SELECT {measure}(label, probability) FROM ({scores}) WHERE method = 'm1'"));
        assert!(has(&sections[0], "drawn", &format!("m1: {name} {value:.3}")), "{}", sections[0]);
    }
}

#[test]
fn no_label_overlaps_another_in_the_studies() {
    let meds = public_data("mimic-iv-demo/meds").map(|folder| format!("meds={folder}"));
    for (study, figure_count, variable) in
        [("heart_failure", 23, Some("x=1".into())), ("next_visit", 8, Some("x=1".into())), ("mimic_demo", 12, meds)]
    {
        let Some(variable) = variable else { continue };
        let script = repository().join(format!("sql/{study}.sql"));
        let Some(findings) = inspect(workspace().path(), &["run", script.to_str().unwrap(), "--set", &variable]) else {
            return;
        };
        assert_eq!(findings["svgs"], figure_count, "{study}");
    }
}

#[test]
fn two_models_of_the_same_patients_are_two_curves_whatever_their_column_is_called() {
    let folder = workspace();
    let sql = "SELECT value AS patient_id, value % 2 = 0 AS label, sign * (value % 2) AS score, arm
               FROM range(40), (VALUES ('good', -1), ('bad', 1)) t(arm, sign)";
    assert_eq!(command(folder.path(), &["-c", sql, "--report", "r.html"]).code, Some(0));
    let page = fs::read_to_string(folder.path().join("r.html")).unwrap();
    assert!(page.contains("AUC 1.000") && page.contains("AUC 0.000") && !page.contains("AUC 0.500"));
}
