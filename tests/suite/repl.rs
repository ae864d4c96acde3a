//! The REPL, through a real pseudo-terminal and through a pipe.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use rexpect::session::{Options, PtySession, spawn_with_options};

use crate::harness::{Db, PHENOSQL, command};

/// The command, running in a pseudo-terminal of 72 columns.
struct Terminal {
    session: PtySession,
}

impl Terminal {
    fn open(db: &Db, arguments: &[&str]) -> Self {
        let mut command = Command::new("sh");
        command
            .args(["-c", "stty cols 72 rows 50; exec \"$@\"", "sh", PHENOSQL])
            .args(arguments)
            .current_dir(&db.folder);
        command.env("XDG_STATE_HOME", db.folder.path().join("state")).env("TERM", "xterm").env_remove("NO_COLOR");
        let mut terminal =
            Self { session: spawn_with_options(command, Options::new().timeout_ms(Some(60_000))).unwrap() };
        if arguments.is_empty() {
            terminal.until_prompt();
        }
        terminal
    }

    /// Returns what was printed before the next prompt.
    ///
    /// The editor turns bracketed paste on when it begins to read, and off when it has an entry.
    fn until_prompt(&mut self) -> String {
        let bytes: Vec<_> =
            self.session.exp_string("\x1b[?2004h").unwrap().chars().map(|character| character as u8).collect();
        self.session.exp_string("phenosql> ").unwrap();
        console::strip_ansi_codes(&String::from_utf8_lossy(&bytes)).replace('\r', "")
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.session.send(keys).unwrap();
        self.session.flush().unwrap();
        self
    }

    /// Types the keys and Enter, and returns what was printed in answer.
    fn enter(&mut self, keys: &str) -> String {
        self.press(keys).press("\r").session.exp_string("\x1b[?2004l").unwrap();
        self.until_prompt()
    }

    #[track_caller]
    fn answers(&mut self, keys: &str, expected: &str) {
        let answer = self.enter(keys);
        assert!(answer.contains(expected), "{keys}\nexpected: {expected}\ngot: {answer}");
    }
}

#[test]
fn the_editor_highlights_completes_and_recalls() {
    let db = Db::new();
    db.write("extract of today.csv", "x\n77\n");
    let mut terminal = Terminal::open(&db, &[]);
    terminal.press("SELECT").session.exp_string("\x1b[32mSELECT").unwrap();
    terminal.answers("\r'a;\rb' AS text,\r 6 * 7;", "│ a;\\nb │");
    terminal.enter("CREATE TABLE visits_seen AS SELECT 41 AS blood_pressure;");
    terminal.answers("SELECT blood\t + 1 FROM visits_\t;", " 42 │");
    terminal.answers("SELECT count(DISTINCT patient_id) FROM simulate_e\tpati\t3);", " 3 │");
    terminal.answers("SELECT * FROM 'extr\t';", " 77 │");
    terminal.answers("\x1b[A", " 77 │");
    terminal.answers(".tab\t", "visits_seen");
}

#[test]
fn dot_commands_work_and_the_history_is_kept_private() {
    let db = Db::new();
    db.write("job.sql", "CREATE TABLE t AS SELECT 1 AS n, DATE '2020-01-01' AS day;\nSELECT nn FROM t;");
    let mut terminal = Terminal::open(&db, &[]);
    terminal.answers(".help", "temporal_graph_agg");
    let help = terminal.enter(".help chrono_predict");
    for expected in ["default 'calibrated'", "probability double, predicted boolean", "VIEW obs AS", "top => 3"] {
        assert!(help.contains(expected), "{help}");
    }
    terminal.answers(".help date_trunc", "date_trunc(precision");
    terminal.answers(".read job.sql", "job.sql:2: there is no column nn; did you mean n?");
    terminal.answers(".schema t", "  n integer\n  day date");
    terminal.answers(".tabels", "did you mean .tables?");
    terminal.answers(".report x.html", "no result yet");
    terminal.enter(".timer on");
    terminal.enter(".format csv");
    terminal.answers("SELECT * FROM t;", "n,day\n1,2020-01-01\ntime: 0.");
    terminal.enter(".report x.html");
    assert!(std::fs::read_to_string(db.folder.path().join("x.html")).unwrap().contains("<td>2020-01-01</td>"));
    terminal.press(".quit\r").session.exp_eof().unwrap();

    let history = db.folder.path().join("state/phenosql/history");
    assert_eq!(
        [&history, history.parent().unwrap()].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
        [0o600, 0o700]
    );
    Terminal::open(&db, &[]).press("\x1b[A\x1b[A").session.exp_string(".report").unwrap();
}

#[test]
fn tables_fit_and_long_results_are_cut() {
    let db = Db::new();
    let mut terminal = Terminal::open(&db, &[]);
    let wide = "SELECT value, repeat('字', 99) a, chr(27) || '[2J' b, now() c, value / 7.0 d, -value e, \
                1234567890123 f FROM range(100000) ORDER BY 1;";
    let table = terminal.enter(wide);
    // On a busy machine, a spinner is drawn over and over on other lines.
    let mut rows = table.lines().filter(|line| line.starts_with('│'));
    assert!(rows.all(|line| console::measure_text_width(line) <= 72), "{table}");
    assert!(table.contains("100,000 rows (40 shown), 7 columns") && table.contains("│ 1234567890123 │"), "{table}");
    assert!(table.contains("  19 │") && table.contains("99980 │") && !table.contains("  20 │"), "{table}");
    terminal.answers("SELECT chr(27) || '[2J';", "\\u{1b}[2J");
}

const LONG_FIT: &str =
    "SELECT * FROM signature_fit(temporal_graph(simulate_ehr(3000), 30, 90), 300, tol => 0, max_iter => 100000);";

#[test]
fn a_long_fit_shows_progress_and_ctrl_c_stops_it_and_keeps_the_session() {
    let db = Db::new();
    let mut terminal = Terminal::open(&db, &[]);
    terminal.enter("CREATE TABLE kept AS SELECT 4321 AS n;");
    terminal.press(LONG_FIT).press("\r").session.exp_regex("signature_fit: pass \\d+, at most").unwrap();
    assert!(terminal.press("\x03").until_prompt().contains("interrupted"));
    terminal.press("half a line\x03").until_prompt();
    terminal.answers("SELECT * FROM kept;", "4321");

    let folds = "SELECT * FROM cross_validate(simulate_ehr(3000), \
                 (SELECT value patient_id, value % 2 = 0 AS label FROM range(3000)), 'hinge', 100)";
    let mut job = Terminal::open(&db, &["-c", folds]);
    job.session.exp_regex("cross_validate: fold \\d+ of 100").unwrap();
    job.press("\x03").session.exp_string("interrupted").unwrap();
}

#[test]
fn errors_point_at_their_place_and_suggest_the_nearest_name() {
    for (sql, expected, marked) in [
        ("SELECT 1,\n  'é', cdoe FROM events", "there is no column cdoe; did you mean code?", "cdoe"),
        ("SELECT * FROM evnts", "there is no table evnts; did you mean events?", "evnts"),
        ("SELECT * FROM event_counts(evnts)", "there is no table evnts; did you mean events?", "evnts"),
        ("SELECT * FROM temporal_grph(events, 1, 2)", "did you mean temporal_graph?", "temporal_grph"),
        ("SELECT roc_acu(1, 2)", "did you mean roc_auc?", "roc_acu"),
        ("SELECT * FROM temporal_graph(events, 1, detla => 2)", "did you mean `delta`?", "detla"),
        ("SELECT 1 AS r FROM temporal_graph(events, delta => 2, r => -1)", "`r` must be", "r =>"),
        ("SELECT * FROM events a ASOF JOIN events b ON a.time > b.time", "write LEFT JOIN LATERAL", "ASOF"),
        ("SELECT * FORM events", "found: FORM", "FORM"),
    ] {
        let stderr =
            command(".".as_ref(), &["-c", &format!("CREATE VIEW events AS SELECT * FROM simulate_ehr(1);\n{sql}")])
                .stderr;
        let [message, line, marks] = stderr.lines().collect::<Vec<_>>()[..] else { panic!("{stderr}") };
        let from_mark: String = line.chars().skip(marks.find('^').unwrap()).collect();
        assert!(message.contains(expected) && from_mark.starts_with(marked), "{stderr}");
    }
}

#[test]
fn piped_input_runs_as_a_job_with_no_prompt_or_progress() {
    let db = Db::new();
    let piped = |input: &str| {
        let mut command = Command::new(PHENOSQL);
        command
            .env("XDG_STATE_HOME", db.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let input = "-- a note\n.format csv\nSELECT\n';' AS a; -- more\n\n/* and\nmore */\n\
                 .format json\nSELECT count(*) AS n FROM range(30000000)";
    assert_eq!(piped(input), (Some(0), "a\n;\n[{\"n\":30000000}]\n".into(), String::new()));
    let (code, stdout, stderr) = piped(".format csv\nSELECT 1 AS a;\n\nSELECT\nb;\nSELECT 2;");
    assert!(
        code == Some(2) && stdout == "a\n1\n" && stderr.starts_with("error: stdin:4:") && stderr.contains("5 | b"),
        "{stderr}"
    );
    assert_eq!(std::fs::read_dir(&db.folder).unwrap().count(), 0);
}
