//! The function reference, which joins each function's declaration to its entry in `docs/reference`.
//!
//! Those pages are written by hand and compiled in, and they feed `phenosql reference` and the REPL's help. A page has a
//! title, an introduction, and one entry for each function. An entry has these parts, in this order:
//!
//! 1. a second-level heading with the function's name;
//! 2. a `text` block with its usage line;
//! 3. paragraphs and lists that say what it is for;
//! 4. a table that explains every argument, in which a row may name several and refer to another function's entry;
//! 5. a line that lists the columns it returns, unless it reads a file;
//! 6. an `sql` block with an example, and a `text` block with the example's output.
//!
//! Parts 2 and 5 come from the declaration. `tests/suite/docs.rs` checks them and the outputs, and can rewrite them.

use std::sync::LazyLock;

use arrow::datatypes::DataType;

use super::{ALL, icd_category};
use crate::engine::{Column, Kind, Parameter};

/// The page that lists the topics. It also defines the views that examples on any page may use.
pub const INDEX: &str = include_str!("../../docs/functions.md");
pub const ARGUMENT_TABLE_HEADER: &str = "| Argument | Meaning |\n|---|---|\n";

const PAGES: &[&str] = &[
    include_str!("../../docs/reference/extracts.md"),
    include_str!("../../docs/reference/cohorts.md"),
    include_str!("../../docs/reference/graphs.md"),
    include_str!("../../docs/reference/signatures.md"),
    include_str!("../../docs/reference/baselines.md"),
    include_str!("../../docs/reference/values.md"),
    include_str!("../../docs/reference/risk.md"),
    include_str!("../../docs/reference/classifiers.md"),
    include_str!("../../docs/reference/chronological.md"),
    include_str!("../../docs/reference/metrics.md"),
    include_str!("../../docs/reference/models.md"),
];

/// One page of the reference.
pub struct Topic {
    pub title: &'static str,
    /// The page's text before its first entry, including the title.
    pub introduction: &'static str,
    pub entries: Vec<Entry>,
}

/// What the reference says about one function. All its text is Markdown.
pub struct Entry {
    pub name: &'static str,
    pub description: &'static str,
    pub arguments: Vec<Argument>,
    /// The rows of the table of arguments, without its header.
    pub argument_rows: &'static str,
    pub returns: Returns,
    /// The rest of the entry, which holds the example and its output.
    pub example_section: &'static str,
    /// The introduction of the entry's page, which may define views for the example.
    page_introduction: &'static str,
}

/// The kind of result that a function has.
pub enum Returns {
    /// An aggregate or a scalar function returns one value of this type.
    Value(DataType),
    Table,
    /// The function opens a path, so its columns cannot be planned without the file.
    ColumnsOfFile,
}

/// An argument as its function declares it.
pub struct Argument {
    pub name: &'static str,
    /// The values that it accepts, such as "a number from 0 to 1".
    pub expectation: String,
    pub required: bool,
    pub positional: bool,
    pub default: Option<String>,
}

/// The names of all the declared functions.
pub fn names() -> impl Iterator<Item = &'static str> {
    let tables = ALL.tables.iter().map(|function| function.name);
    let aggregates = ALL.aggregates.iter().map(|aggregate| aggregate.name);
    tables.chain(aggregates).chain([icd_category::NAME])
}

pub fn topics() -> &'static [Topic] {
    static TOPICS: LazyLock<Vec<Topic>> = LazyLock::new(|| PAGES.iter().copied().map(Topic::parse).collect());
    &TOPICS
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    topics().iter().flat_map(|topic| &topic.entries)
}

pub fn find(name: &str) -> Option<&'static Entry> {
    entries().find(|entry| entry.name == name)
}

impl Topic {
    fn parse(page: &'static str) -> Self {
        let mut sections = page.split("\n## ");
        let introduction = sections.next().unwrap_or_default();
        let title = introduction.lines().next().unwrap_or_default().trim_start_matches("# ");
        let entries = sections.map(|section| Entry::parse(section, introduction)).collect();
        Self { title, introduction, entries }
    }
}

impl Entry {
    fn parse(section: &'static str, page_introduction: &'static str) -> Self {
        let name = section.lines().next().unwrap_or_default().trim_matches('`');
        let (_heading_and_usage, rest) = section.split_once("```\n\n").unwrap_or_default();
        let (description, rest) = rest.split_once(ARGUMENT_TABLE_HEADER).unwrap_or((rest, ""));
        let (argument_rows, rest) = rest.split_once("\n\n").unwrap_or((rest, ""));
        let example_section = match rest.split_once("\n\n") {
            Some((paragraph, after)) if paragraph.starts_with("Returns `") => after,
            _ => rest,
        };
        let (arguments, returns) = declaration(name);
        Self {
            name,
            description: description.trim_end(),
            arguments,
            argument_rows,
            returns,
            example_section: example_section.trim_end(),
            page_introduction,
        }
    }

    /// The call with all its arguments and their defaults. Arguments after a semicolon must be named.
    pub fn usage(&self) -> String {
        let mut usage = format!("{}(", self.name);
        let mut previous: Option<&Argument> = None;
        for argument in &self.arguments {
            usage += match previous {
                None => "",
                Some(previous) if previous.positional && !argument.positional => "; ",
                Some(_) => ", ",
            };
            usage += argument.name;
            if !argument.required {
                usage += &format!(" => {}", argument.default.as_deref().unwrap_or("NULL"));
            }
            previous = Some(argument);
        }
        usage + ")"
    }

    /// Each name in the table of arguments, with the text of its row.
    fn explained_arguments(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let rows = self.argument_rows.lines().filter_map(|row| row.trim_matches(['|', ' ']).split_once(" | "));
        rows.flat_map(|(names, meaning)| names.split(", ").map(move |name| (name.trim_matches('`'), meaning)))
    }

    /// The explanation of an argument. A row that only refers to another function's entry is looked up there.
    pub fn meaning(&self, argument: &str) -> Option<&'static str> {
        let (_, meaning) = self.explained_arguments().find(|&(name, _)| name == argument)?;
        match meaning.strip_prefix("See [`").and_then(|link| link.split_once('`')) {
            Some((function, _)) => find(function)?.meaning(argument),
            None => Some(meaning),
        }
    }

    /// The example's SQL, after the definitions of the views that it needs.
    pub fn runnable_example(&self) -> String {
        let mut script = code_block(self.example_section, "sql").trim_end().to_owned();
        let setup = [INDEX, self.page_introduction].map(|text| code_block(text, "sql")).concat();
        // A view can use only the views above it, so one pass from the last finds all that are needed.
        for definition in setup.rsplit_terminator(";\n").map(str::trim) {
            let view = definition.split_whitespace().skip_while(|&word| word != "VIEW").nth(1);
            if view.is_some_and(|view| mentions(&script, view)) {
                script = format!("{definition};\n{script}");
            }
        }
        script
    }

    pub fn example_output(&self) -> &'static str {
        code_block(self.example_section, "text")
    }
}

/// Whether the SQL has `name` as a whole word, outside its comments.
fn mentions(sql: &str, name: &str) -> bool {
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    sql.lines()
        .filter(|line| !line.starts_with("--"))
        .flat_map(|line| line.split(is_separator))
        .any(|word| word == name)
}

/// The content of the first fenced block in that language, or nothing if there is none.
fn code_block(markdown: &'static str, language: &str) -> &'static str {
    let (_, from_block) = markdown.split_once(&format!("```{language}\n")).unwrap_or_default();
    from_block.split("```").next().unwrap_or_default()
}

/// A function's declared arguments and result.
fn declaration(name: &str) -> (Vec<Argument>, Returns) {
    if let Some(function) = ALL.tables.iter().find(|function| function.name == name) {
        let opens_path = function.parameters.iter().any(|parameter| matches!(parameter.kind, Kind::Path(..)));
        let returns = if opens_path { Returns::ColumnsOfFile } else { Returns::Table };
        return (function.parameters.iter().map(Argument::from).collect(), returns);
    }
    if let Some(aggregate) = ALL.aggregates.iter().find(|aggregate| aggregate.name == name) {
        let columns = aggregate.columns.iter().map(Argument::from);
        let constants = aggregate.constants.iter().map(Argument::from);
        return (columns.chain(constants).collect(), Returns::Value((aggregate.returns)()));
    }
    // `icd_category` is the only scalar function.
    (icd_category::ARGUMENTS.iter().map(Argument::from).collect(), Returns::Value(DataType::Utf8View))
}

impl From<&Parameter> for Argument {
    fn from(parameter: &Parameter) -> Self {
        Self {
            name: parameter.name,
            expectation: parameter.expectation(),
            required: parameter.required,
            positional: parameter.positional,
            default: parameter.default.map(|value| value.to_string()),
        }
    }
}

impl From<&Column> for Argument {
    fn from(column: &Column) -> Self {
        // What follows a colon or a semicolon is advice for an error message.
        let expectation = column.role.expectation.split([';', ':']).next().unwrap_or_default().to_owned();
        Self { name: column.name, expectation, required: true, positional: true, default: None }
    }
}

#[cfg(test)]
mod tests {
    use super::{INDEX, entries, find, names};

    fn sorted(names: impl Iterator<Item = &'static str>) -> Vec<&'static str> {
        let mut names: Vec<_> = names.collect();
        names.sort_unstable();
        names
    }

    #[test]
    fn each_function_has_one_entry_which_the_index_links_to() {
        assert_eq!(sorted(names()), sorted(entries().map(|entry| entry.name)));
        for name in names() {
            assert!(INDEX.contains(&format!(".md#{name})")), "docs/functions.md has no link to {name}");
        }
    }

    #[test]
    fn each_entry_has_an_example_that_calls_it_and_shows_its_output() {
        for entry in entries() {
            assert!(entry.runnable_example().contains(&format!("{}(", entry.name)), "{}", entry.name);
            assert!(!entry.example_output().is_empty(), "{}", entry.name);
        }
    }

    #[test]
    fn an_example_comes_with_only_the_views_that_it_uses() {
        let views = |function| {
            let script = find(function).unwrap().runnable_example();
            let definitions = script.lines().filter_map(|line| line.strip_prefix("CREATE OR REPLACE VIEW "));
            definitions.map(|definition| definition.split(' ').next().unwrap().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(views("temporal_graph"), ["diary"]);
        assert_eq!(views("assign_folds"), ["events", "cohort"]);
        assert_eq!(views("signature_fit"), ["pathways", "graphs"]);
    }

    #[test]
    fn every_argument_is_explained_in_a_sentence() {
        for entry in entries() {
            let declared = sorted(entry.arguments.iter().map(|argument| argument.name));
            assert_eq!(declared, sorted(entry.explained_arguments().map(|(name, _)| name)), "{}", entry.name);
            for argument in declared {
                let meaning = entry.meaning(argument).unwrap_or_default();
                let is_sentence = !meaning.starts_with(char::is_lowercase)
                    && meaning.ends_with('.')
                    && meaning.split_whitespace().count() >= 4;
                assert!(is_sentence, "`{argument}` of {} needs a full sentence, not {meaning:?}", entry.name);
            }
        }
    }
}
