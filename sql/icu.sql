-- Predicts death in hospital from the first 48 hours in intensive care, with labs, vital signs and demographics.
-- The stays are set A of the PhysioNet/CinC Challenge 2012 (Silva et al.; ODC-By 1.0). The folder holds events.parquet
-- (patient_id, time in hours, code, numeric_value) and patients.parquet (covariates, label, and the score saps_i):
--   phenosql run sql/icu.sql --set icu=FOLDER --report out/icu.html

CREATE VIEW events AS FROM '$icu/events.parquet';
CREATE TABLE stays AS SELECT *, 48 AS index_time FROM '$icu/patients.parquet';
CREATE VIEW people AS SELECT patient_id, age, sex, height, weight, icu_type FROM stays;

-- Held-out scores. Counts see only what was measured and how often, and the other two see the values as well.
CREATE TABLE scores AS FROM cross_validate(events, stays, ['counts', 'trees', 'auto'], folds => 5, covariates => people);

-- The bedside score SAPS-I is there for comparison.
SELECT method, round(roc_auc(label, score), 3) AS auc
FROM (SELECT method, label, score FROM scores UNION ALL SELECT 'saps_i', label, saps_i FROM stays)
GROUP BY method ORDER BY auc DESC;

CREATE TABLE model AS FROM risk_fit(events, stays, covariates => people);
COPY model TO 'out/icu.parquet';

-- What moves the scores most.
SELECT feature, round(importance, 2) AS importance FROM risk_weights(model) ORDER BY importance DESC, feature LIMIT 10;

-- The reasons behind the two highest risks.
FROM risk_explain(
  events, model, (SELECT patient_id, index_time FROM scores WHERE method = 'auto' ORDER BY score DESC LIMIT 2),
  people, top => 8);
