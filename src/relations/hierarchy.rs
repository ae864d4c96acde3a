//! The hierarchy relation: `code, parent`.

use std::collections::BTreeMap;

use super::columns::{CODE, complete_rows, read_texts};
use super::events::CODE_COLUMN;
use super::model::Model;
use super::vocabulary::Vocabulary;
use crate::engine::{Column, Job, Kind, Others, Parameter, Result, Shape, fail};

const SHAPE: Shape = Shape { columns: &[CODE_COLUMN, Column::required("parent", &CODE)], others: Others::Ignored };
pub const HIERARCHY: Parameter = Parameter::optional("hierarchy", Kind::Relation(&SHAPE));

/// Each code's parent. A code that is not listed stands for itself.
#[derive(Default)]
pub struct Hierarchy(BTreeMap<String, String>);

/// The parents of the codes of one input.
pub struct Parents {
    pub names: Vocabulary,
    /// For each code, its parent's number.
    pub of_code: Vec<u32>,
}

impl Hierarchy {
    /// Reads the call's `hierarchy`, if it has one. It is an error if that lists none of `codes`.
    pub fn read(job: &Job, codes: &Vocabulary) -> Result<Option<Self>> {
        let Some(input) = job.optional_input("hierarchy") else { return Ok(None) };
        let (rows, skipped) = complete_rows(input.collect()?, &["code", "parent"])?;
        job.report_skipped("hierarchy", skipped, &["code", "parent"]);
        let children = read_texts(&rows["code"])?;
        let parents = read_texts(&rows["parent"])?;
        let mut parent_of = BTreeMap::new();
        for (code, parent) in children.iter().flatten().zip(parents.iter().flatten()) {
            if let Some(other) = parent_of.insert(code.to_owned(), parent.to_owned()).filter(|other| other != parent) {
                fail!("`hierarchy` gives '{code}' two parents, '{other}' and '{parent}'; keep one level");
            }
        }
        match codes.names().filter(|&code| !parent_of.contains_key(code)).count() {
            0 => {}
            all if all == codes.len() => {
                fail!("`hierarchy` has none of the input's codes, such as '{}'", codes.name(0))
            }
            some => job.notify(&format!("codes that `hierarchy` gives no parent: {some} of {}", codes.len())),
        }
        Ok(Some(Self(parent_of)))
    }

    pub fn parents(&self, codes: &Vocabulary) -> Parents {
        let parents: Vec<_> = codes.names().map(|code| self.0.get(code).map_or(code, String::as_str)).collect();
        let mut sorted = parents.clone();
        sorted.sort_unstable();
        sorted.dedup();
        let of_code = parents.iter().map(|parent| sorted.partition_point(|other| other < parent) as u32).collect();
        Parents { names: Vocabulary::new(sorted), of_code }
    }

    /// Stores the pairs that bear on a model of the `known` parents. A code that training never saw may have one of those.
    pub fn write(&self, model: &mut Model, known: &Vocabulary) {
        let known = known.index();
        let pairs =
            self.0.iter().filter(|(code, parent)| [code, parent].iter().any(|name| known.contains_key(name.as_str())));
        pairs.for_each(|(code, parent)| model.add("parent", code, parent, []));
    }

    /// Reads back what [`Self::write`] stored.
    pub fn of_model(model: &Model) -> Result<Option<Self>> {
        let pairs = model.part("parent", 0)?;
        Ok((!pairs.is_empty()).then(|| Self(pairs.iter().map(|row| (row.key.clone(), row.text.clone())).collect())))
    }
}
