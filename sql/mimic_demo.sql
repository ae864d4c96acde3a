-- What do the stays in the MIMIC-IV demo have in common, and do early records foretell a return?
-- phenosql run sql/mimic_demo.sql --set meds=FOLDER --report out/mimic.html
-- FOLDER is the MIMIC-IV Clinical Database Demo (Johnson et al.) as MEDS (van de Water et al.), from PhysioNet. With 100
-- patients, it is too small to answer either question, and only shows the functions at work.

CREATE TABLE descriptions AS SELECT code, description FROM '$meds/metadata/codes.parquet';

CREATE TABLE events AS
SELECT patient_id, time, code FROM read_meds($meds) WHERE code LIKE 'DIAGNOSIS%' OR code LIKE 'PROCEDURE//ICD%';

-- Each discharge is a sample, whose label says whether another admission followed within 90 days. The demo cannot say who
-- was admitted elsewhere.
CREATE TABLE cohort AS
WITH stays AS (SELECT patient_id, time, code FROM read_meds($meds) WHERE code LIKE 'HOSPITAL_%')
SELECT discharge.patient_id, discharge.time AS index_time, count(next.time) > 0 AS label
FROM stays discharge LEFT JOIN stays next
  ON next.patient_id = discharge.patient_id AND next.code LIKE 'HOSPITAL_ADMISSION%'
  AND next.time > discharge.time AND next.time <= discharge.time + INTERVAL '90 days'
WHERE discharge.code LIKE 'HOSPITAL_DISCHARGE%' AND discharge.code NOT LIKE '%DIED' GROUP BY 1, 2;

-- Six signatures of diagnoses and procedures.
SELECT * FROM signature_edges(signature_fit(temporal_graph(events, 180, 720), 6, 0.1, min_patients => 3));

-- The graph of one patient with many admissions.
SELECT * FROM temporal_graph(events, 180, 720, ties => 'none') WHERE patient_id = 10014354 ORDER BY weight DESC LIMIT 200;

-- Out-of-fold predictions of readmission within 90 days.
CREATE TABLE scores AS SELECT * FROM cross_validate(events, cohort, ['counts', 'guided'], 5, k => 6, inclusive => true);

-- What goes into that patient's score at their last discharge.
SELECT * FROM risk_explain(
  events, risk_fit(events, (SELECT * FROM cohort WHERE patient_id <> 10014354), 'edges', inclusive => true),
  (SELECT * FROM cohort WHERE patient_id = 10014354 ORDER BY index_time DESC LIMIT 1));

-- Three groups of patients, by the diagnoses and procedures of their stays.
SELECT * FROM chrono_trends(chrono_fit(events, 3, visit => 30, max_codes => 20, timing => false));
