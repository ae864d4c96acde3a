-- Who will be diagnosed with heart failure in 2017, judging by the 360 days before it?
-- From the repository's root: phenosql run sql/heart_failure.sql --report out/heart_failure.html
-- The data is synthetic, so the figures show how a study runs and say nothing about real patients.

CREATE VIEW events AS SELECT * FROM 'datasets/events.parquet';

-- The cohort is those on record and free of heart failure at the index date. A record that ends within the year and shows no
-- diagnosis has no label, since the patient may have been diagnosed elsewhere.
CREATE TABLE cohort AS
SELECT * FROM assign_folds((
  SELECT patient_id, DATE '2017-01-01' AS index_time,
         CASE WHEN onset < DATE '2018-01-01' THEN true WHEN last_seen >= DATE '2018-01-01' THEN false END AS label
  FROM (
    SELECT patient_id, min(time) AS first_seen, max(time) AS last_seen,
           min(time) FILTER (WHERE code = 'dx:heart_failure') AS onset
    FROM events GROUP BY patient_id
  )
  WHERE first_seen < DATE '2017-01-01' AND (onset IS NULL OR onset >= DATE '2017-01-01')
), folds => 4);

-- The size of the cohort.
SELECT count(*) AS patients, count(*) FILTER (WHERE label) AS cases, count(*) FILTER (WHERE NOT label) AS controls,
       count(*) FILTER (WHERE label IS NULL) AS unlabelled
FROM cohort;

-- Everything is learned from three folds, signatures included. Fold 0 is held out.
CREATE VIEW training AS SELECT * FROM cohort WHERE fold <> 0 AND label IS NOT NULL;
CREATE VIEW held_out AS SELECT * FROM cohort WHERE fold = 0;
CREATE TABLE history AS SELECT * FROM observation_window(events, cohort, 360);

CREATE TABLE signatures AS
SELECT * FROM signature_fit(temporal_graph(observation_window(history, training, 360), 30, 90), 20, 0.1);

-- Each history gives three sets of features: its mixture of signatures, its counts of codes, and its graph's edges.
CREATE TABLE mixes AS SELECT * FROM signature_transform(temporal_graph(history, 30, 90), signatures);
CREATE TABLE counts AS SELECT patient_id, index_time, feature, ln(1 + weight) AS weight FROM event_counts(history);
CREATE TABLE edges AS
SELECT patient_id, index_time, source || ' > ' || target AS feature, sqrt(weight) AS weight
FROM temporal_graph(history, 30, 90);

-- A classifier is trained on each set of features, and scores the held-out patients.
CREATE TABLE scores AS
SELECT 'signatures' AS method, * FROM classifier_predict(mixes, classifier_fit(mixes, training), held_out)
UNION ALL
SELECT 'counts', * FROM classifier_predict(counts, classifier_fit(counts, training), held_out)
UNION ALL
SELECT 'edges', * FROM classifier_predict(edges, classifier_fit(edges, training), held_out);

-- Held-out AUC with its 95% interval.
SELECT method, round(ci['auc'], 3) AS auc, round(ci['low'], 3) AS low, round(ci['high'], 3) AS high,
       round(average_precision, 3) AS average_precision, round(brier, 4) AS brier
FROM (
  SELECT method, roc_auc_ci(label, score) AS ci, average_precision(label, score) AS average_precision,
         brier_score(label, probability) AS brier
  FROM scores WHERE label IS NOT NULL GROUP BY method
)
ORDER BY auc DESC, method;

-- The six strongest edges of each signature. A code's loop to itself only says that it occurs, so loops rank last.
SELECT feature, round(share, 3) AS share, source, target, round(weight, 4) AS weight
FROM (
  SELECT *, row_number() OVER (PARTITION BY feature ORDER BY source = target, weight DESC, source, target) AS place
  FROM signature_edges(signatures)
)
WHERE place <= 6 ORDER BY feature, place;

COPY (SELECT * FROM scores ORDER BY method, patient_id) TO 'out/heart_failure_scores.parquet';
