//! Numbers, codes and formulas in CSV files.

use crate::harness::{Db, command};

fn with_values(separator: &str, name: &str, cells: &[&str]) -> String {
    let rows: Vec<_> = (1..).zip(cells).map(|(id, cell)| format!("{id}{separator}{cell}")).collect();
    format!("patient_id{separator}{name}\n{}\n", rows.join("\n"))
}

#[test]
fn numbers_as_people_spell_them_give_the_clean_maximum_and_sum() {
    let db = Db::new();
    for (separator, cells) in [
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
            db.write("x.csv", with_values(separator, name, &cells));
            let figures = format!(
                "SELECT CAST(max({name}) AS DOUBLE), round(CAST(sum({name}) AS DOUBLE), 6) FROM '{{tmp}}/x.csv'"
            );
            assert_eq!(db.text(&figures), "1250.25 1266.65", "{cells:?}");
        }
    }
    db.write("x.csv", with_values(",", "numeric_value", &["\"9,5\"", "\"1250,25\"", "11"]));
    assert_eq!(db.text("SELECT max(numeric_value) FROM '{tmp}/x.csv'"), "1250.25");
}

#[test]
fn an_odd_cell_among_numbers_is_named_and_never_makes_them_text() {
    let db = Db::new();
    for odd in ["<5", "mg/dL", "5 mg", "12%", "#DIV/0!", "2020-01-05", "1.2.3", "TRUE"] {
        for name in ["numeric_value", "dose"] {
            db.write("x.csv", with_values(",", name, &["4.10", odd, "10.5", "9"]));
            db.fails(&format!("SELECT max({name}) FROM '{{tmp}}/x.csv'"), &format!("line 3: '{odd}' in column {name}"));
            let without = format!("SELECT max({name}) FROM read_csv('{{tmp}}/x.csv', nulls => '{odd}')");
            assert_eq!(db.text(&without), "10.5");
        }
    }
    for (separator, cell, mark, settled) in
        [(",", "\"1,250\"", ".", "1250.0"), (";", "1.250", ",", "1250.0"), (";", "1,250", ",", "9.0")]
    {
        db.write("x.csv", with_values(separator, "dose", &[cell, "9"]));
        db.fails("SELECT max(dose) FROM '{tmp}/x.csv'", "is ambiguous");
        assert_eq!(db.text(&format!("SELECT max(dose) FROM read_csv('{{tmp}}/x.csv', decimal => '{mark}')")), settled);
    }
}

#[test]
fn a_column_with_many_words_among_its_numbers_is_read_but_never_ordered_as_text() {
    let db = Db::new();
    db.write("x.csv", with_values(",", "dose", &["9", "100", "50-100"].repeat(20)));
    db.run("CREATE VIEW doses AS FROM '{tmp}/x.csv'; CREATE TABLE kept AS SELECT dose FROM read_csv('{tmp}/x.csv')");
    assert_eq!(db.text("SELECT count(*), max(TRY_CAST(dose AS DOUBLE)) FROM doses WHERE dose <> '9'"), "40 100.0");
    for query in [
        "SELECT max(dose) FROM doses",
        "SELECT min(dose) OVER (ROWS 1 PRECEDING) FROM doses",
        "SELECT arg_max(patient_id, dose) FROM doses",
        "SELECT rank() OVER (ORDER BY dose) FROM doses",
        "SELECT dose AS amount FROM kept ORDER BY 1",
        "SELECT * FROM kept WHERE dose > '20'",
    ] {
        db.fails(query, "has cells such as '50-100'");
    }
    assert_eq!(db.text("SELECT max(dose) FROM read_csv('{tmp}/x.csv', types => 'dose text')"), "9");
}

#[test]
fn codes_keep_their_spelling_under_any_name() {
    let db = Db::new();
    for cells in [
        ["042", "4280", "5"],
        ["0", "0", "Y"],
        ["250.00", "250.0", "401.9"],
        ["V5861", "4280", "25000"],
        ["V58.61", "428.0", "401.9"],
    ] {
        db.write("x.csv", with_values(",", "reason", &cells));
        assert_eq!(db.rows("SELECT reason FROM '{tmp}/x.csv' ORDER BY patient_id").concat(), cells);
    }
}

#[test]
fn no_row_or_column_is_lost() {
    let db = Db::new();
    let line = |cell: &dyn Fn(usize) -> String| (0..201).map(cell).collect::<Vec<_>>().join(",") + "\n";
    db.write("wide.csv", line(&|at| format!("c{at}")) + &line(&|at| format!("{at}.5")).repeat(30));
    assert_eq!(db.rows("SELECT * FROM '{tmp}/wide.csv'")[0].len(), 201);

    db.write("names.tsv", "id\tname\tdomain\n1\t\"examplaban\tDrug\n2\tAspirin\tDrug\n3\tNeedle 2\" long\tDevice\n");
    db.fails("SELECT * FROM '{tmp}/names.tsv'", "swallowed whole rows");
    assert_eq!(db.text("SELECT count(*) FROM read_csv('{tmp}/names.tsv', quote => '')"), "3");

    db.run("COPY (SELECT unnest([NULL, 1, NULL]) AS x) TO '{tmp}/nulls.csv'");
    assert_eq!(db.text("SELECT count(*), count(x) FROM '{tmp}/nulls.csv'"), "3 1");

    db.write("codes.csv", "I10\nI50\nE11\n");
    db.fails("SELECT * FROM '{tmp}/codes.csv'", "has I10, which looks like the codes below it");
    assert_eq!(db.text("SELECT * FROM read_csv('{tmp}/codes.csv', header => false)"), "E11 | I10 | I50");

    for (name, content) in [("_SUCCESS", ""), ("part-0.csv", ""), ("part-1.csv", "x\n1\n"), ("part-2.csv", "\n")] {
        db.write(&format!("shards/{name}"), content);
    }
    assert_eq!(db.text("SELECT * FROM '{tmp}/shards'"), "1");
}

#[test]
fn a_formula_is_written_as_text_and_reads_back_unchanged() {
    let db = Db::new();
    let texts =
        "SELECT unnest(['=1+1', '@SUM(A1)', '+cmd|x', '-2+3', '''=1', '-5', '++', 'a=b']) AS \"=name\", -1.5 AS number";
    let written =
        "'=name,number\n'=1+1,-1.5\n'@SUM(A1),-1.5\n'+cmd|x,-1.5\n'-2+3,-1.5\n''=1,-1.5\n-5,-1.5\n++,-1.5\na=b,-1.5\n";
    db.run(&format!("COPY ({texts}) TO '{{tmp}}/x.csv'"));
    assert_eq!(std::fs::read_to_string(db.folder.path().join("x.csv")).unwrap(), written);
    assert_eq!(db.text("SELECT \"=name\", number FROM '{tmp}/x.csv'"), db.text(texts));
    assert_eq!(command(db.folder.path(), &["--format", "csv", "-c", texts]).stdout, written);
    let piped = command(db.folder.path(), &["-c", "SELECT chr(27) || '[2J' AS text"]).stdout;
    assert!(piped.contains("[2J") && !piped.contains('\u{1b}'), "{piped}");
}

#[test]
fn a_quantity_named_after_a_diagnosis_is_a_number() {
    let db = Db::new();
    let maximum = |name: &str| {
        db.write("x.csv", with_values(",", name, &["9", "100", "64"]));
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
        db.write("x.csv", with_values(",", "result", &cells));
        assert_eq!(db.rows("SELECT result FROM '{tmp}/x.csv' ORDER BY patient_id").concat(), cells);
        for query in ["SELECT max(result) FROM '{tmp}/x.csv'", "SELECT * FROM '{tmp}/x.csv' ORDER BY result"] {
            db.fails(query, &format!("has cells such as '{}'", cells[0]));
        }
    }
    db.write("x.csv", with_values(",", "reason", &["042.0", "250.00", "401.9"]));
    assert_eq!(db.text("SELECT max(reason) FROM '{tmp}/x.csv'"), "401.9");
}
