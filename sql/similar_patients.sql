-- The ten patients whose mix of signatures is nearest to one patient's.
-- From the repository's root: phenosql run sql/similar_patients.sql --set patient=7

CREATE TABLE mixes AS SELECT * FROM signature_embed(temporal_graph('datasets/events.parquet', 30, 90), 20, 0.1);

SELECT other.patient_id, round(sqrt(sum(power(other.weight - own.weight, 2))), 4) AS distance
FROM mixes own JOIN mixes other USING (feature)
WHERE own.patient_id = $patient AND other.patient_id <> $patient
GROUP BY other.patient_id ORDER BY distance, other.patient_id LIMIT 10;
