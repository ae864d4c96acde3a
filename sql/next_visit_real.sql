-- Predicts the next visit in real records, out of fold, and compares that with copying the previous visit.
--   phenosql run sql/next_visit_real.sql --set pbcseq=FILE --set mimic=FOLDER
-- FILE is pbcseq from R's survival package (Murtaugh et al., Hepatology 20:126, 1994), as CSV. FOLDER is the hosp
-- folder of the MIMIC-IV Clinical Database Demo (Johnson et al., PhysioNet).

-- The NULL in the list makes a visit with no finding count as a visit.
CREATE TABLE liver AS
SELECT id AS patient_id, day AS time, unnest([
  NULL, CASE WHEN ascites = 1 THEN 'ascites' END, CASE WHEN hepato = 1 THEN 'hepatomegaly' END,
  CASE WHEN spiders = 1 THEN 'spiders' END, CASE WHEN edema > 0 THEN 'oedema' END,
  CASE WHEN bili > 2 THEN 'lab:bilirubin' END, CASE WHEN albumin < 3.5 THEN 'lab:albumin' END,
  CASE WHEN platelet < 150 THEN 'lab:platelets' END, CASE WHEN protime > 12 THEN 'lab:prothrombin' END
]) AS code
FROM $pbcseq;
CREATE VIEW findings AS SELECT patient_id, time, CASE WHEN code NOT LIKE 'lab:%' THEN code END AS code FROM liver;

CREATE TABLE admissions AS
SELECT a.subject_id AS patient_id, admittime AS time, icd_category(icd_code, icd_version) AS code
FROM '$mimic/admissions.csv.gz' a LEFT JOIN '$mimic/diagnoses_icd.csv.gz' USING (hadm_id);

SELECT data, rule, round(confusion(observed, predicted)['f1'], 3) AS f1,
       round(confusion(observed, previous)['f1'], 3) AS copy_f1, round(brier_score(observed, probability), 3) AS brier,
       round(brier_score(observed, CAST(previous AS INT)), 3) AS copy_brier
FROM (
  SELECT 'pbcseq with labs' AS data, * FROM chrono_cross_validate(liver, 3, rule => ['calibrated', 'product'])
  UNION ALL
  SELECT 'pbcseq findings', * FROM chrono_cross_validate(findings, 3, rule => ['calibrated', 'product'])
  UNION ALL
  SELECT 'MIMIC 10', * FROM chrono_cross_validate(admissions, 3, max_codes => 10, rule => ['calibrated', 'product'])
  UNION ALL
  SELECT 'MIMIC 27', * FROM chrono_cross_validate(admissions, 3, max_codes => 27, rule => ['calibrated', 'product'])
  UNION ALL
  SELECT 'MIMIC 60', * FROM chrono_cross_validate(admissions, 3, max_codes => 60, rule => ['calibrated', 'product'])
)
GROUP BY data, rule ORDER BY data, rule;
