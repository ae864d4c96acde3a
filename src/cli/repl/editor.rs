//! What the line editor needs to know of SQL.

use std::borrow::Cow;
use std::ops::Range;

use console::Style;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::completion::Names;
use crate::session::script::Source;

/// The parser's own list has most ordinary words in it, such as `time` and `source`.
pub const KEYWORDS: &str = "ALL ANALYZE AND AS ASC BETWEEN BY CASE CAST COPY CREATE CROSS DATE DESC DESCRIBE DISTINCT DROP \
    ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN FALSE FILTER FROM FULL GROUP HAVING IN INNER INTERVAL IS JOIN LEFT LIKE LIMIT \
    NOT NULL ON OR ORDER OVER PARTITION PARTITIONED QUALIFY REPLACE RIGHT SELECT STORED TABLE THEN TIMESTAMP TO TRUE UNION \
    USING VALUES VIEW WHEN WHERE WITH";

pub struct Assistant {
    names: Names,
    paths: FilenameCompleter,
}

impl Assistant {
    pub fn new(names: Names) -> Self {
        Self { names, paths: FilenameCompleter::new() }
    }
}

/// With their places, and whether they are all of the text. They are not if a quote or a comment is still open.
pub fn tokens(text: &str) -> (Vec<(Token, Range<usize>)>, bool) {
    let (mut found, source) = (Vec::new(), Source::new(text));
    let is_whole = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut found).is_ok();
    (
        found.into_iter().map(|own| (own.token, source.offset(own.span.start)..source.offset(own.span.end))).collect(),
        is_whole,
    )
}

pub fn is_blank(text: &str) -> bool {
    let (found, is_whole) = tokens(text);
    is_whole && found.iter().all(|(token, _)| matches!(token, Token::Whitespace(_)))
}

pub fn is_complete(entry: &str) -> bool {
    let mut found = Vec::new();
    let outcome = Tokenizer::new(&GenericDialect, entry).tokenize_with_location_into_buf(&mut found);
    let last = found.iter().rfind(|own| !matches!(own.token, Token::Whitespace(_)));
    match outcome {
        _ if entry.trim().is_empty() || entry.trim_start().starts_with('.') || is_farewell(entry) => true,
        Ok(()) => last.is_some_and(|own| own.token == Token::SemiColon),
        // More text can close a quote, but cannot mend anything else.
        Err(error) => !["Unterminated", "EOF"].iter().any(|sign| error.message.contains(sign)),
    }
}

/// How other shells are left.
pub fn is_farewell(entry: &str) -> bool {
    ["exit", "quit"].iter().any(|word| entry.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_complete(context.input()) { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let pair = |name: String| Pair { display: name.clone(), replacement: name };
        match self.names.complete(&line[..cursor]) {
            Some((start, names)) => Ok((start, names.into_iter().map(pair).collect())),
            None => self.paths.complete_path(line, cursor),
        }
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut shown, mut end) = (String::new(), 0);
        for (token, place) in tokens(line).0 {
            let style = match token {
                Token::Word(word) if word.quote_style.is_none() => match word.value {
                    name if KEYWORDS.split(' ').any(|own| own.eq_ignore_ascii_case(&name)) => Style::new().green(),
                    name if line[place.end..].starts_with('(')
                        && self.names.functions.contains(&name.to_lowercase()) =>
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
            shown += &style.apply_to(&line[end..place.end.max(end)]).to_string();
            end = place.end.max(end);
        }
        Cow::Owned(shown + &line[end..])
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

impl Hinter for Assistant {
    type Hint = String;
}

impl Helper for Assistant {}
