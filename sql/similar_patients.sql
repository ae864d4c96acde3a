-- Finds the ten patients whose mixture of signatures is nearest to one patient's.
-- From the repository's root: phenosql run sql/similar_patients.sql --set patient=7

CREATE TABLE mixes AS SELECT * FROM signature_embed(temporal_graph('datasets/events.parquet', 30, 90), 20, 0.1);

SELECT other.patient_id, round(sqrt(sum(power(other.weight - chosen.weight, 2))), 4) AS distance
FROM mixes chosen JOIN mixes other USING (feature)
WHERE chosen.patient_id = $patient AND other.patient_id <> $patient
GROUP BY other.patient_id ORDER BY distance, other.patient_id LIMIT 10;
