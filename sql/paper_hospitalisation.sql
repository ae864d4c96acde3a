-- The paper's second study, and its Table 1: hospitalisation within a year of a heart-failure diagnosis.
-- The patients already had COPD, and are judged by the 360 days before the diagnosis.
-- From the repository's root: phenosql run sql/paper_hospitalisation.sql
-- The data is synthetic.

CREATE VIEW events AS SELECT * FROM 'datasets/events.parquet';

-- The data ends with 2018, so diagnoses from 2018 on are left out: they could be labelled only if an admission followed.
CREATE TABLE diagnosed AS
SELECT patient_id, min(time) FILTER (WHERE code = 'dx:heart_failure') AS index_time, max(time) AS last_seen
FROM events GROUP BY patient_id
HAVING min(time) FILTER (WHERE code = 'dx:copd') < min(time) FILTER (WHERE code = 'dx:heart_failure')
   AND min(time) FILTER (WHERE code = 'dx:heart_failure') < DATE '2018-01-01';

-- A record that ends within the year, with no admission, has no label: the patient may have been admitted elsewhere.
CREATE TABLE cohort AS
SELECT d.patient_id, index_time,
       CASE WHEN count(second_time) > 0 THEN true WHEN last_seen >= index_time + 365 THEN false END AS label
FROM diagnosed d
LEFT JOIN event_pairs(events, 'dx:heart_failure', 'visit:hospitalisation', within => 365) admitted
  ON admitted.patient_id = d.patient_id AND first_time = index_time
GROUP BY d.patient_id, index_time, last_seen;

-- The size of the cohort.
SELECT count(*) FILTER (WHERE label) AS admitted, count(*) FILTER (WHERE NOT label) AS not_admitted,
       count(*) FILTER (WHERE label IS NULL) AS unlabelled
FROM cohort;

-- Out-of-fold predictions by the paper's seven methods, and by 'guided' and 'edges'. The methods 'logistic' and 'hinge'
-- are supervised signatures. The classifier is chosen by loss, and is the paper's SVM for every method but 'guided'.
CREATE TABLE scores AS
SELECT * FROM cross_validate(
  events, cohort, ['counts', 'patterns', 'motifs', 'signature', 'similarity', 'logistic', 'hinge', 'guided', 'edges'],
  length => 360, loss => 'hinge');

-- Each measure's mean and standard deviation over the ten folds.
SELECT method, round(avg(auc), 3) || ' ± ' || round(stddev(auc), 3) AS auc,
       round(avg(precision), 3) || ' ± ' || round(stddev(precision), 3) AS average_precision,
       round(avg(accuracy), 3) || ' ± ' || round(stddev(accuracy), 3) AS accuracy
FROM (
  SELECT method, fold, roc_auc(label, score) AS auc, average_precision(label, score) AS precision,
         confusion(label, predicted)['accuracy'] AS accuracy
  FROM scores GROUP BY method, fold
) folds
GROUP BY method ORDER BY avg(folds.auc) DESC;

-- The guided method's signatures, fitted on the whole cohort: the six strongest edges between two codes in each.
SELECT feature, round(share, 3) AS share, source, target, round(weight, 4) AS weight
FROM signature_edges(risk_fit(events, cohort, 'guided', k => 8, sparsity => 0.1, length => 360))
QUALIFY row_number() OVER (PARTITION BY feature ORDER BY source = target, weight DESC, source, target) <= 6
ORDER BY feature, weight DESC;
