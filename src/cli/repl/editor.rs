//! Connects SQL to the `rustyline` line editor: when an entry ends, how it is completed, and how it is coloured.

use std::borrow::Cow;

use console::Style;
use datafusion::sql::sqlparser::tokenizer::{Token, Whitespace};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::completion::Completions;
use super::syntax::{KEYWORDS, is_complete, tokenize};

pub struct SqlHelper {
    completions: Completions,
    paths: FilenameCompleter,
}

impl SqlHelper {
    pub fn new(completions: Completions) -> Self {
        Self { completions, paths: FilenameCompleter::new() }
    }
}

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_complete(context.input()) { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let pair = |name: String| Pair { display: name.clone(), replacement: name };
        match self.completions.complete(&line[..cursor]) {
            Some((start, names)) => Ok((start, names.into_iter().map(pair).collect())),
            None => self.paths.complete_path(line, cursor),
        }
    }
}

impl Highlighter for SqlHelper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let mut styled = String::new();
        let mut end = 0;
        for (token, range) in tokenize(line).tokens {
            let style = match token {
                Token::Word(word) if word.quote_style.is_none() => match word.value {
                    name if KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(&name)) => {
                        Style::new().green()
                    }
                    name if line[range.end..].starts_with('(')
                        && self.completions.functions.contains(&name.to_lowercase()) =>
                    {
                        Style::new().cyan()
                    }
                    _ => Style::new(),
                },
                Token::SingleQuotedString(_) | Token::Number(..) => Style::new().yellow(),
                Token::Whitespace(Whitespace::SingleLineComment { .. } | Whitespace::MultiLineComment(_)) => {
                    Style::new().dim()
                }
                _ => Style::new(),
            };
            styled += &style.apply_to(&line[end..range.end.max(end)]).to_string();
            end = range.end.max(end);
        }
        Cow::Owned(styled + &line[end..])
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Helper for SqlHelper {}
