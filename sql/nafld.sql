-- Heart-failure onset in real records: the NAFLD cohort of Allen et al., Hepatology 67:1726 (2018), from R's survival
-- package. The folder holds its tables nafld1 and nafld3 as .csv.gz:
--   phenosql run sql/nafld.sql --set nafld=FOLDER --set fold=0
-- The fold, 0, 1 or 2, is the third of the patients that is held out.

CREATE TABLE events AS SELECT id AS patient_id, days AS time, event AS code FROM '$nafld/nafld3.csv.gz';

-- People free of heart failure at day 0, indexed at its onset or else at the end of follow-up. The 180 days before
-- that are held off, so a control is known to have stayed well through them.
CREATE TABLE people AS
SELECT id AS patient_id, coalesce(onset, futime) AS index_time, onset IS NOT NULL AS label
FROM '$nafld/nafld1.csv.gz'
LEFT JOIN (SELECT patient_id, min(time) AS onset FROM events WHERE code = 'heart failure' GROUP BY 1) ON patient_id = id
WHERE onset IS NULL OR onset > 0;

CREATE TABLE history AS SELECT * FROM observation_window(events, people, NULL, gap => 180);

-- The study compares descriptions of a history, so it is of those who have one.
CREATE TABLE cohort AS
SELECT * FROM assign_folds((SELECT * FROM people WHERE patient_id IN (SELECT patient_id FROM history)), folds => 3);
SELECT count(*) AS patients, count(*) FILTER (WHERE label) AS cases FROM cohort;

CREATE VIEW training AS SELECT * FROM cohort WHERE fold <> $fold;
CREATE VIEW held_out AS SELECT * FROM cohort WHERE fold = $fold;

CREATE TABLE signatures AS
SELECT * FROM signature_fit(temporal_graph(observation_window(history, training, NULL), 730, 3650), 20, 0);
CREATE TABLE mixes AS SELECT * FROM signature_transform(temporal_graph(history, 730, 3650), signatures);
CREATE TABLE counts AS SELECT patient_id, index_time, feature, ln(1 + weight) AS weight FROM event_counts(history);

SELECT method, round(ci['auc'], 3) AS auc, round(ci['low'], 3) AS low, round(ci['high'], 3) AS high
FROM (
  SELECT 'signatures' AS method, roc_auc_ci(label, score) AS ci
  FROM classifier_predict(mixes, classifier_fit(mixes, training, 'logistic'), held_out)
  UNION ALL
  SELECT 'counts', roc_auc_ci(label, score)
  FROM classifier_predict(counts, classifier_fit(counts, training, 'logistic'), held_out)
)
ORDER BY auc DESC, method;
