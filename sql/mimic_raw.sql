-- Turns the raw tables of MIMIC-IV (Johnson et al., PhysioNet) into events. FOLDER is its hosp folder.
--   phenosql run sql/mimic_raw.sql --set mimic=FOLDER

CREATE TABLE admissions AS SELECT * FROM '$mimic/admissions.csv*';

CREATE TABLE events AS
SELECT subject_id AS patient_id, admittime AS time, 'visit:' || lower(admission_type) AS code FROM admissions
UNION ALL
-- Diagnoses are coded for the bill, so they are known only at discharge. Both ICD-9 and ICD-10 codes are cut to their categories.
SELECT a.subject_id, dischtime, 'dx:' || icd_category(icd_code, icd_version)
FROM '$mimic/diagnoses_icd.csv*' JOIN admissions a USING (hadm_id)
UNION ALL
-- A procedure has only a date, so it is put at the end of that day.
SELECT subject_id, CAST(chartdate AS TIMESTAMP) + INTERVAL '86399 seconds', 'px' || icd_version || ':' || icd_code
FROM '$mimic/procedures_icd.csv*'
UNION ALL
SELECT subject_id, starttime, 'rx:' || lower(drug) FROM '$mimic/prescriptions.csv*'
UNION ALL
SELECT subject_id, CAST(dod AS TIMESTAMP) + INTERVAL '86399 seconds', 'death' FROM '$mimic/patients.csv*' WHERE dod IS NOT NULL;

COPY (SELECT * FROM events ORDER BY patient_id, time, code) TO 'out/mimic_events.parquet';

SELECT count(*) AS events, count(*) - count(time) AS undated, count(DISTINCT patient_id) AS patients,
       count(DISTINCT patient_id) FILTER (WHERE code IN ('dx:428', 'dx:I50')) AS with_heart_failure
FROM events;
