//! What a reader sees for a code.

use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;

use super::frame::Frame;
use crate::engine::tables;

pub const CODE_COLUMNS: [&str; 4] = ["code", "source", "target", "feature"];

pub struct Labels(HashMap<String, String>);

impl Labels {
    /// For the codes of `results` alone, since a vocabulary can have millions.
    pub async fn read(context: &SessionContext, results: impl Iterator<Item = Frame<'_>>) -> Result<Self> {
        let (mut wanted, mut found) = (HashSet::default(), HashMap::<String, String>::default());
        for frame in results {
            for name in CODE_COLUMNS.iter().filter(|name| frame.has(name)) {
                wanted.extend(frame.texts(name)?);
            }
        }
        for (_, table) in tables(context).await?.into_iter().filter(|_| !wanted.is_empty()) {
            let schema = table.schema();
            let spelled =
                |name: &str| schema.fields().iter().map(|own| own.name()).find(|own| own.eq_ignore_ascii_case(name));
            // Beside a patient's id, a description may be a note on that patient.
            let [Some(code), Some(description), None] = ["code", "description", "patient_id"].map(spelled) else {
                continue;
            };
            let columns = [code, description].map(datafusion::logical_expr::ident);
            let mut batches = context.read_table(table)?.select(columns)?.execute_stream().await?;
            while let Some(batch) = batches.try_next().await? {
                let rows = Frame(&batch).texts("code")?.into_iter().zip(Frame(&batch).texts("description")?);
                for (code, description) in rows.filter(|(code, text)| !text.is_empty() && wanted.contains(code)) {
                    let known = found.entry(code).or_insert_with(|| description.clone());
                    *known = description.min(known.clone());
                }
            }
        }
        Ok(Self(found))
    }

    pub fn description(&self, code: &str) -> Option<&str> {
        self.0.get(code).map(String::as_str)
    }

    /// Its description, if it has one, with the code's last part, which tells two of one description apart.
    pub fn of(&self, code: &str, most: usize) -> String {
        let Some(description) = self.description(code) else { return shortened(code, most) };
        let code = shortened(code.rsplit("//").next().unwrap_or(code), most / 3);
        let room = most - 3 - code.chars().count();
        let mut kept: String = shortened(description, usize::MAX).chars().take(room).collect();
        if description.chars().count() > room {
            kept.pop();
            kept.push('…');
        }
        format!("{kept} ({code})")
    }
}

/// On one line. Long codes tend to differ at their ends, so it is the middle that goes.
pub fn shortened(text: &str, most: usize) -> String {
    let is_unfit = |own: char| own.is_control() || matches!(own, '\u{fffe}' | '\u{ffff}');
    let all: Vec<_> = text.chars().map(|own| if is_unfit(own) { ' ' } else { own }).collect();
    if all.len() <= most {
        return all.into_iter().collect();
    }
    let tail = most / 4;
    all[..most - 1 - tail].iter().chain(&['…']).chain(&all[all.len() - tail..]).collect()
}
