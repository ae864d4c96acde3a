-- Predicts the onset of heart failure in real records, by the nine methods that need only codes.
-- The NAFLD cohort is from Allen et al., Hepatology 67:1726 (2018), through R's survival package.
-- The folder holds its tables nafld1 and nafld3 as .csv.gz:
--   phenosql run sql/nafld.sql --set nafld=FOLDER

CREATE TABLE events AS SELECT id AS patient_id, days AS time, event AS code FROM '$nafld/nafld3.csv.gz';

-- These people are free of heart failure at day 0, and are indexed at its onset or else at the end of follow-up. The
-- window leaves out the 180 days before that, so a control is known to have stayed well for 180 days after it.
CREATE TABLE people AS
SELECT id AS patient_id, coalesce(onset, futime) AS index_time, onset IS NOT NULL AS label
FROM '$nafld/nafld1.csv.gz'
LEFT JOIN (SELECT patient_id, min(time) AS onset FROM events WHERE code = 'heart failure' GROUP BY 1) ON patient_id = id
WHERE onset IS NULL OR onset > 0;

-- The study compares ways of turning a history into features, so it keeps only the people who have events in their window.
CREATE TABLE cohort AS
SELECT * FROM people WHERE patient_id IN (SELECT patient_id FROM observation_window(events, people, NULL, gap => 180));
SELECT count(*) AS patients, count(*) FILTER (WHERE label) AS cases FROM cohort;

SELECT method, round(avg(auc), 3) AS auc, round(stddev(auc), 3) AS sd
FROM (
  SELECT method, fold, roc_auc(label, score) AS auc
  FROM cross_validate(
    events, cohort, ['counts', 'patterns', 'motifs', 'signature', 'similarity', 'logistic', 'hinge', 'guided', 'edges'],
    folds => 5, r => 730, delta => 3650, gap => 180)
  GROUP BY method, fold
)
GROUP BY method ORDER BY auc DESC, method;
