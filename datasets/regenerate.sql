-- Rewrites the synthetic data set. From the repository's root: phenosql run datasets/regenerate.sql
COPY (SELECT * FROM simulate_ehr(20000, seed => 1) ORDER BY patient_id, time, code) TO 'datasets/events.parquet';
