//! What may come next where the cursor is.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::commands::COMMANDS;
use super::editor::{KEYWORDS, tokens};
use crate::cli::job::Runner;
use crate::engine::tables;
use crate::functions::manual;
use crate::session::diagnosis::function_names;
use crate::session::variables::is_name_part;

#[derive(Default)]
pub struct Names {
    pub functions: Vec<String>,
    tables: Vec<String>,
    /// Of the tables, and of the last result.
    columns: Vec<String>,
}

impl Names {
    pub fn of(runner: &mut Runner) -> Self {
        let tables = runner.shell.wait(async |session| Ok(tables(session.context()).await?)).unwrap_or_default();
        let last = runner.report.iter().flat_map(|own| own.sections.last()).map(|own| own.rows.kept.schema());
        let schemas: Vec<_> = tables.iter().map(|(_, table)| table.schema()).chain(last).collect();
        let columns = schemas.iter().flat_map(|own| own.fields()).map(|own| own.name().clone());
        Self {
            functions: function_names(runner.shell.session.context()),
            columns: columns.filter(|name| name.chars().all(is_name_part)).collect(),
            tables: tables.into_iter().map(|(name, _)| name).collect(),
        }
    }

    /// Where the word before the cursor begins, and its completions. `None` where a path is due.
    pub fn complete(&self, before: &str) -> Option<(usize, Vec<String>)> {
        let start = before.trim_end_matches(is_name_part).len();
        let (context, word) = (&before[..start], before[start..].to_lowercase());
        let ours = || manual::names().map(String::from);
        let groups: Vec<Vec<String>> = match context.trim() {
            "." => vec![COMMANDS.iter().map(|own| own.0[1..].to_owned()).collect()],
            ".help" => vec![ours().collect()],
            ".schema" => vec![self.tables.clone()],
            ".format" => vec![["table", "csv", "json"].map(String::from).into()],
            command if command.starts_with('.') => return None,
            _ => {
                let (earlier, is_whole) = tokens(context);
                let earlier: Vec<_> =
                    earlier.into_iter().map(|own| own.0).filter(|own| !matches!(own, Token::Whitespace(_))).collect();
                let calls = |names: &mut dyn Iterator<Item = String>| names.map(|name| name + "(").collect::<Vec<_>>();
                let is_relation =
                    earlier.last().is_some_and(|own| ["FROM", "JOIN"].contains(&&*own.to_string().to_uppercase()));
                let keywords = KEYWORDS.split(' ').map(String::from).collect();
                let relations = [self.tables.clone(), calls(&mut ours())].concat();
                match arguments_here(&earlier) {
                    _ if !is_whole => return None,
                    _ if is_relation => vec![relations],
                    Some(arguments) => vec![[arguments, relations].concat(), self.columns.clone()],
                    // The user's own names come before DataFusion's hundreds of functions.
                    None => vec![
                        [self.columns.clone(), relations, keywords].concat(),
                        calls(&mut self.functions.iter().cloned()),
                    ],
                }
            }
        };
        let matching =
            |names: Vec<String>| names.into_iter().filter(|own| own.to_lowercase().starts_with(&word)).collect();
        let mut found: Vec<_> =
            groups.into_iter().map(matching).find(|own: &Vec<_>| !own.is_empty()).unwrap_or_default();
        found.sort();
        found.dedup();
        Some((start, found))
    }
}

/// The arguments of the call of ours that is open, if one may begin here.
fn arguments_here(earlier: &[Token]) -> Option<Vec<String>> {
    earlier.last().filter(|own| matches!(own, Token::Comma | Token::LParen))?;
    let mut depth = 0;
    let open = earlier.iter().rposition(|own| {
        depth += i32::from(matches!(own, Token::RParen | Token::RBracket))
            - i32::from(matches!(own, Token::LParen | Token::LBracket));
        depth < 0
    })?;
    let entry = manual::find(&earlier.get(open.checked_sub(1)?)?.to_string().to_lowercase())?;
    Some(entry.arguments.iter().map(|own| format!("{} => ", own.name)).collect())
}
