-- Finds the patients who had one code and then another within 30 days.
-- From the repository's root: phenosql run sql/a_then_b.sql --set a=dx:dyspnoea --set b=dx:oedema

SELECT patient_id, min(first_time) AS first_time, count(*) AS pairs
FROM event_pairs('datasets/events.parquet', $a, $b, within => 30)
GROUP BY patient_id ORDER BY pairs DESC, patient_id LIMIT 20;
