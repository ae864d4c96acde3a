//! Finds the event tables in the folder of an extract, and opens them.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::exec_err;
use datafusion::datasource::ViewTable;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use super::events::{self, OpenTable, Options};
use super::tables::{PARTS, Part, TABLES, Table};
use crate::engine::Notices;
use crate::sources::csv::{self, Declared};
use crate::sources::current::Current;
use crate::sources::files::{self, DataFile, Format};
use crate::sources::selection::{Selection, Wanted, belongs_to};
use crate::sources::table::SharedTable;
use crate::sources::table_formats;

/// A row whose concept is 0 has a null code.
pub async fn open(session: &dyn Session, folder: &str, options: Options) -> Result<SharedTable> {
    let files = files::list(session, folder).await?;
    let mut opened = Vec::<OpenTable>::new();
    for table in
        TABLES.iter().filter(|table| files.iter().any(|file| belongs_to(file, table.name) && file.meta.size > 0))
    {
        // An era table stands in for its detailed table only if that one has no rows.
        if let Some(detailed) = opened.iter().position(|opened| Some(opened.table.name) == table.era_of) {
            if has_rows(session, &opened[detailed].rows).await? {
                continue;
            }
            opened.remove(detailed);
        }
        let rows = open_table(session, folder, table, &options).await?;
        if options.source_codes && table.era_of.is_some() {
            if has_rows(session, &rows).await? {
                return exec_err!("{} has no source codes; use codes => 'concept'", table.name);
            }
            continue;
        }
        opened.push(OpenTable { table, rows });
    }
    let lookalikes: Vec<_> =
        files.iter().filter(|file| is_lookalike(file)).map(|file| file.name.as_str()).take(10).collect();
    let passed_over = (!lookalikes.is_empty()).then(|| {
        let rule = "a table's name must begin that of a file or folder directly in this one, and may be followed only by a shard's number";
        format!("passed over {}: {rule}", lookalikes.join(", "))
    });
    if opened.is_empty() {
        table_formats::refuse(folder, &files).await?;
        let hint = passed_over.map(|message| format!("; {message}")).unwrap_or_default();
        return exec_err!(
            "'{folder}' has no OMOP table of events, such as condition_occurrence.csv or drug_era.parquet{hint}"
        );
    }
    let names: Vec<_> = opened.iter().map(|opened| opened.table.name).collect();
    for message in [format!("found {}", names.join(", "))].into_iter().chain(passed_over) {
        Notices::of(session.config()).tell("read_omop", &message);
    }
    Ok(Arc::new(ViewTable::new(events::plan(&opened, &options)?, None)))
}

async fn open_table(session: &dyn Session, folder: &str, table: &Table, options: &Options) -> Result<SharedTable> {
    let csv_options = csv::Options {
        types: PARTS.iter().filter_map(|&part| Some((table.column(part), declared(part)?))).collect(),
        date_format: options.date_format.clone(),
        ignores_offsets: true,
        ..csv::Options::default()
    };
    let mut selection = Selection { path: folder.into(), wanted: Wanted::NamedTable(table.name), options: csv_options };
    if let (Format::Csv | Format::Unknown, files) = selection.files(session).await? {
        let csv_options = &mut selection.options;
        csv_options.columns = standard_header(table, &files).await?;
        csv_options.header = (!csv_options.columns.is_empty()).then_some(false);
        // With no header, the datetime's place may hold the time of day.
        if csv_options.columns.contains(&table.column(Part::TimeOfDay)) {
            csv_options.types.retain(|(name, _)| *name != table.column(Part::Datetime));
            csv_options.types.push((table.column(Part::Datetime), Declared::DateOrText));
        }
    }
    Current::open(session, selection).await
}

async fn has_rows(session: &dyn Session, table: &SharedTable) -> Result<bool> {
    let mut batches = execute_stream(table.scan(session, Some(&Vec::new()), &[], Some(1)).await?, session.task_ctx())?;
    while let Some(batch) = batches.try_next().await? {
        if batch.num_rows() > 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether a file mentions a table that it is not read as, as `CDM_death.csv` and `export/death.csv` do.
fn is_lookalike(file: &DataFile) -> bool {
    let path = file.relative_path.join("/").to_lowercase().replace("observation_period", "");
    TABLES.iter().any(|table| path.contains(table.name)) && !TABLES.iter().any(|table| belongs_to(file, table.name))
}

/// The standard's column names for files that have no header. This is empty if they have one.
async fn standard_header(table: &Table, files: &[DataFile]) -> Result<Vec<String>> {
    let Some(width) = csv::width_if_headerless(files).await? else { return Ok(Vec::new()) };
    match table.header(width) {
        Some(names) => Ok(names),
        None => {
            exec_err!("{} has no header, and OMOP has no one order for its {width} columns; add one", files[0].name)
        }
    }
}

fn declared(part: Part) -> Option<Declared> {
    match part {
        // Some sites use text ids.
        Part::Person | Part::Visit => None,
        // Some sites put a whole datetime here.
        Part::TimeOfDay => Some(Declared::DateOrText),
        Part::Concept | Part::Provenance | Part::ValueConcept | Part::Unit | Part::Status => Some(Declared::Integer),
        Part::Date | Part::Datetime | Part::EndDate | Part::EndDatetime => Some(Declared::Date),
        Part::Source => Some(Declared::Text),
        Part::Value => Some(Declared::Number),
    }
}
