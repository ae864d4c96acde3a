-- Trains on a MEDS task's official split, and writes predictions for the meds-evaluation package.
--   phenosql run sql/meds_task.sql --set meds=FOLDER --set task=LABELS.parquet --set method=guided
--   meds-evaluation-cli predictions_path=out/predictions/held_out.parquet output_file=out/held_out.json

CREATE VIEW events AS SELECT patient_id, time, code FROM read_meds($meds);

CREATE TABLE samples AS
SELECT subject_id AS patient_id, prediction_time AS index_time, boolean_value AS label, split
FROM $task LEFT JOIN '$meds/metadata/subject_splits.parquet' USING (subject_id);
SELECT split, count(*) AS samples, count(*) FILTER (WHERE label) AS positive FROM samples GROUP BY split ORDER BY split;

-- In MEDS, an event at the prediction time may be used.
CREATE TABLE model AS
SELECT * FROM risk_fit(events, (SELECT * FROM samples WHERE split = 'train'), $method, inclusive => true);

CREATE TABLE predictions AS
SELECT split, patient_id AS subject_id, arrow_cast(index_time, 'Timestamp(Microsecond, None)') AS prediction_time,
       label AS boolean_value, predicted AS predicted_boolean_value,
       CAST(probability AS REAL) AS predicted_boolean_probability
FROM risk_predict(events, model, (SELECT * FROM samples WHERE split IN ('tuning', 'held_out')));

COPY (SELECT * EXCLUDE (split) FROM predictions WHERE split = 'tuning') TO 'out/predictions/tuning.parquet';
COPY (SELECT * EXCLUDE (split) FROM predictions WHERE split = 'held_out') TO 'out/predictions/held_out.parquet';

-- A split with one class has no AUC.
SELECT split, roc_auc(boolean_value, predicted_boolean_probability) AS auc FROM predictions GROUP BY split ORDER BY split;
