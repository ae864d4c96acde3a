//! A first pass over a file, which learns its columns. A session makes it once for each version of the file.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use encoding_rs::UTF_8;

use super::options::Options;
use super::rows::RowReader;
use super::statistics::ColumnStatistics;
use super::totals;
use super::typing::TypeInferrer;
use crate::engine::{Notices, plural};
use crate::sources::files::DataFile;

/// What the first pass has learned. A blank file has no columns.
#[derive(Default)]
pub struct Survey {
    pub names: Vec<String>,
    pub has_header: bool,
    pub columns: Vec<ColumnStatistics>,
    pub has_semicolons: bool,
    /// Whether it has a marker such as NA where that cannot be a value.
    pub marks_missing_values: bool,
}

/// A session's surveys, by the version of the file and the options that it was read with.
#[derive(Default)]
pub struct Surveys(Mutex<HashMap<String, Arc<Survey>>>);

pub async fn of(session: &dyn Session, file: &DataFile, options: &Options) -> Result<Arc<Survey>> {
    let surveys: Arc<Surveys> = session.config().get_extension().unwrap_or_default();
    let known = || surveys.0.lock().unwrap_or_else(PoisonError::into_inner);
    let key = format!("{:?} {options:?}", file.version());
    if let Some(survey) = known().get(&key) {
        return Ok(Arc::clone(survey));
    }
    let name = file.name.clone();
    let bytes = file.bytes().await?;
    let options = options.clone();
    let notices = Notices::of(session.config());
    let task = on_blocking_thread(move || {
        let Some(rows) = RowReader::open(&name, bytes, &options)? else { return Ok(Survey::default()) };
        guesses(&rows, &options).for_each(|guess| notices.tell(&name, &guess));
        let survey = read_all(rows, &options)?;
        let named_columns = survey.names.iter().zip(&survey.columns);
        let kept = named_columns
            .filter(|(name, statistics)| TypeInferrer::new(name, &options).keeps_numbers_as_text(statistics));
        if let kept @ [_, ..] = &kept.map(|(name, _)| name.as_str()).collect::<Vec<_>>()[..] {
            let message = "could be codes, so they are text; cast them, or give read_csv `types`";
            notices.tell(&name, &format!("the numbers in {} {message}", kept.join(", ")));
        }
        Ok(survey)
    });
    let survey = Arc::new(task.await?);
    known().insert(key, Arc::clone(&survey));
    Ok(survey)
}

/// Describes each thing that the reader had to guess, for a notice.
fn guesses(rows: &RowReader, options: &Options) -> impl Iterator<Item = String> {
    let layout = &rows.layout;
    let title = format!("passed over {} above the header", plural(layout.rows_passed_over, "line"));
    let guesses = [
        (layout.rows_passed_over > 0, title),
        (layout.header.is_none() && options.header.is_none(), "found no header".into()),
        (rows.encoding != UTF_8 && options.encoding.is_none(), format!("read as {}", rows.encoding.name())),
    ];
    guesses.into_iter().filter_map(|(made, guess)| made.then_some(guess))
}

fn read_all(mut rows: RowReader, options: &Options) -> Result<Survey> {
    let names = rows.layout.names.clone();
    let has_semicolons = rows.has_semicolons();
    let inferrers: Vec<_> = names.iter().map(|name| TypeInferrer::new(name, options)).collect();
    let mut columns = vec![ColumnStatistics::default(); names.len()];
    let mut total_row_error = None;
    while rows.advance()? {
        let cells = || (0..names.len()).map(|position| rows.cell(position));
        if let Some(label) = totals::label(cells()).filter(|_| !options.keeps_total) {
            total_row_error = Some(rows.fault(&format!(
                "the last row, '{label}', looks like a total of the others, which would double a sum; delete it, or \
                 give read_csv keep_total => true to read it as data"
            )));
        } else if total_row_error.is_some() && cells().skip(1).any(|cell| !cell.is_empty()) {
            // More data follows, and not just a footnote.
            total_row_error = None;
        }
        for (position, (inferrer, statistics)) in inferrers.iter().zip(&mut columns).enumerate() {
            inferrer.observe(statistics, rows.cell(position));
        }
    }
    if let Some(error) = total_row_error {
        return Err(error);
    }
    let marks_missing_values = inferrers
        .iter()
        .zip(&columns)
        .any(|(inferrer, statistics)| statistics.has_markers() && inferrer.markers_are_missing(statistics));
    Ok(Survey { names, has_header: rows.layout.header.is_some(), columns, has_semicolons, marks_missing_values })
}

/// Runs `work`, which reads a file, on a thread that may block.
pub async fn on_blocking_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    SpawnedTask::spawn_blocking(work)
        .join_unwind()
        .await
        .map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}
