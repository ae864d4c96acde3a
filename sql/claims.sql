-- Turns Medicare-style inpatient claims, with ten diagnosis columns and YYYYMMDD dates, into events. The names are those
-- of the CMS DE-SynPUF files.
--   phenosql run sql/claims.sql --set claims='FOLDER/*Inpatient_Claims*.csv.gz'

CREATE VIEW claims AS SELECT * FROM read_csv($claims, types => ['clm_thru_dt date', 'nch_bene_dschrg_dt date']);

-- A claim is coded at discharge, so its events take that date. DISTINCT gives each code once, even if the claim runs
-- over two rows or repeats the code.
CREATE TABLE events AS
SELECT DISTINCT patient_id, time, code
FROM (
  SELECT desynpuf_id AS patient_id, coalesce(nch_bene_dschrg_dt, clm_thru_dt) AS time, unnest([
    icd9_dgns_cd_1, icd9_dgns_cd_2, icd9_dgns_cd_3, icd9_dgns_cd_4, icd9_dgns_cd_5,
    icd9_dgns_cd_6, icd9_dgns_cd_7, icd9_dgns_cd_8, icd9_dgns_cd_9, icd9_dgns_cd_10
  ]) AS code
  FROM claims
)
WHERE code IS NOT NULL;

COPY (SELECT * FROM events ORDER BY patient_id, time, code) TO 'out/claim_events.parquet';

SELECT count(*) AS events, count(*) - count(time) AS undated, count(DISTINCT patient_id) AS patients,
       count(DISTINCT code) AS codes, count(DISTINCT patient_id) FILTER (WHERE code LIKE '428%') AS with_heart_failure
FROM events;
