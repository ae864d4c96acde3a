-- Trains the model that nightly.sql uses. It predicts heart failure within a year from the 360 days before.
-- From the repository's root: phenosql run sql/train.sql

CREATE VIEW events AS SELECT * FROM 'datasets/events.parquet';

-- Patients are indexed on a fixed day, as they will be when they are scored.
-- A record that ends within the year, with no diagnosis, has no label.
CREATE TABLE cohort AS
SELECT patient_id, DATE '2017-01-01' AS index_time,
       CASE WHEN min(time) FILTER (WHERE code = 'dx:heart_failure') < DATE '2018-01-01' THEN true
            WHEN max(time) >= DATE '2018-01-01' THEN false END AS label
FROM events GROUP BY patient_id
HAVING min(time) < DATE '2017-01-01' AND NOT bool_or(code = 'dx:heart_failure' AND time < DATE '2017-01-01');
SELECT count(*) FILTER (WHERE label) AS cases, count(*) FILTER (WHERE NOT label) AS controls,
       count(*) - count(label) AS unlabelled
FROM cohort;

COPY (SELECT * FROM risk_fit(events, cohort, 'guided', length => 360)) TO 'out/risk.parquet';
SELECT * FROM model_info('out/risk.parquet');
