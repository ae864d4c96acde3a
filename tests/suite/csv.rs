use crate::harness::Db;

const EVENTS: &str =
    "patient_id,time,code\n1,2020-01-02,042\n1,2020-01-25,fièvre aiguë\n2,2020-03-04,250.00\n2,2020-11-30,NA\n";
const COHORT: &str = "patient_id,index_time,label\n1,2020-02-13,true\n2,2020-12-01,false\n";
const STUDY: &str = "SELECT w.patient_id, time, code, label
    FROM observation_window('{tmp}/e.csv', '{tmp}/c.csv', 400) w JOIN '{tmp}/c.csv' USING (patient_id)";

fn dated(text: &str, format: &str) -> String {
    let respell =
        |cell: &str| cell.parse::<chrono::NaiveDate>().map_or(cell.into(), |day| day.format(format).to_string());
    text.lines().map(|line| line.split(',').map(respell).collect::<Vec<_>>().join(",") + "\n").collect()
}

fn with_header(text: &str, change: impl Fn(&str) -> String) -> String {
    let (header, rows) = text.split_once('\n').unwrap();
    format!("{}\n{rows}", change(header))
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let ways: Vec<fn(&str) -> Vec<u8>> = vec![
        |text| text.into(),
        |text| text.replace(',', ";").into(),
        |text| text.replace(',', "\t").into(),
        |text| text.replace(',', "|").into(),
        |text| text.replace(',', " , ").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.replace('\n', ",\n").into(),
        |text| text.replace('\n', "\n\n,,\n  \n").into(),
        |text| text.trim().into(),
        |text| format!("\"{}\"", text.trim().replace(',', "\",\"").replace('\n', "\"\r\n\"")).into(),
        |text| format!("\"{}\"", text.trim().replace(',', "\", \"").replace('\n', "\"\n\"")).into(),
        |text| format!("'{}'", text.trim().replace(',', "','").replace('\n', "'\n'")).into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.chars().map(|own| own as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| format!("Extract for the study\n\n{text}").into(),
        |text| format!("Extract,,\nMade on:,2021-05-06,\n,,\n{text}").into(),
        |text| format!("sep=;\n{}", text.replace(',', ";")).into(),
        |text| format!("# made by a, b, c\n{text}").into(),
        |text| format!("{text}{}\n", text.lines().next().unwrap()).into(),
        |text| with_header(text, |header| header.to_uppercase()).into(),
        |text| with_header(text, |header| format!("{header}\n----,----,----")).into(),
        |text| text.replace("true", "TRUE").replace("042", "=\"042\"").into(),
        |text| dated(text, "%d/%m/%Y").into(),
        |text| dated(text, "%-m/%-d/%Y").into(),
        |text| dated(text, "%d.%m.%Y").into(),
        |text| dated(text, "%Y/%m/%d").into(),
        |text| dated(text, "%d-%b-%Y").into(),
        |text| dated(text, "%d%b%Y").into(),
        |text| dated(text, "\"%B %-d, %Y\"").into(),
    ];
    let db = Db::new();
    for way in ways {
        db.write("e.csv", way(EVENTS));
        db.write("c.csv", way(COHORT));
        assert_eq!(
            db.text(STUDY),
            "1 2020-01-02 042 true | 1 2020-01-25 fièvre aiguë true | 2 2020-03-04 250.00 false | 2 2020-11-30 NA false",
            "{}",
            String::from_utf8_lossy(&way(EVENTS))
        );
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_named_with_its_line_and_an_option_settles_it() {
    let db = Db::new();
    for (content, expected, option, settled) in [
        (
            "a,t\n1,01/02/2020\n2,03/04/2020",
            "line 2: '01/02/2020' in column t is ambiguous",
            "date_format => '%d/%m/%Y'",
            "1 2020-02-01 | 2 2020-04-03",
        ),
        (
            "a,t\n1,13/01/2020\n2,01/14/2020\n3,01/02/2020",
            "line 4: '01/02/2020' in column t is ambiguous",
            "types => 't text'",
            "1 13/01/2020 | 2 01/14/2020 | 3 01/02/2020",
        ),
        (
            "a,t\r\n\r\n1,31/01/20",
            "line 3: '31/01/20' in column t has no century",
            "date_format => '%d/%m/%y'",
            "1 2020-01-31",
        ),
        (
            "a,t\n1,2020-01-01\n2,0000-00-00",
            "line 3: '0000-00-00' in column t is not a date",
            "nulls => '0000-00-00'",
            "1 2020-01-01 | 2 NULL",
        ),
        (
            "a,time\n1,5\n2,6\n3,7x",
            "line 4: '7x' in column time is not a number",
            "nulls => '7x'",
            "1 5 | 2 6 | 3 NULL",
        ),
        ("n,code\nNA,x\n1,NA", "line 3: 'NA' in column code may be a value", "nulls => ''", "1 NA | NULL x"),
        ("a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed", "quote => ''", "1 \"x | 2 y"),
        ("a,b\n1,\"x\n2,y\n3,z\"\n", "swallowed whole rows", "quote => ''", "1 \"x | 2 y | 3 z\""),
        ("a,2019\n1,5\n2,6", "looks like a header, but has the value 2019", "header => true", "1 5 | 2 6"),
        (
            "a,b\n1,x\n2,y\n3,Smith, J\n4,z",
            "line 4: this row has 3 fields and the others 2",
            "delimiter => '|', skip => 3",
            "4,z",
        ),
        (
            "a,t\n1,2020-01-01 10:00+01\n2,2020-01-01 10:00",
            "has no time zone",
            "types => 't text'",
            "1 2020-01-01 10:00+01 | 2 2020-01-01 10:00",
        ),
    ] {
        db.write("x.csv", content);
        db.fails("SELECT * FROM '{tmp}/x.csv'", expected);
        assert_eq!(db.text(&format!("SELECT * FROM read_csv('{{tmp}}/x.csv', {option})")), settled);
    }
    db.write("x.csv", [b"a,b\n", "1,x\n".repeat(20_000).as_bytes(), b"2,caf\xe9\n"].concat());
    db.fails("SELECT * FROM '{tmp}/x.csv'", "line 20002: this is not UTF-8");
    assert_eq!(db.text("SELECT b FROM read_csv('{tmp}/x.csv', encoding => 'latin-1') WHERE a = 2"), "café");
    db.run("COPY (SELECT * FROM range(50000)) TO '{tmp}/x.csv.gz' STORED AS CSV");
    let whole = std::fs::read(db.folder.path().join("x.csv.gz")).unwrap();
    db.write("x.csv.gz", &whole[..whole.len() - 500]);
    db.fails("SELECT count(*) FROM '{tmp}/x.csv.gz'", "cannot read");
}

#[test]
fn values_keep_their_meaning() {
    let db = Db::new();
    for (content, expected) in [
        ("a;b\n1;1,5\n2;-0,25", "1 1.5 | 2 -0.25"),
        ("a;b\n1;1.234\n2;12.5", "1 1.234 | 2 12.5"),
        ("a,b\n1,NA\n2,5\n3,NULL", "1 NULL | 2 5 | 3 NULL"),
        ("a,b\n1,9007199254740993\n2,0.5", "1 9007199254740993 | 2 0.5"),
        ("a,b\n1,\"two\nlines, \"\"quoted\"\", here\"", "1 two\nlines, \"quoted\", here"),
        ("a,t\n1,1/13/2020 1:05 PM\n2,1/2/2020", "1 2020-01-13T13:05:00 | 2 2020-01-02T00:00:00"),
        (
            "a,t\n1,2020-01-02T08:00:00.5+09:00\n2,2020-01-02T00:00:00Z",
            "1 2020-01-02T08:00:00.500+09:00 | 2 2020-01-02T09:00:00+09:00",
        ),
        ("t\n2020-01-02 10:00:00\n2020-01-03 11:00:00", "2020-01-02T10:00:00 | 2020-01-03T11:00:00"),
        ("a,b\n7.2.11,1E5\n1.1.10,2E3", "1.1.10 2E3 | 7.2.11 1E5"),
        ("1\t2020-01-02\n2\t2020-01-03", "1 2020-01-02 | 2 2020-01-03"),
    ] {
        db.write("x.csv", content);
        assert_eq!(db.text("SELECT * FROM '{tmp}/x.csv'"), expected);
    }
    db.write("x.csv", "n;ICD9_DGNS_CD_1\n1.25;4280");
    assert_eq!(db.text("SELECT arrow_typeof(n), arrow_typeof(icd9_dgns_cd_1) FROM '{tmp}/x.csv'"), "Float64 Utf8");
    db.write("x.csv", "patient_id,time,code\n");
    assert_eq!(db.text("SELECT * FROM temporal_graph('{tmp}/x.csv', 30, 90)"), "");
    let cut = "observation_window('{tmp}/x.csv', (SELECT 1 AS patient_id, DATE '2020-01-01' AS index_time), 9)";
    assert_eq!(db.text(&format!("SELECT * FROM event_counts({cut})")), "");
}

#[test]
fn each_file_has_its_own_order_of_day_and_month() {
    let db = Db::new();
    db.write("a.csv", "t\n13/01/2020\n01/02/2020");
    db.write("b.csv", "t\n01/13/2021\n01/02/2021");
    assert_eq!(db.text("SELECT * FROM '{tmp}/*.csv'"), "2020-01-13 | 2020-02-01 | 2021-01-02 | 2021-01-13");
    db.write("c.csv", "t\n01/02/2022");
    db.fails("SELECT * FROM '{tmp}/*.csv'", "c.csv, line 2");
}

#[test]
fn an_external_table_keeps_codes_and_binds_its_columns_by_name() {
    let db = Db::new();
    db.write("x.csv", "B,a\n042,1\n");
    db.run("CREATE EXTERNAL TABLE inferred STORED AS CSV LOCATION '{tmp}/x.csv'");
    db.run("CREATE EXTERNAL TABLE declared (a INT, b VARCHAR) STORED AS CSV LOCATION '{tmp}/x.csv'");
    assert_eq!(db.text("SELECT a, b FROM inferred UNION ALL SELECT * FROM declared"), "1 042 | 1 042");
    db.fails("CREATE EXTERNAL TABLE t (c INT) STORED AS CSV LOCATION '{tmp}/x.csv'", "has no column c, only b, a");
}

#[test]
fn amounts_with_fixed_places_are_decimals_that_keep_their_spelling() {
    let db = Db::new();
    db.write("a.csv", format!("paid,dose\n{}57000.00,100\nNA,10.50\n-0.50,9\n", "9000.00,9\n".repeat(1500)));
    assert_eq!(db.text("SELECT max(paid), min(paid), count(paid) FROM '{tmp}/a.csv'"), "57000.00 -0.50 1502");
    assert_eq!(db.text("SELECT max(dose) FROM '{tmp}/a.csv'"), "100.0");
    db.write("b.csv", format!("paid\n{}042.00\n", "9000.00\n".repeat(1500)));
    assert_eq!(db.text("SELECT paid FROM '{tmp}/b.csv' WHERE paid <> '9000.00'"), "042.00");
    db.told("the numbers in paid could be codes");
}

#[test]
fn rows_are_never_taken_for_a_title_or_a_header() {
    let db = Db::new();
    db.write("note.csv", "patient_id,code,\nP1,I10,\nP2,E11,\nP3,I50,check\nP4,I10,\n");
    db.is_refused("SELECT * FROM '{tmp}/note.csv'", "could be line 1 or line 4");
    assert_eq!(db.text("SELECT count(code) FROM read_csv('{tmp}/note.csv', skip => 0)"), "4");
    db.write("omop/measurement/a.csv", "person_id,measurement_concept_id,measurement_date\n1,5,2020-01-05");
    db.write("omop/measurement/b.csv", "2,5,2020-01-06");
    db.is_refused("SELECT * FROM read_omop('{tmp}/omop')", "b.csv has none");
}

#[test]
fn a_last_row_of_totals_is_named_and_never_summed() {
    let db = Db::new();
    let data = "patient_id,site,cost\n1,a,10\n2,b,20\n";
    for (ending, label) in
        [("Total,,30", "Total"), (",TOTAL:,30\n,,\n", "TOTAL:"), ("Grand Total,2,30\nSource: billing,,", "Grand Total")]
    {
        db.write("x.csv", format!("{data}{ending}"));
        db.fails(
            "SELECT sum(cost) FROM '{tmp}/x.csv'",
            &format!("line 4: the last row, '{label}', looks like a total"),
        );
        assert_eq!(db.text("SELECT sum(cost) FROM read_csv('{tmp}/x.csv', keep_total => true)"), "60");
    }
    for rows in ["HDL,1\nTotal cholesterol,5", "Total,5\nHDL,1"] {
        db.write("x.csv", format!("test,result\n{rows}"));
        assert_eq!(db.text("SELECT sum(result) FROM '{tmp}/x.csv'"), "6");
    }
}
