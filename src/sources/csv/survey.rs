//! A first pass over a file, which learns its columns. A session makes it once for each version of the file.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::catalog::Session;
use datafusion::error::Result;
use encoding_rs::UTF_8;

use super::rows::Rows;
use super::typing::{Lens, Tally};
use super::{Options, totals};
use crate::engine::{Notices, plural};
use crate::sources::blocking;
use crate::sources::files::DataFile;

/// A blank file has no columns.
#[derive(Default)]
pub struct Survey {
    pub names: Vec<String>,
    pub has_header: bool,
    pub tallies: Vec<Tally>,
    pub has_semicolons: bool,
    /// Whether it has a marker such as NA where that cannot be a value.
    pub marks_missing_values: bool,
}

#[derive(Default)]
pub struct Surveys(Mutex<HashMap<String, Arc<Survey>>>);

pub async fn of(session: &dyn Session, file: &DataFile, options: &Options) -> Result<Arc<Survey>> {
    let surveys: Arc<Surveys> = session.config().get_extension().unwrap_or_default();
    let known = || surveys.0.lock().unwrap_or_else(PoisonError::into_inner);
    let key = format!("{:?} {options:?}", file.version());
    if let Some(survey) = known().get(&key) {
        return Ok(Arc::clone(survey));
    }
    let (name, bytes, options) = (file.name.clone(), file.bytes().await?, options.clone());
    let notices = Notices::of(session.config());
    let task = blocking(move || {
        let Some(rows) = Rows::open(&name, bytes, &options)? else { return Ok(Survey::default()) };
        guesses(&rows, &options).for_each(|guess| notices.tell(&name, &guess));
        let survey = tally(rows, &options)?;
        let columns = survey.names.iter().zip(&survey.tallies);
        let kept = columns.filter(|(name, tally)| Lens::new(name, &options).keeps_numbers_as_text(tally));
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

fn guesses(rows: &Rows, options: &Options) -> impl Iterator<Item = String> {
    let layout = &rows.layout;
    let title = format!("passed over {} above the header", plural(layout.rows_passed_over, "line"));
    let guesses = [
        (layout.rows_passed_over > 0, title),
        (layout.header.is_none() && options.header.is_none(), "found no header".into()),
        (rows.encoding != UTF_8 && options.encoding.is_none(), format!("read as {}", rows.encoding.name())),
    ];
    guesses.into_iter().filter_map(|(made, guess)| made.then_some(guess))
}

fn tally(mut rows: Rows, options: &Options) -> Result<Survey> {
    let (names, has_semicolons) = (rows.layout.names.clone(), rows.has_semicolons());
    let lenses: Vec<_> = names.iter().map(|name| Lens::new(name, options)).collect();
    let mut tallies = vec![Tally::default(); names.len()];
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
        for (position, (lens, tally)) in lenses.iter().zip(&mut tallies).enumerate() {
            lens.observe(tally, rows.cell(position));
        }
    }
    if let Some(error) = total_row_error {
        return Err(error);
    }
    let marks_missing_values =
        lenses.iter().zip(&tallies).any(|(lens, tally)| tally.has_markers() && lens.markers_are_missing(tally));
    Ok(Survey { names, has_header: rows.layout.header.is_some(), tallies, has_semicolons, marks_missing_values })
}
