-- Validates the model from train.sql on another hospital's records, which are simulated here.
-- From the repository's root: phenosql run sql/second_hospital.sql

CREATE TABLE events AS SELECT * FROM simulate_ehr(5000, seed => 2);

-- The cohort is defined as it was in training.
CREATE TABLE cohort AS
SELECT patient_id, DATE '2017-01-01' AS index_time,
       CASE WHEN min(time) FILTER (WHERE code = 'dx:heart_failure') < DATE '2018-01-01' THEN true
            WHEN max(time) >= DATE '2018-01-01' THEN false END AS label
FROM events GROUP BY patient_id
HAVING min(time) < DATE '2017-01-01' AND NOT bool_or(code = 'dx:heart_failure' AND time < DATE '2017-01-01');

CREATE TABLE scores AS SELECT * FROM risk_predict(events, 'out/risk.parquet', cohort);

-- Does the model rank patients well, and does it know this hospital's codes?
SELECT roc_auc_ci(label, score) AS auc, round(avg(coverage), 3) AS coverage, count(*) - count(label) AS unlabelled
FROM scores;

-- Are its probabilities right here?
SELECT decile, round(avg(probability), 3) AS predicted, round(avg(CAST(label AS INT)), 3) AS observed
FROM (SELECT *, ntile(10) OVER (ORDER BY score, patient_id) AS decile FROM scores WHERE label IS NOT NULL)
GROUP BY decile ORDER BY decile;
