-- Tracks one patient over time: their group, and their chance of insulin six months on, as judged after each visit.
-- From the repository's root: phenosql run sql/track_patient.sql --set patient=7

CREATE VIEW obs AS SELECT * FROM 'datasets/visits.parquet';
CREATE TABLE model AS SELECT * FROM chrono_fit((SELECT * FROM obs WHERE patient_id <> $patient), 4);

-- Each visit is one sample, which sees that visit and those before it.
CREATE VIEW visits AS SELECT patient_id, time AS index_time FROM obs WHERE patient_id = $patient;
CREATE VIEW so_far AS SELECT * FROM observation_window(obs, visits, NULL, inclusive => true);

SELECT index_time AS visit, cluster_id, round(grouped.probability, 3) AS certainty, round(next.probability, 3) AS insulin
FROM chrono_assign(so_far, model) grouped
JOIN chrono_predict(so_far, model, 180, codes => 'rx:insulin') next USING (patient_id, index_time)
ORDER BY visit;
