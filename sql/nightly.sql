-- Scores tonight's patients with the model from train.sql, and saves the reasons for the highest risks.
-- From the repository's root: phenosql run sql/nightly.sql --set events=datasets/events.parquet --set today=2018-06-01

-- Tonight's patients were seen in the past year and are free of heart failure. The model cuts their windows itself.
CREATE TABLE census AS
SELECT patient_id, CAST($today AS DATE) AS index_time
FROM $events WHERE time < CAST($today AS DATE) GROUP BY patient_id
HAVING max(time) >= CAST($today AS DATE) - 360 AND NOT bool_or(code = 'dx:heart_failure');

CREATE TABLE scores AS SELECT * FROM risk_predict($events, 'out/risk.parquet', census);
COPY (SELECT * FROM scores ORDER BY patient_id) TO 'out/scores_$today.parquet';

COPY (
  SELECT * FROM risk_explain($events, 'out/risk.parquet', (SELECT * FROM scores ORDER BY score DESC, patient_id LIMIT 100))
  WHERE feature NOT IN ('(baseline)', '(absent features)')
  QUALIFY row_number() OVER (PARTITION BY patient_id ORDER BY contribution DESC, feature) <= 5
) TO 'out/reasons_$today.parquet';

SELECT count(*) AS scored, round(avg(probability), 4) AS mean_risk, round(avg(coverage), 4) AS coverage FROM scores;
