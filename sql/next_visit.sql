-- Evaluates the chronological model by predicting each patient's last visit from the earlier ones, out of fold.
-- From the repository's root: phenosql run sql/next_visit.sql
-- The data is synthetic, in the shape of the data that the model's authors used: 296 patients, 3 to 5 visits, 27 observations.

-- The codes of each last visit, predicted by each rule with each number of groups.
CREATE TABLE tested AS
SELECT * FROM chrono_cross_validate('datasets/visits.parquet', [1, 2, 3, 4, 6, 8], rule => ['calibrated', 'product']);

-- Copying the previous visit is one more rule. It does not depend on the number of groups.
CREATE VIEW forecasts AS
SELECT rule, k, code, observed, predicted, probability FROM tested
UNION ALL
SELECT 'copy', NULL, code, observed, previous, CAST(previous AS DOUBLE) FROM tested WHERE k = 1 AND rule = 'product';

CREATE TABLE measures AS
SELECT code, rule, k, round(c['accuracy'], 3) AS accuracy, round(c['ppv'], 3) AS ppv, round(c['fnr'], 3) AS fnr,
       round(c['fpr'], 3) AS fpr, round(c['tnr'], 3) AS tnr, round(c['tpr'], 3) AS tpr, round(c['f1'], 3) AS f1,
       round(brier, 4) AS brier
FROM (
  SELECT code, rule, k, confusion(observed, predicted) AS c, brier_score(observed, probability) AS brier
  FROM forecasts GROUP BY GROUPING SETS ((rule, k), (rule, k, code))
);

-- How well each rule predicts, for each number of groups.
SELECT * EXCLUDE (code) FROM measures WHERE code IS NULL ORDER BY rule, k;

-- How well each rule predicts each observation, with four groups.
SELECT * EXCLUDE (k) FROM measures WHERE code IS NOT NULL AND coalesce(k, 4) = 4 ORDER BY code, rule;

CREATE TABLE model AS SELECT * FROM chrono_fit('datasets/visits.parquet', 4);

-- What sets the four groups apart.
SELECT cluster_id, round(share, 3) AS share, code, round(probability, 3) AS probability FROM chrono_trends(model);

-- What follows what in each group, among the eight commonest observations.
WITH common AS (SELECT code FROM chrono_trends(model) GROUP BY code ORDER BY sum(share * probability) DESC LIMIT 8)
SELECT cluster_id, source, target, round(probability, 3) AS probability FROM chrono_transitions(model)
WHERE source IN (SELECT code FROM common) AND target IN (SELECT code FROM common) ORDER BY cluster_id, source, target;
