-- The paper's first study, and its Table 1: heart-failure onset from 360 days of records, ending 180 days before it.
-- From the repository's root: phenosql run sql/paper_heart_failure.sql
-- The data is synthetic. To tune as the paper does, give lists, such as r => [10, 30, 90], k => [10, 20, 40].

CREATE VIEW events AS SELECT * FROM 'datasets/events.parquet';

-- Cases are indexed at their diagnosis, and controls at their last record, so controls are known to have stayed well
-- through the 180-day gap. Everyone is on record for the whole window.
CREATE TABLE candidates AS
SELECT patient_id, coalesce(onset, last_seen) AS index_time, onset IS NOT NULL AS label,
       date_part('year', coalesce(onset, last_seen)) AS year
FROM (
  SELECT patient_id, min(time) AS first_seen, max(time) AS last_seen,
         min(time) FILTER (WHERE code = 'dx:heart_failure') AS onset
  FROM events GROUP BY patient_id
)
WHERE coalesce(onset, last_seen) - 540 >= first_seen;

-- The cohort has as many cases as the paper had, and the same ratio of controls, matched on the year. The paper's fits
-- are unweighted, so sample_weight is dropped.
CREATE TABLE cohort AS
SELECT * EXCLUDE (sample_weight) FROM match_controls(
  (SELECT * FROM candidates QUALIFY NOT label OR row_number() OVER (PARTITION BY label ORDER BY patient_id) <= 1127),
  ['year'], ratio => 3850 / 1127.0);

-- The size of the cohort.
SELECT count(*) FILTER (WHERE label) AS cases, count(*) FILTER (WHERE NOT label) AS controls FROM cohort;

-- Out-of-fold predictions by the paper's seven methods, and by 'guided' and 'edges'. The methods 'logistic' and 'hinge'
-- are supervised signatures. The classifier is chosen by loss, and is the paper's SVM for every method but 'guided'.
CREATE TABLE scores AS
SELECT * FROM cross_validate(
  events, cohort, ['counts', 'patterns', 'motifs', 'signature', 'similarity', 'logistic', 'hinge', 'guided', 'edges'],
  length => 360, gap => 180, loss => 'hinge');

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
FROM signature_edges(risk_fit(events, cohort, 'guided', k => 8, sparsity => 0.1, length => 360, gap => 180))
QUALIFY row_number() OVER (PARTITION BY feature ORDER BY source = target, weight DESC, source, target) <= 6
ORDER BY feature, weight DESC;
