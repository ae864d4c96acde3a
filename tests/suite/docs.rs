//! Checks the manual against the product: its examples' outputs, the reference's usage lines and columns, and its links.
//!
//! `PHENOSQL_UPDATE_DOCS=1 cargo test --all-features docs::` rewrites the pages in place of failing. Read the diff.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{command, repository, workspace};

const SQL_FENCE: &str = "```sql\n";
const CLOSING_FENCE: &str = "```\n";
/// An example's output follows it after one blank line.
const OUTPUT_FENCE: &str = "\n```text\n";
/// This query runs after each example, so that the job's output can be divided among the examples.
const SEPARATOR_QUERY: &str = "SELECT 'end of example' AS separator;\n";

fn pages() -> Vec<PathBuf> {
    let mut pages = vec![repository().join("README.md")];
    for folder in ["docs", "docs/reference"] {
        let paths = fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
        pages.extend(paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")));
    }
    pages
}

fn sql_blocks(markdown: &str) -> Vec<&str> {
    markdown.split(SQL_FENCE).skip(1).map(|block| block.split_once(CLOSING_FENCE).unwrap().0).collect()
}

/// Runs `setup` and then a page's `sql` blocks as one job, and gives the page with what each block printed below it.
fn with_actual_outputs(page: &Path, markdown: &str, setup: &str) -> String {
    let examples = sql_blocks(markdown);
    if examples.is_empty() {
        return markdown.to_owned();
    }
    let folder = workspace();
    let script = [setup, &examples.join(SEPARATOR_QUERY)].concat();
    fs::write(folder.path().join("examples.sql"), script).unwrap();
    let outcome = command(folder.path(), &["run", "examples.sql"]);
    assert_eq!(outcome.code, Some(0), "{}: {}", page.display(), outcome.stderr);
    let separator = command(folder.path(), &["-c", SEPARATOR_QUERY]).stdout;
    let outputs: Vec<_> = outcome.stdout.split(&separator).collect();
    assert_eq!(outputs.len(), examples.len(), "{}", page.display());

    let mut sections = markdown.split(SQL_FENCE);
    let mut updated = sections.next().unwrap().to_owned();
    for (section, output) in sections.zip(outputs) {
        let (example, rest) = section.split_once(CLOSING_FENCE).unwrap();
        updated.extend([SQL_FENCE, example, CLOSING_FENCE]);
        if !output.is_empty() {
            updated.extend([OUTPUT_FENCE, output, CLOSING_FENCE]);
        }
        updated += match rest.strip_prefix(OUTPUT_FENCE) {
            Some(from_old_output) => from_old_output.split_once(CLOSING_FENCE).unwrap().1,
            None => rest,
        };
    }
    updated
}

/// The page with this title line in the output of `phenosql reference`, which prints the pages one after another.
fn printed_page(reference: &str, title: &str) -> String {
    let Some((_, from_page)) = reference.split_once(&format!("\n{title}\n")) else {
        panic!("add the page \"{title}\" to PAGES in src/functions/manual.rs");
    };
    format!("{title}\n{}", from_page.split("\n# ").next().unwrap())
}

/// Shows a few lines of each text, from the first that differs.
fn describe_difference(page: &Path, written: &str, actual: &str) -> String {
    let equal_lines = written.lines().zip(actual.lines()).take_while(|(left, right)| left == right).count();
    let excerpt = |text: &str| text.lines().skip(equal_lines).take(6).collect::<Vec<_>>().join("\n");
    format!("{}:{} has\n{}\nbut should have\n{}", page.display(), equal_lines + 1, excerpt(written), excerpt(actual))
}

#[test]
fn examples_print_what_the_pages_show_and_the_reference_matches_the_declarations() {
    let reference = command(repository(), &["reference"]);
    assert_eq!(reference.code, Some(0), "{}", reference.stderr);
    let index = fs::read_to_string(repository().join("docs/functions.md")).unwrap();
    let shared_views = sql_blocks(&index).concat();
    let mut differences = Vec::new();
    for page in pages() {
        let written = fs::read_to_string(&page).unwrap();
        let actual = if page.parent().unwrap().ends_with("docs/reference") {
            let printed = printed_page(&reference.stdout, written.lines().next().unwrap());
            with_actual_outputs(&page, &printed, &shared_views)
        } else {
            with_actual_outputs(&page, &written, "")
        };
        if actual == written {
            continue;
        }
        if std::env::var_os("PHENOSQL_UPDATE_DOCS").is_some() {
            fs::write(&page, actual).unwrap();
        } else {
            differences.push(describe_difference(&page, &written, &actual));
        }
    }
    assert!(differences.is_empty(), "{}\n\nPHENOSQL_UPDATE_DOCS=1 rewrites the pages", differences.join("\n\n"));
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || "-_".contains(character));
    anchor
}

#[test]
fn links_lead_to_files_and_headings_that_exist() {
    for page in pages() {
        let markdown = fs::read_to_string(&page).unwrap();
        let links = markdown.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            assert!(target.exists(), "{}: there is no {link}", page.display());
            if !fragment.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let has_heading = text.lines().any(|line| line.starts_with('#') && anchor(line) == fragment);
                assert!(has_heading, "{}: there is no heading for {link}", page.display());
            }
        }
    }
}
