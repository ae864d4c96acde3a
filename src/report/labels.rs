//! Labels for codes, which use the descriptions in the session's tables where there are any.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::frame::Frame;
use crate::engine::tables;

/// The columns of a result that hold codes.
pub const CODE_COLUMNS: [&str; 4] = ["code", "source", "target", "feature"];

/// The description of each code.
pub struct Labels(HashMap<String, String>);

impl Labels {
    /// Reads the descriptions of only the codes in `results`, since a vocabulary can have millions.
    pub async fn read(context: &SessionContext, results: impl Iterator<Item = Frame<'_>>) -> Result<Self> {
        let mut wanted = HashSet::default();
        let mut descriptions = HashMap::<String, String>::default();
        for frame in results {
            for name in CODE_COLUMNS.iter().filter(|name| frame.has(name)) {
                wanted.extend(frame.texts(name)?);
            }
        }
        for (_, table) in tables(context).await?.into_iter().filter(|_| !wanted.is_empty()) {
            let schema = table.schema();
            let find_column = |name: &str| {
                schema.fields().iter().map(|field| field.name()).find(|column| column.eq_ignore_ascii_case(name))
            };
            // Beside a patient's id, a description may be a note on that patient.
            let [Some(code), Some(description), None] = ["code", "description", "patient_id"].map(find_column) else {
                continue;
            };
            let columns = [code, description].map(datafusion::logical_expr::ident);
            let mut batches = context.read_table(table)?.select(columns)?.execute_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                let rows = Frame(&batch).texts("code")?.into_iter().zip(Frame(&batch).texts("description")?);
                for (code, description) in rows.filter(|(code, text)| !text.is_empty() && wanted.contains(code)) {
                    // Of several descriptions the alphabetically first is kept, so that the order of rows does not matter.
                    let known = descriptions.entry(code).or_insert_with(|| description.clone());
                    *known = description.min(known.clone());
                }
            }
        }
        Ok(Self(descriptions))
    }

    pub fn description(&self, code: &str) -> Option<&str> {
        self.0.get(code).map(String::as_str)
    }

    /// Returns a label of at most `max_chars` for `code`. A description is followed by the last part of the code, which
    /// tells apart two codes with the same description.
    pub fn of(&self, code: &str, max_chars: usize) -> String {
        let Some(description) = self.description(code) else { return shorten(code, max_chars) };
        let code = shorten(code.rsplit("//").next().unwrap_or(code), max_chars / 3);
        let room = max_chars - 3 - code.chars().count();
        let mut kept: String = shorten(description, usize::MAX).chars().take(room).collect();
        if description.chars().count() > room {
            kept.pop();
            kept.push('…');
        }
        format!("{kept} ({code})")
    }
}

/// Puts `text` on one line of at most `max_chars`. Long codes tend to differ at their ends, so the middle is cut.
pub fn shorten(text: &str, max_chars: usize) -> String {
    let is_unprintable = |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}');
    let characters: Vec<_> =
        text.chars().map(|character| if is_unprintable(character) { ' ' } else { character }).collect();
    if characters.len() <= max_chars {
        return characters.into_iter().collect();
    }
    let tail_length = max_chars / 4;
    let head = &characters[..max_chars - 1 - tail_length];
    let tail = &characters[characters.len() - tail_length..];
    head.iter().chain(&['…']).chain(tail).collect()
}
