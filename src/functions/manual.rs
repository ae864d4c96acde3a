//! Each function's declaration, joined to its words in `manual.md`.
//!
//! There, `##` begins a family and `###` a function. A line such as `* k: …` explains an argument, and a function's
//! section ends with its example.

use std::sync::LazyLock;

use arrow::datatypes::DataType;

use super::{ALL, icd_category};
use crate::engine::{Column, Parameter};

const TEXT: &str = include_str!("manual.md");

pub struct Entry {
    pub name: &'static str,
    pub family: &'static str,
    pub about: String,
    pub arguments: Vec<Argument>,
    /// Of an aggregate or a scalar.
    pub returns: Option<DataType>,
    pub example: &'static str,
}

pub struct Argument {
    pub name: &'static str,
    pub expectation: String,
    pub required: bool,
    pub positional: bool,
    pub default: Option<String>,
    pub meaning: &'static str,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    let tables = ALL.tables.iter().map(|own| own.name);
    tables.chain(ALL.aggregates.iter().map(|own| own.name)).chain([icd_category::NAME])
}

/// It ends with the views that the examples use.
pub fn preface() -> &'static str {
    TEXT.split("\n## ").next().unwrap_or_default()
}

pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let families = TEXT.split("\n## ").skip(1).filter_map(|own| own.split_once('\n'));
        families
            .flat_map(|(family, text)| text.split("\n### ").skip(1).map(move |own| Entry::new(family, own)))
            .collect()
    });
    &ENTRIES
}

pub fn find(name: &str) -> Option<&'static Entry> {
    entries().iter().find(|own| own.name == name)
}

impl Entry {
    fn new(family: &'static str, section: &'static str) -> Self {
        let (name, text) = section.split_once('\n').unwrap_or_default();
        let (prose, example) = split_example(text);
        let (meanings, about): (Vec<_>, Vec<_>) = prose.lines().partition(|line| line.starts_with("* "));
        let (mut arguments, returns) = declared(name);
        for (argument, meaning) in meanings.iter().filter_map(|line| line[2..].split_once(": ")) {
            let known = arguments.iter_mut().find(|own| own.name == argument);
            known.unwrap_or_else(|| unreachable!("{name} has no argument {argument}")).meaning = meaning;
        }
        Self { name, family, about: about.join("\n").trim().to_owned(), arguments, returns, example }
    }

    /// Arguments after a semicolon must be named.
    pub fn usage(&self) -> String {
        let mut usage = format!("{}(", self.name);
        for (at, own) in self.arguments.iter().enumerate() {
            let previous = at.checked_sub(1).map(|at| self.arguments[at].positional);
            usage += previous.map_or("", |positional| if positional && !own.positional { "; " } else { ", " });
            usage += own.name;
            if !own.required {
                usage += &format!(" => {}", own.default.as_deref().unwrap_or("NULL"));
            }
        }
        usage + ")"
    }

    /// With the views that it needs.
    pub fn whole_example(&self) -> String {
        let mut whole = self.example.to_owned();
        for view in split_example(preface()).1.split_inclusive(";\n").collect::<Vec<_>>().into_iter().rev() {
            let name = view.split_whitespace().nth_back(view.split_whitespace().skip_while(|&own| own != "AS").count());
            if whole.split(|own: char| !own.is_alphanumeric() && own != '_').any(|word| Some(word) == name) {
                whole = format!("{}\n{whole}", view.trim_end());
            }
        }
        whole
    }
}

fn split_example(text: &'static str) -> (&'static str, &'static str) {
    let (prose, example) = text.split_once("```sql\n").unwrap_or((text, ""));
    (prose, example.trim_end().trim_end_matches('`').trim_end())
}

fn declared(name: &str) -> (Vec<Argument>, Option<DataType>) {
    let parameter = |own: &Parameter| Argument {
        name: own.name,
        expectation: own.expectation(),
        required: own.required,
        positional: own.positional,
        default: own.default.map(|value| value.to_string()),
        meaning: "",
    };
    let column = |own: &Column| Argument {
        name: own.name,
        expectation: own.role.expectation.split([';', ':']).next().unwrap_or_default().to_owned(),
        required: true,
        positional: true,
        default: None,
        meaning: "",
    };
    if let Some(table) = ALL.tables.iter().find(|own| own.name == name) {
        return (table.parameters.iter().map(parameter).collect(), None);
    }
    match ALL.aggregates.iter().find(|own| own.name == name) {
        Some(own) => {
            (own.columns.iter().map(column).chain(own.constants.iter().map(parameter)).collect(), Some((own.returns)()))
        }
        None => (icd_category::ARGUMENTS.iter().map(column).collect(), Some(DataType::Utf8View)),
    }
}

#[test]
fn the_manual_has_each_function_once_with_an_example_that_calls_it() {
    let [mut declared, mut described]: [Vec<_>; 2] =
        [names().collect(), entries().iter().map(|own| own.name).collect()];
    declared.sort_unstable();
    described.sort_unstable();
    assert_eq!(declared, described);
    assert!(entries().iter().all(|own| own.example.contains(&format!("{}(", own.name))));
}
