-- Checks patients against a target: everyone with coronary disease has a statin on record within the past year.
-- From the repository's root: phenosql run sql/care_targets.sql --set today=2017-01-01

CREATE VIEW obs AS SELECT * FROM 'datasets/visits.parquet' WHERE time <= CAST($today AS DATE);
CREATE TABLE model AS SELECT * FROM chrono_fit(obs, 4);
CREATE TABLE due AS SELECT * FROM chrono_due(obs, model, $today);

CREATE TABLE checked AS
SELECT g.patient_id, cluster_id, statin.last_seen, round(statin.overdue_by) AS days_overdue,
       coalesce(statin.last_seen > CAST($today AS DATE) - INTERVAL '1 year', false) AS on_target
FROM chrono_assign(obs, model) g
LEFT JOIN (SELECT * FROM due WHERE code = 'rx:statin') statin USING (patient_id)
WHERE g.patient_id IN (SELECT patient_id FROM due WHERE code = 'dx:coronary_disease');

-- This is the share of each group that meets the target.
SELECT cluster_id, count(*) AS patients, round(avg(CAST(on_target AS INT)), 2) AS on_target
FROM checked GROUP BY cluster_id ORDER BY cluster_id;

-- Call these patients first: those who never had a statin, then those who are most overdue for their group.
SELECT * EXCLUDE (on_target) FROM checked WHERE NOT on_target ORDER BY days_overdue DESC NULLS FIRST, patient_id LIMIT 20;
