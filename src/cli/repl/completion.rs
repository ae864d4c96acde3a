//! Tab completion of commands, tables, columns, functions and named arguments.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::commands::COMMANDS;
use super::syntax::{KEYWORDS, Tokenized, tokenize};
use crate::cli::runner::Runner;
use crate::engine::tables;
use crate::functions::manual;
use crate::session::diagnosis::function_names;
use crate::session::variables::is_name_part;

/// The names in the session that a word can be completed to.
#[derive(Default)]
pub struct Completions {
    pub functions: Vec<String>,
    tables: Vec<String>,
    /// The columns of every table, and of the last result.
    columns: Vec<String>,
}

impl Completions {
    pub fn of(runner: &mut Runner) -> Self {
        let tables = runner.supervisor.wait(async |session| Ok(tables(session.context()).await?)).unwrap_or_default();
        let last_result = runner.last_section().map(|section| section.rows.kept.schema());
        let schemas: Vec<_> = tables.iter().map(|(_, table)| table.schema()).chain(last_result).collect();
        let columns = schemas.iter().flat_map(|schema| schema.fields()).map(|field| field.name().clone());
        Self {
            functions: function_names(runner.supervisor.session.context()),
            columns: columns.filter(|name| name.chars().all(is_name_part)).collect(),
            tables: tables.into_iter().map(|(name, _)| name).collect(),
        }
    }

    /// Returns where the word at the cursor begins, and its completions. Returns `None` where a path is expected.
    pub fn complete(&self, before_cursor: &str) -> Option<(usize, Vec<String>)> {
        let start = before_cursor.trim_end_matches(is_name_part).len();
        let prefix = before_cursor[start..].to_lowercase();
        for mut names in self.candidates(&before_cursor[..start])? {
            names.retain(|name| name.to_lowercase().starts_with(&prefix));
            if !names.is_empty() {
                names.sort();
                names.dedup();
                return Some((start, names));
            }
        }
        Some((start, Vec::new()))
    }

    /// Returns the names that may follow `context`, in tiers. Only the first tier that has a match is offered.
    fn candidates(&self, context: &str) -> Option<Vec<Vec<String>>> {
        Some(match context.trim() {
            "." => vec![COMMANDS.iter().map(|(name, ..)| name[1..].to_owned()).collect()],
            ".help" => vec![manual::names().map(String::from).collect()],
            ".schema" => vec![self.tables.clone()],
            ".format" => vec![["table", "csv", "json"].map(String::from).into()],
            command if command.starts_with('.') => return None,
            _ => self.sql_candidates(context)?,
        })
    }

    fn sql_candidates(&self, context: &str) -> Option<Vec<Vec<String>>> {
        let Tokenized { tokens, is_whole } = tokenize(context);
        if !is_whole {
            return None;
        }
        let tokens: Vec<_> =
            tokens.into_iter().map(|(token, _)| token).filter(|token| !matches!(token, Token::Whitespace(_))).collect();
        let relations = self.tables.iter().cloned().chain(manual::names().map(|name| format!("{name}("))).collect();
        if tokens.last().is_some_and(|token| ["FROM", "JOIN"].contains(&&*token.to_string().to_uppercase())) {
            return Some(vec![relations]);
        }
        if let Some(arguments) = named_arguments(&tokens) {
            return Some(vec![[arguments, relations].concat(), self.columns.clone()]);
        }
        // The user's names come before DataFusion's hundreds of functions.
        let keywords = KEYWORDS.split(' ').map(String::from).collect();
        let calls = self.functions.iter().map(|name| format!("{name}(")).collect();
        Some(vec![[self.columns.clone(), relations, keywords].concat(), calls])
    }
}

/// Returns `name => ` for each argument of the innermost open call, if it is of one of phenosql's functions and an
/// argument may begin after `tokens`.
fn named_arguments(tokens: &[Token]) -> Option<Vec<String>> {
    tokens.last().filter(|token| matches!(token, Token::Comma | Token::LParen))?;
    let mut depth = 0;
    let open_bracket = tokens.iter().rposition(|token| {
        depth += i32::from(matches!(token, Token::RParen | Token::RBracket))
            - i32::from(matches!(token, Token::LParen | Token::LBracket));
        depth < 0
    })?;
    let function = tokens.get(open_bracket.checked_sub(1)?)?.to_string().to_lowercase();
    let entry = manual::find(&function)?;
    Some(entry.arguments.iter().map(|argument| format!("{} => ", argument.name)).collect())
}
