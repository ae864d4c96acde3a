//! Chooses which of the files at a path make up a table.

use datafusion::catalog::Session;
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::files::{self, DataFile, Format};
use super::parquet::{self, Layout};
use super::table::SharedTable;
use super::{csv, table_formats};

/// Some of the files at a path, and how to read them.
#[derive(Clone, Debug)]
pub struct Selection {
    pub path: String,
    pub wanted: Wanted,
    pub options: csv::Options,
}

#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    ParquetOrCsv,
    DelimitedText,
    /// The files that are named after one table of an extract. See [`belongs_to`].
    NamedTable(&'static str),
}

impl Selection {
    /// Lists the chosen files, of which there is at least one.
    pub async fn files(&self, session: &dyn Session) -> Result<(Format, Vec<DataFile>)> {
        let mut files = files::list(session, &self.path).await?;
        if let Wanted::NamedTable(table) = self.wanted {
            files.retain(|file| belongs_to(file, table));
        }
        table_formats::refuse(&self.path, &files).await?;
        let known_formats: &[_] = &[Format::Parquet, Format::Csv];
        // A folder of tables often has a licence or notes too, so other names are a last resort.
        let preferences: &[&[_]] = match self.wanted {
            Wanted::ParquetOrCsv => &[known_formats],
            Wanted::DelimitedText => &[&[Format::Csv], &[Format::Unknown]],
            Wanted::NamedTable(_) => &[known_formats, &[Format::Unknown]],
        };
        for formats in preferences {
            if let Some((format, chosen)) = files::of_one_format(&files, formats).await? {
                files::refuse_copies(&chosen)?;
                return Ok((format, chosen));
            }
        }
        match (self.wanted, &self.path) {
            (Wanted::DelimitedText, path) => exec_err!("no CSV file found at '{path}'"),
            (_, path) if files.is_empty() => exec_err!("no Parquet or CSV file found at '{path}'"),
            (_, path) => exec_err!("no Parquet or CSV file found at '{path}'; read_csv takes text under other names"),
        }
    }

    pub async fn table(
        &self,
        session: &dyn Session,
        format: Format,
        files: &[DataFile],
        layout: Layout,
    ) -> Result<SharedTable> {
        match format {
            Format::Parquet => parquet::table(session, files, layout).await,
            Format::Csv | Format::Unknown => csv::table(session, files, &self.options).await,
        }
    }
}

/// Whether a file holds rows of `table`. The table `death` has `death.csv`, `DEATH.csv.gz`, `death_part_001.parquet`,
/// and anything in a folder `death`.
pub fn belongs_to(file: &DataFile, table: &str) -> bool {
    let name = file.relative_path.first().map(|name| name.to_lowercase()).unwrap_or_default();
    let endings = [
        "", "part", "csv", "tsv", "txt", "dat", "parquet", "parq", "pq", "snappy", "gz", "gzip", "bz", "xz", "zst",
        "zstd",
    ];
    let is_separator = |character: char| character.is_ascii_digit() || "._-".contains(character);
    name.strip_prefix(table).is_some_and(|rest| rest.split(is_separator).all(|word| endings.contains(&word)))
}
