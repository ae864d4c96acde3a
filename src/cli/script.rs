//! Parses a whole script before any of it runs, with `--set` values in place.
//!
//! A value replaces one token with one token, so it can never become SQL.

use phenosql::datafusion::error::DataFusionError;
use phenosql::datafusion::sql::parser::{DFParserBuilder, Statement};
use phenosql::datafusion::sql::sqlparser::dialect::GenericDialect;
use phenosql::datafusion::sql::sqlparser::parser::ParserError;
use phenosql::datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

type Line = u64;
type Variables = [(String, String)];

/// Each statement with its first line, or the line and cause of the first fault.
pub fn parse(text: &str, variables: &Variables) -> Result<Vec<(Line, Statement)>, (Line, String)> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| (error.location.line, error.message))?;
    for own in &mut tokens {
        substitute(&mut own.token, variables).map_err(|error| (own.span.start.line, error))?;
    }
    let mut parser = DFParserBuilder::new(tokens).build().map_err(|error| (1, error.to_string()))?;
    let mut statements = Vec::new();
    loop {
        while parser.parser.consume_token(&Token::SemiColon) {}
        let first = parser.parser.peek_token();
        if first == Token::EOF {
            return Ok(statements);
        }
        let line = first.span.start.line;
        statements.push((line, parser.parse_statement().map_err(|error| (line, syntax_error(&error)))?));
        let next = parser.parser.peek_token();
        if next != Token::SemiColon && next != Token::EOF {
            return Err((next.span.start.line, format!("expected a semicolon, but found {next}")));
        }
    }
}

pub fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn substitute(token: &mut Token, variables: &Variables) -> Result<(), String> {
    let value = |name: &str| variables.iter().rev().find(|(own, _)| own == name).map(|(_, value)| value.as_str());
    match token {
        Token::Placeholder(placeholder) if let Some(name) = placeholder.strip_prefix('$') => match value(name) {
            Some(value) => *token = literal(value),
            // `$1` belongs to PREPARE.
            None if name.parse::<u32>().is_ok() => {}
            None => return Err(unset(name)),
        },
        Token::SingleQuotedString(path) if is_path(path) => {
            let mut pieces = path.split('$');
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let (name, rest) = piece.split_at(piece.find(|own| !is_name_part(own)).unwrap_or(piece.len()));
                match value(name) {
                    Some(value) => filled.extend([value, rest]),
                    None if name.starts_with(char::is_alphabetic) => return Err(unset(name)),
                    None => filled.extend(["$", piece]),
                }
            }
            *path = filled;
        }
        _ => {}
    }
    Ok(())
}

fn unset(name: &str) -> String {
    format!("${name} has no value; pass --set {name}=…")
}

/// Prose has spaces, and MEDS codes have double slashes.
fn is_path(text: &str) -> bool {
    [".parquet", ".csv", ".json"].iter().any(|extension| text.contains(extension))
        || (text.contains('/') && !text.contains("//") && !text.contains(' '))
}

/// A number only if it would be printed back as it was given, so `042` and `250.00` stay text.
fn literal(value: &str) -> Token {
    let is_integer = value.parse::<i64>().is_ok_and(|number| number.to_string() == value);
    let spells = |number: f64| [format!("{number:?}"), format!("{number:e}")].contains(&value.to_owned());
    let is_fraction = |number: f64| value.contains(['.', '-']) && (number.to_string() == value || spells(number));
    match value {
        "true" | "false" => Token::make_keyword(value),
        _ if is_integer || value.parse().is_ok_and(|number: f64| number.is_finite() && is_fraction(number)) => {
            Token::Number(value.to_owned(), false)
        }
        _ => Token::SingleQuotedString(value.to_owned()),
    }
}

fn syntax_error(error: &DataFusionError) -> String {
    match error.find_root() {
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::ParserError(message) | ParserError::TokenizerError(message) => message.clone(),
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".into(),
        },
        other => other.strip_backtrace(),
    }
}
