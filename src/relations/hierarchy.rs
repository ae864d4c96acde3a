//! The hierarchy relation: `code, parent`.

use foldhash::HashMap;

use super::columns::{CODE, complete_rows, read_texts};
use super::events::CODE_COLUMN;
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Job, Kind, Others, Parameter, Result, Shape, fail};

const SHAPE: Shape = Shape { columns: &[CODE_COLUMN, Column::required("parent", &CODE)], others: Others::Ignored };
pub const HIERARCHY: Parameter = Parameter::optional("hierarchy", Kind::Relation(&SHAPE));

/// For each of `codes`, the number of its parent. A code without one is its own.
pub fn parents(job: &Job, codes: &Vocabulary) -> Result<Option<Vec<u32>>> {
    let Some(input) = job.optional_input("hierarchy") else { return Ok(None) };
    let (rows, skipped) = complete_rows(input.collect()?, &["code", "parent"])?;
    job.report_skipped("hierarchy", skipped, &["code", "parent"]);
    let (children, parents) = (read_texts(&rows["code"])?, read_texts(&rows["parent"])?);
    let mut parent_of = HashMap::default();
    for (code, parent) in children.iter().flatten().zip(parents.iter().flatten()) {
        if let Some(other) = parent_of.insert(code, parent).filter(|&other| other != parent) {
            fail!("`hierarchy` gives '{code}' two parents, '{other}' and '{parent}'; keep one level");
        }
    }
    match codes.names().filter(|code| !parent_of.contains_key(code)).count() {
        0 => {}
        all if all == codes.len() => fail!("`hierarchy` has none of the input's codes, such as '{}'", codes.name(0)),
        some => job.notify(&format!("codes that `hierarchy` gives no parent: {some} of {}", codes.len())),
    }
    let own: Vec<_> = codes.names().map(|code| parent_of.get(code).copied().unwrap_or(code)).collect();
    let mut sorted = own.clone();
    sorted.sort_unstable();
    sorted.dedup();
    Ok(Some(own.iter().map(|parent| sorted.partition_point(|other| other < parent) as u32).collect()))
}
