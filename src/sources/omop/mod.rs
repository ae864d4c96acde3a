//! The event tables of an OMOP extract, as one relation.

mod events;
mod tables;

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::exec_err;
use datafusion::datasource::ViewTable;
use datafusion::error::Result;

use super::csv::{self, Declared};
use super::files::{self, DataFile, Format};
use super::{Only, Selection};
use crate::engine::Notices;
use tables::{PARTS, Part, TABLES, Table};

pub struct Options {
    pub source_codes: bool,
    pub date_format: Option<String>,
}

/// A row whose concept is 0 has a null code.
pub async fn open(session: &dyn Session, folder: &str, options: Options) -> Result<super::Table> {
    let files = files::list(session, folder).await?;
    let is_there = |name: &str| files.iter().any(|file| belongs_to(file, name));
    let mut opened = Vec::new();
    for table in TABLES.iter().filter(|own| is_there(own.name) && !own.era_of.is_some_and(is_there)) {
        if options.source_codes && table.era_of.is_some() {
            return exec_err!("{} has no source codes; use codes => 'concept'", table.name);
        }
        let types = PARTS.iter().filter_map(|&part| Some((table.column(part), declared(part)?))).collect();
        let reading = csv::Options { types, date_format: options.date_format.clone(), ..csv::Options::default() };
        let mut selection = Selection { path: folder.into(), only: Only::OmopTable(table.name), options: reading };
        if let (Format::Csv | Format::Unknown, files) = selection.files(session).await? {
            selection.options.columns = standard_header(table, &files[0]).await?;
            selection.options.header = (!selection.options.columns.is_empty()).then_some(false);
        }
        opened.push((table, selection.open(session).await?));
    }
    if opened.is_empty() {
        return exec_err!(
            "'{folder}' has no OMOP table of events, such as condition_occurrence.csv or drug_era.parquet"
        );
    }
    let names: Vec<_> = opened.iter().map(|(table, _)| table.name).collect();
    Notices::of(session.config()).tell("read_omop", &format!("found {}", names.join(", ")));
    let is_lookalike = |file: &&DataFile| {
        let name =
            file.below.first().map(|own| own.to_lowercase().replace("observation_period", "")).unwrap_or_default();
        TABLES.iter().any(|own| name.contains(own.name)) && !TABLES.iter().any(|own| belongs_to(file, own.name))
    };
    if let names @ [_, ..] =
        &files.iter().filter(is_lookalike).map(|own| own.name.as_str()).take(10).collect::<Vec<_>>()[..]
    {
        let message =
            format!("passed over {}: a table's name may be followed only by a shard's number", names.join(", "));
        Notices::of(session.config()).tell("read_omop", &message);
    }
    Ok(Arc::new(ViewTable::new(events::plan(&opened, options.source_codes)?, None)))
}

/// `death.csv`, `DEATH.csv.gz`, `death_part_001.parquet`, or anything in a folder `death`.
pub(super) fn belongs_to(file: &DataFile, table: &str) -> bool {
    let name = file.below.first().map(|name| name.to_lowercase()).unwrap_or_default();
    let endings = [
        "", "part", "csv", "tsv", "txt", "dat", "parquet", "parq", "pq", "snappy", "gz", "gzip", "bz", "xz", "zst",
        "zstd",
    ];
    let separates = |own: char| own.is_ascii_digit() || "._-".contains(own);
    name.strip_prefix(table).is_some_and(|rest| rest.split(separates).all(|word| endings.contains(&word)))
}

/// Empty if the file has its own.
async fn standard_header(table: &Table, file: &DataFile) -> Result<Vec<String>> {
    let Some(width) = csv::width_if_headerless(file).await? else { return Ok(Vec::new()) };
    match table.header(width) {
        Some(names) => Ok(names),
        None => exec_err!("{} has no header, and OMOP has no one order for its {width} columns; add one", file.name),
    }
}

fn declared(part: Part) -> Option<Declared> {
    match part {
        // Some sites use text ids.
        Part::Person | Part::Visit => None,
        Part::Concept | Part::Provenance => Some(Declared::Integer),
        Part::Date | Part::Datetime | Part::EndDate | Part::EndDatetime => Some(Declared::Date),
        Part::Source => Some(Declared::Text),
        Part::Value => Some(Declared::Number),
    }
}
