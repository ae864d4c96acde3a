//! Numbers in CSV files, in many spellings, under a column name that implies numbers and under one that does not.
//!
//! The other tests of numbers and codes are in `tests/sql/csv_numbers.slt`.

use crate::harness::Db;

/// Returns a CSV file with a column of ids, and a column called `name` that holds `cells`.
fn csv_with_column(delimiter: &str, name: &str, cells: &[&str]) -> String {
    let rows: Vec<_> = (1..).zip(cells).map(|(id, cell)| format!("{id}{delimiter}{cell}")).collect();
    format!("patient_id{delimiter}{name}\n{}\n", rows.join("\n"))
}

#[test]
fn numbers_as_people_spell_them_give_the_clean_maximum_and_sum() {
    let db = Db::new();
    for (delimiter, cells) in [
        (",", ["9.5", "1250.25", "11", "-4.1"]),
        (",", ["9.5", "\"1,250.25\"", "11", "-4.10"]),
        (",", ["9.50", "1250.25", "11.00", "-4.10"]),
        (",", [" 9.5 ", "1 250.25", "+11", "−4.1"]),
        (",", ["9.5E+00", "1.25025E+03", "1.1E+01", "-4.1E+00"]),
        (",", ["\"9.5\"", "1'250.25", "11.", "-4.1"]),
        (";", ["9,5", "1250,25", "11", "-4,1"]),
        (";", ["9,50", "1.250,25", "11,00", "-4,10"]),
        (";", ["9,5", "1\u{202f}250,25", "11", "-4,1"]),
        (";", ["9.5", "1,250.25", "11", "-4.1"]),
        ("\t", ["9.5", "1,250.25", "11", "-4.1"]),
    ] {
        for name in ["numeric_value", "dose"] {
            db.write("x.csv", csv_with_column(delimiter, name, &cells));
            let max_and_sum = format!(
                "SELECT CAST(max({name}) AS DOUBLE), round(CAST(sum({name}) AS DOUBLE), 6) FROM '{{tmp}}/x.csv'"
            );
            assert_eq!(db.text(&max_and_sum), "1250.25 1266.65", "{cells:?}");
        }
    }
    db.write("x.csv", csv_with_column(",", "numeric_value", &["\"9,5\"", "\"1250,25\"", "11"]));
    assert_eq!(db.text("SELECT max(numeric_value) FROM '{tmp}/x.csv'"), "1250.25");
}

#[test]
fn an_odd_cell_among_numbers_is_named_and_never_makes_them_text() {
    let db = Db::new();
    for odd in ["<5", "mg/dL", "5 mg", "12%", "#DIV/0!", "2020-01-05", "1.2.3", "TRUE"] {
        for name in ["numeric_value", "dose"] {
            db.write("x.csv", csv_with_column(",", name, &["4.10", odd, "10.5", "9"]));
            db.fails(&format!("SELECT max({name}) FROM '{{tmp}}/x.csv'"), &format!("line 3: '{odd}' in column {name}"));
            let with_null = format!("SELECT max({name}) FROM read_csv('{{tmp}}/x.csv', nulls => '{odd}')");
            assert_eq!(db.text(&with_null), "10.5");
        }
    }
}

#[test]
fn a_quantity_named_after_a_diagnosis_is_a_number() {
    let db = Db::new();
    let maximum = |name: &str| {
        db.write("x.csv", csv_with_column(",", name, &["9", "100", "64"]));
        db.text(&format!("SELECT max({name}) FROM '{{tmp}}/x.csv'"))
    };
    for name in ["age_at_dx", "days_to_dx", "n_dx", "num_icd", "age_diagnosis", "psa_at_first_diag"] {
        assert_eq!(maximum(name), "100", "{name}");
    }
    for name in ["dx_1", "primary_dx", "age_group_code", "icd_at_dx", "cause_of_death_icd"] {
        assert_eq!(maximum(name), "9", "{name}");
    }
}

#[test]
fn decorated_and_padded_numbers_are_never_ordered_as_text() {
    let db = Db::new();
    for cells in [
        ["5.0%", "10.5%", "9.0%"],
        ["$9.50", "$10.50", "$100.00"],
        ["<5", ">100", "20"],
        ["5 mg", "10 mg", "100mg"],
        ["09.5", "10.5", "9"],
    ] {
        db.write("x.csv", csv_with_column(",", "result", &cells));
        assert_eq!(db.rows("SELECT result FROM '{tmp}/x.csv' ORDER BY patient_id").concat(), cells);
        for query in ["SELECT max(result) FROM '{tmp}/x.csv'", "SELECT * FROM '{tmp}/x.csv' ORDER BY result"] {
            db.fails(query, &format!("has cells such as '{}'", cells[0]));
        }
    }
    db.write("x.csv", csv_with_column(",", "reason", &["042.0", "250.00", "401.9"]));
    assert_eq!(db.text("SELECT max(reason) FROM '{tmp}/x.csv'"), "401.9");
}
