use crate::harness::Db;

const CONDITIONS: &str = "PERSON_ID,CONDITION_CONCEPT_ID,CONDITION_START_DATE,CONDITION_TYPE_CONCEPT_ID,VISIT_OCCURRENCE_ID,CONDITION_SOURCE_VALUE
1,11,20200102,32821,7,0039 
1,12,20200102,32821,7,0039 
1,13,20200101,32817,7,a
1,14,20200103,32817,7,b
1,15,20200101,32840,7,c
1,0,20200101,32821,,d
2,16,20200101,32821,7,e";
const VISITS: &str = "visit_occurrence_id;person_id;visit_concept_id;visit_start_date;visit_end_date
7;1;9201;2020-01-01;2020-01-09
7;1;9201;2020-01-01;2020-01-09";

#[test]
fn billed_diagnoses_are_dated_at_discharge_from_csv_or_parquet() {
    let db = Db::new();
    db.write("csv/CONDITION_OCCURRENCE.csv", CONDITIONS);
    db.write("csv/visit_occurrence/part-1.txt", VISITS);
    db.write("csv/condition_era.csv", "1\t1\t99\t2020-01-01\t2020-01-01\t1");
    db.write("csv/observation_period.csv", "not an event table");
    db.run(
        "COPY (SELECT * FROM read_csv('{tmp}/csv/CONDITION_OCCURRENCE.csv', types => 'condition_start_date date'))
            TO '{tmp}/parquet/condition_occurrence_001.parquet';
            COPY (SELECT * FROM read_csv('{tmp}/csv/visit_occurrence')) TO '{tmp}/parquet/visit_occurrence.parquet'",
    );
    for folder in ["csv", "parquet"] {
        let days = |codes| {
            db.text(&format!(
                "SELECT code, date_part('day', original_time), date_part('day', time)
                 FROM read_omop('{{tmp}}/{folder}', codes => '{codes}') WHERE domain = 'condition'"
            ))
        };
        assert_eq!(days("concept"), "11 2 9 | 12 2 9 | 13 1 9 | 14 3 3 | 15 1 1 | 16 1 1");
        db.told("left out 1 row with no person, date or mapped concept");
        assert_eq!(days("source"), "0039 2 9 | a 1 9 | b 3 3 | c 1 1 | d 1 1 | e 1 1");
    }
}

#[test]
fn eras_stand_in_for_absent_tables_and_faults_are_named() {
    let db = Db::new();
    db.is_refused("SELECT * FROM read_omop('{tmp}')", "has no OMOP table of events");
    db.write("drug_era.csv", "1\t5\t99\t2020-01-01\t2020-02-01\t1\t0");
    db.write("death.csv", "person_id,death_date,death_datetime\n5,2021-01-01,2021-01-01 08:00:00\n6,2021-01-02,");
    db.write(
        "measurement.csv",
        "person_id,measurement_concept_id,measurement_date,value_as_number\n5,3,2020-05-05,7.50",
    );
    assert_eq!(
        db.text("SELECT patient_id, time, code, domain, numeric_value FROM read_omop('{tmp}')"),
        "5 2020-01-01T00:00:00 99 drug NULL | 5 2020-05-05T00:00:00 3 measurement 7.5 | \
         5 2021-01-01T08:00:00 death death NULL | 6 2021-01-02T00:00:00 death death NULL"
    );
    db.is_refused("SELECT * FROM read_omop('{tmp}', 'source')", "drug_era has no source codes");
    db.write("death.csv", "person_id,death_date\n5,2021-02-30");
    db.fails("SELECT * FROM read_omop('{tmp}')", "death.csv, line 2: '2021-02-30'");
    db.write("death.csv", "5,2021-02-03");
    db.is_refused("SELECT * FROM read_omop('{tmp}')", "has no header");
}

#[test]
fn parquet_as_pandas_r_and_warehouses_type_it_gives_the_same_events() {
    let db = Db::new();
    db.run(
        "COPY (SELECT arrow_cast(id, 'Dictionary(Int32, Utf8)') AS person_id, concept AS condition_concept_id,
                 DATE '2020-01-05' AS condition_start_date, 'NaN'::double AS condition_end_date, NULL::boolean AS condition_start_datetime,
                 32821 AS condition_type_concept_id, 5::decimal(38, 9) AS visit_occurrence_id, 4280.0::double AS condition_source_value
               FROM (VALUES ('007', 11.0::double), ('7', 11.0), ('8', 'NaN'::double)) t(id, concept))
         TO '{tmp}/condition_occurrence_part2.parquet';
         COPY (SELECT * FROM '{tmp}/condition_occurrence_part2.parquet') TO '{tmp}/condition_occurrence.old.parquet'",
    );
    db.write("visit_occurrence.csv", "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date\n5,7,4e+05,2020-01-01,2020-01-20");
    assert_eq!(
        db.text("SELECT patient_id, time, code FROM read_omop('{tmp}')"),
        "007 2020-01-05 11 | 7 2020-01-01 400000 | 7 2020-01-20 11"
    );
    db.told("condition_occurrence.old.parquet: a table's name");
    assert_eq!(db.text("SELECT DISTINCT code FROM read_omop('{tmp}', 'source') WHERE domain = 'condition'"), "4280");
}
