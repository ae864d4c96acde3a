//! Checks of `read_omop` over many spellings of one field. The others are in `tests/sql/omop.slt`.

use crate::harness::Db;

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
