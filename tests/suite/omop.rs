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
         COPY (SELECT * FROM '{tmp}/condition_occurrence_part2.parquet') TO '{tmp}/condition_occurrence_old.parquet'",
    );
    db.write("visit_occurrence.csv", "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date\n5,7,4e+05,2020-01-01,2020-01-20");
    assert_eq!(
        db.text("SELECT patient_id, time, code FROM read_omop('{tmp}')"),
        "007 2020-01-05 11 | 7 2020-01-01 400000 | 7 2020-01-20 11"
    );
    db.told("condition_occurrence_old.parquet: a table's name");
    assert_eq!(db.text("SELECT DISTINCT code FROM read_omop('{tmp}', 'source') WHERE domain = 'condition'"), "4280");
}

const STAY: &str =
    "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date\n7,1,9201,2020-01-01,2020-01-09";

#[test]
fn a_time_is_on_the_rows_own_date_and_clock() {
    let db = Db::new();
    db.write(
        "csv/measurement.csv",
        "person_id,measurement_concept_id,measurement_date,measurement_datetime,measurement_time
         1,1,2020-01-02,,14:30
         1,2,2020-01-02,2020-01-02 00:00:00,14:30:00
         1,3,2020-01-02,1970-01-01 09:00:00,
         1,4,2020-01-02,2020-01-02 23:30:00-05:00,
         1,5,2020-01-02,,",
    );
    let times =
        |folder: &str| db.text(&format!("SELECT code, strftime(time, '%d %H:%M') FROM read_omop('{{tmp}}/{folder}')"));
    assert_eq!(times("csv"), "1 02 14:30 | 2 02 14:30 | 3 02 00:00 | 4 02 23:30 | 5 02 00:00");
    db.run(
        "COPY (SELECT 1 AS person_id, DATE '2020-01-02' AS death_date, 
                 arrow_cast('2020-01-02 23:30:00', 'Timestamp(µs, \"America/New_York\")') AS death_datetime)
         TO '{tmp}/zoned/death.parquet'",
    );
    assert_eq!(times("zoned"), "death 02 23:30");
    // Version 5.3.0 has the time of day before the datetime, and later versions have it after.
    for (folder, cells) in [("early", "14:30:00,2020-01-02 14:30:00"), ("late", "2020-01-02 14:30:00,14:30:00")] {
        db.write(&format!("{folder}/measurement.csv"), format!("9,1,3,2020-01-02,{cells},32817,,7.5,,,,,,,,a,,,x"));
        assert_eq!(times(folder), "3 02 14:30");
    }
}

#[test]
fn what_is_coded_at_discharge_moves_in_every_domain_unless_redating_is_off() {
    let db = Db::new();
    db.write("visit_occurrence.csv", STAY);
    let billed = [44818709, 44818713, 45756835, 45756855, 32816, 32869, 32886];
    for (table, date) in [
        ("procedure_occurrence", "procedure_date"),
        ("measurement", "measurement_date"),
        ("device_exposure", "device_exposure_start_date"),
    ] {
        let domain = table.split('_').next().unwrap();
        let rows = billed.map(|provenance| format!("1,5,2020-01-01,{provenance},7\n")).concat();
        let header = format!("person_id,{domain}_concept_id,{date},{domain}_type_concept_id,visit_occurrence_id");
        db.write(&format!("{table}.csv"), format!("{header}\n{rows}1,6,2020-01-01,32817,7"));
    }
    db.write(
        "condition_occurrence.csv",
        "person_id,condition_concept_id,condition_start_date,condition_type_concept_id,condition_status_concept_id,visit_occurrence_id
         1,11,2020-01-02,32817,32896,7
         1,12,2020-01-01,32821,32890,7
         1,13,2020-01-01,32862,,7
         1,14,2020-01-01,45905770,0,7",
    );
    let days = |options: &str| {
        db.text(&format!("SELECT code, day(time), count(*) FROM read_omop('{{tmp}}'{options}) GROUP BY 1, 2"))
    };
    assert_eq!(days(""), "11 9 1 | 12 1 1 | 13 1 1 | 14 1 1 | 5 9 21 | 6 1 3 | 9201 1 1");
    db.told("moved 22 rows to the end of their visits");
    assert_eq!(days(", redate => false"), "11 2 1 | 12 1 1 | 13 1 1 | 14 1 1 | 5 1 21 | 6 1 3 | 9201 1 1");
    assert!(!db.notices().contains("moved"));
}

#[test]
fn results_units_statuses_and_ends_are_carried() {
    let db = Db::new();
    db.write(
        "measurement.csv",
        "person_id,measurement_concept_id,measurement_date,value_as_number,value_as_concept_id,unit_concept_id
         1,3,2020-01-01,,9191,\n1,3,2020-01-01,,9189,0\n1,4,2020-01-01,7.5,4328749,8840\n1,5,2020-01-01,,0,",
    );
    db.write(
        "condition_occurrence.csv",
        "person_id,condition_concept_id,condition_start_date,condition_end_date,condition_status_concept_id\n1,6,2020-01-01,2020-02-01,32890",
    );
    assert_eq!(
        db.text("SELECT code, concept, value_concept, unit, status, end_time FROM read_omop('{tmp}')"),
        "3=9189 3 9189 NULL NULL NULL | 3=9191 3 9191 NULL NULL NULL | 4 4 4328749 8840 NULL NULL | 5 5 NULL NULL NULL NULL | \
         6 6 NULL NULL 32890 2020-02-01"
    );
}

#[test]
fn an_empty_table_does_not_hide_its_eras_and_a_misnamed_one_gets_a_hint() {
    let db = Db::new();
    db.write("eras/condition_occurrence.csv", "person_id,condition_concept_id,condition_start_date\n");
    db.write("eras/condition_era.csv", "person_id,condition_concept_id,condition_era_start_date\n1,99,2020-01-01");
    assert_eq!(db.text("SELECT code FROM read_omop('{tmp}/eras')"), "99");
    for (folder, file) in [("prefixed", "CDM_death.csv"), ("nested", "export/death.csv")] {
        db.write(&format!("{folder}/{file}"), "person_id,death_date\n1,2020-01-01");
        db.is_refused(&format!("SELECT * FROM read_omop('{{tmp}}/{folder}')"), &format!("{file}: a table's name"));
    }
}

#[test]
fn a_qualitative_result_is_part_of_the_code_even_beside_a_number() {
    let db = Db::new();
    let header = "person_id,measurement_concept_id,measurement_date,value_as_number,value_as_concept_id";
    for result in [9191, 45884084, 9189, 45878583, 4126681, 45877985, 9190, 45880296] {
        db.write("measurement.csv", format!("{header}\n1,3,2020-01-01,1.5,{result}\n1,4,2020-01-01,7.5,4328749"));
        assert_eq!(db.text("SELECT code, numeric_value FROM read_omop('{tmp}')"), format!("3={result} 1.5 | 4 7.5"));
    }
}

#[test]
fn a_time_of_day_may_be_written_without_colons() {
    let db = Db::new();
    let times =
        |folder: &str| db.text(&format!("SELECT strftime(time, '%H:%M:%S') FROM read_omop('{{tmp}}/{folder}')"));
    let rows = ["2130", "213005", "0930", "001500", "2561", "9", ""].map(|time| format!("1,3,2020-01-02,{time}\n"));
    let header = "person_id,measurement_concept_id,measurement_date,measurement_time";
    db.write("csv/measurement.csv", format!("{header}\n{}", rows.concat()));
    assert_eq!(times("csv"), "00:00:00 | 00:00:00 | 00:00:00 | 00:15:00 | 09:30:00 | 21:30:00 | 21:30:05");
    for data_type in ["INT", "DOUBLE", "VARCHAR"] {
        db.run(&format!(
            "COPY (SELECT 1 AS person_id, 3 AS measurement_concept_id, DATE '2020-01-02' AS measurement_date,
                     CAST(clock AS {data_type}) AS measurement_time FROM (VALUES (930), (2130), (213005)) t(clock))
             TO '{{tmp}}/{data_type}/measurement.parquet'"
        ));
        assert_eq!(times(data_type), "09:30:00 | 21:30:00 | 21:30:05", "{data_type}");
    }
}
