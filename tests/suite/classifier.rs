//! Classifiers, compared with the weights that `tests/reference/generate.py` found with other solvers.

use crate::harness::Db;

#[test]
fn weights_equal_those_of_scikit_learn_and_of_a_linear_programme() {
    let db = Db::new();
    db.run(
        "CREATE TABLE features AS FROM 'tests/reference/features.csv';
         CREATE TABLE labels AS FROM 'tests/reference/labels.csv';
         CREATE TABLE expected AS FROM 'tests/reference/weights.csv'",
    );
    for setting in db.rows("SELECT DISTINCT loss, c, l1_ratio FROM expected") {
        let [loss, c, l1_ratio] = &setting[..] else { unreachable!() };
        db.run(&format!(
            "CREATE OR REPLACE TABLE model AS
             FROM classifier_fit(features, labels, '{loss}', {c}, {l1_ratio}, standardize => false)"
        ));
        assert_eq!(db.text("SELECT value FROM model_info(model) WHERE key = 'converged'"), "true", "{setting:?}");
        // The stored weights are calibrated, and the reference weights are not.
        let slope = db.number("SELECT value FROM model_info(model) WHERE key = 'calibration_slope'");
        let largest_error = db.number(&format!(
            "SELECT max(abs(fitted.weight / {slope} - expected.weight))
             FROM classifier_weights(model) fitted JOIN expected USING (feature)
             WHERE loss = '{loss}' AND c = {c} AND l1_ratio = {l1_ratio}"
        ));
        let tolerance = if loss == "hinge" { 0.01 } else { 1e-4 };
        assert!(largest_error < tolerance, "{setting:?} is off by {largest_error}");
    }
}
