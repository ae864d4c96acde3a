use std::fs;

use crate::harness::{command, repository, workspace};

/// A page's `sql` blocks run in order, as one job.
#[test]
fn every_sql_example_in_the_docs_runs() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut blocks_run = 0;
    for page in pages.chain([repository().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let blocks: Vec<_> = text.split("```sql\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
        let outcome = command(workspace().path(), &["-c", &blocks.concat()]);
        assert_eq!(outcome.code, Some(0), "{}: {}", page.display(), outcome.stderr);
        blocks_run += blocks.len();
    }
    assert!(blocks_run > 0);
}

#[test]
fn the_reference_is_what_the_declarations_give() {
    let page = fs::read_to_string(repository().join("docs/functions.md")).unwrap();
    assert!(command(repository(), &["reference"]).stdout == page, "run: cargo run -- reference > docs/functions.md");
}
