-- Rewrites the synthetic data sets. From the repository's root: phenosql run datasets/regenerate.sql
COPY (SELECT * FROM simulate_ehr(20000, seed => 1) ORDER BY patient_id, time, code) TO 'datasets/events.parquet';
COPY (SELECT * FROM simulate_visits(296, seed => 1) ORDER BY patient_id, time, code) TO 'datasets/visits.parquet';
