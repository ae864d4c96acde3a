//! CSV files that are built byte by byte. The other tests of CSV are in `tests/sql/csv.slt`.

use crate::harness::{Db, command};

const EVENTS: &str =
    "patient_id,time,code\n1,2020-01-02,042\n1,2020-01-25,fièvre aiguë\n2,2020-03-04,250.00\n2,2020-11-30,NA\n";
const COHORT: &str = "patient_id,index_time,label\n1,2020-02-13,true\n2,2020-12-01,false\n";
const STUDY: &str = "SELECT history.patient_id, time, code, label
    FROM observation_window('{tmp}/events.csv', '{tmp}/cohort.csv', 400) history
    JOIN '{tmp}/cohort.csv' USING (patient_id)";

/// Rewrites each date in a CSV file in another format.
fn with_date_format(text: &str, format: &str) -> String {
    let reformat =
        |cell: &str| cell.parse::<chrono::NaiveDate>().map_or(cell.into(), |day| day.format(format).to_string());
    text.lines().map(|line| line.split(',').map(reformat).collect::<Vec<_>>().join(",") + "\n").collect()
}

fn with_header(text: &str, change: impl Fn(&str) -> String) -> String {
    let (header, rows) = text.split_once('\n').unwrap();
    format!("{}\n{rows}", change(header))
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let variants: Vec<fn(&str) -> Vec<u8>> = vec![
        |text| text.into(),
        // The delimiters and line endings vary.
        |text| text.replace(',', ";").into(),
        |text| text.replace(',', "\t").into(),
        |text| text.replace(',', "|").into(),
        |text| text.replace(',', " , ").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.replace('\n', ",\n").into(),
        |text| text.replace('\n', "\n\n,,\n  \n").into(),
        |text| text.trim().into(),
        // Every cell is quoted.
        |text| format!("\"{}\"", text.trim().replace(',', "\",\"").replace('\n', "\"\r\n\"")).into(),
        |text| format!("\"{}\"", text.trim().replace(',', "\", \"").replace('\n', "\"\n\"")).into(),
        |text| format!("'{}'", text.trim().replace(',', "','").replace('\n', "'\n'")).into(),
        // The encoding is UTF-8 with a byte order mark, Latin-1 or UTF-16.
        |text| format!("\u{feff}{text}").into(),
        |text| text.chars().map(|character| character as u8).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        // There are lines other than the header and the rows, or the header is unusual.
        |text| format!("Extract for the study\n\n{text}").into(),
        |text| format!("Extract,,\nMade on:,2021-05-06,\n,,\n{text}").into(),
        |text| format!("sep=;\n{}", text.replace(',', ";")).into(),
        |text| format!("# made by a, b, c\n{text}").into(),
        |text| format!("{text}{}\n", text.lines().next().unwrap()).into(),
        |text| with_header(text, |header| header.to_uppercase()).into(),
        |text| with_header(text, |header| format!("{header}\n----,----,----")).into(),
        // The values are written as spreadsheets and statistics packages write them.
        |text| text.replace("true", "TRUE").replace("042", "=\"042\"").into(),
        |text| with_date_format(text, "%d/%m/%Y").into(),
        |text| with_date_format(text, "%-m/%-d/%Y").into(),
        |text| with_date_format(text, "%d.%m.%Y").into(),
        |text| with_date_format(text, "%Y/%m/%d").into(),
        |text| with_date_format(text, "%d-%b-%Y").into(),
        |text| with_date_format(text, "%d%b%Y").into(),
        |text| with_date_format(text, "\"%B %-d, %Y\"").into(),
    ];
    let db = Db::new();
    for variant in variants {
        db.write("events.csv", variant(EVENTS));
        db.write("cohort.csv", variant(COHORT));
        assert_eq!(
            db.text(STUDY),
            "1 2020-01-02 042 true | 1 2020-01-25 fièvre aiguë true | \
             2 2020-03-04 250.00 false | 2 2020-11-30 NA false",
            "{}",
            String::from_utf8_lossy(&variant(EVENTS))
        );
    }
}

#[test]
fn a_wide_file_keeps_every_column() {
    let db = Db::new();
    let line = |cell: fn(usize) -> String| (0..201).map(cell).collect::<Vec<_>>().join(",") + "\n";
    let header = line(|column| format!("c{column}"));
    let row = line(|column| format!("{column}.5"));
    db.write("wide.csv", header + &row.repeat(30));
    assert_eq!(db.rows("SELECT * FROM '{tmp}/wide.csv'")[0].len(), 201);
}

#[test]
fn a_formula_is_written_as_text_and_reads_back_unchanged() {
    let db = Db::new();
    let formulas =
        "SELECT unnest(['=1+1', '@SUM(A1)', '+cmd|x', '-2+3', '''=1', '-5', '++', 'a=b']) AS \"=name\", -1.5 AS number";
    let written =
        "'=name,number\n'=1+1,-1.5\n'@SUM(A1),-1.5\n'+cmd|x,-1.5\n'-2+3,-1.5\n''=1,-1.5\n-5,-1.5\n++,-1.5\na=b,-1.5\n";
    db.run(&format!("COPY ({formulas}) TO '{{tmp}}/x.csv'"));
    assert_eq!(std::fs::read_to_string(db.folder.path().join("x.csv")).unwrap(), written);
    assert_eq!(db.text("SELECT \"=name\", number FROM '{tmp}/x.csv'"), db.text(formulas));
    assert_eq!(command(db.folder.path(), &["--format", "csv", "-c", formulas]).stdout, written);
    // A table must not pass a terminal's escape sequences through either.
    let table = command(db.folder.path(), &["-c", "SELECT chr(27) || '[2J' AS text"]).stdout;
    assert!(table.contains("[2J") && !table.contains('\u{1b}'), "{table}");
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
