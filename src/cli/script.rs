//! Parses a whole script before any of it runs, with `--set` values in place.

use std::ops::ControlFlow;

use datafusion::common::SchemaError;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{self, DFParserBuilder};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::variables::{Variables, substitute};
use super::{Fault, Status};
use crate::storage::compression_of;

/// The parser bounds brackets, but not a chain such as `a + b + …`, which is as deep a tree.
const MOST_OPERATORS: usize = 2000;
const MOST_JOINS: usize = 100;
const MOST_UNIONS: usize = 1000;

#[derive(Clone)]
pub struct Statement {
    pub line: u64,
    tokens: Vec<TokenWithSpan>,
}

/// A fault gives `origin` and the line.
pub fn parse(origin: &str, text: &str, variables: &Variables) -> Result<Vec<Statement>, Fault> {
    let at = |line: u64, fault: Fault| fault.within(&format!("{origin}:{line}"));
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| at(error.location.line, Status::BadScript.because(error.message)))?;
    for own in &mut tokens {
        substitute(&mut own.token, variables).map_err(|why| at(own.span.start.line, Status::BadScript.because(why)))?;
    }
    let mut statements = Vec::new();
    for tokens in tokens.split(|own| own.token == Token::SemiColon) {
        let Some(first) = tokens.iter().find(|own| !matches!(own.token, Token::Whitespace(_))) else { continue };
        let statement = Statement { line: first.span.start.line, tokens: tokens.to_vec() };
        if let ControlFlow::Break(why) = within_limits(tokens) {
            return Err(at(statement.line, Status::BadScript.because(why)));
        }
        statement.syntax().map_err(|error| at(statement.line, error.into()))?;
        statements.push(statement);
    }
    Ok(statements)
}

fn within_limits(tokens: &[TokenWithSpan]) -> ControlFlow<String> {
    let (mut joins, mut unions, mut chains) = (0, 0, vec![0]);
    for own in tokens {
        let keyword = if let Token::Word(word) = &own.token { word.keyword } else { Keyword::NoKeyword };
        let chain = chains.len() - 1;
        match (&own.token, keyword) {
            (Token::LParen | Token::LBracket, _) => {
                chains[chain] += 1;
                chains.push(chains[chain]);
            }
            (Token::RParen | Token::RBracket, _) if chain > 0 => drop(chains.pop()),
            (Token::Comma, _) | (_, Keyword::SELECT | Keyword::WHEN) => {
                chains[chain] = if chain > 0 { chains[chain - 1] } else { 0 };
            }
            (_, Keyword::JOIN) => joins += 1,
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) => unions += 1,
            (_, Keyword::AND | Keyword::OR | Keyword::IS | Keyword::LIKE | Keyword::AT) => chains[chain] += 1,
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Whitespace(_), _) => {}
            _ => chains[chain] += 1,
        }
        let operators = chains[chains.len() - 1];
        for (count, most, what) in [
            (operators, MOST_OPERATORS, "operators in one expression; use IN, or a join"),
            (joins, MOST_JOINS, "joins"),
            (unions, MOST_UNIONS, "unions; use VALUES, or a glob"),
        ] {
            if count > most {
                return ControlFlow::Break(format!("the statement has more than {most} {what}"));
            }
        }
    }
    ControlFlow::Continue(())
}

impl Statement {
    /// Its first word, such as SELECT or COPY.
    pub fn kind(&self) -> String {
        let word =
            |own: &TokenWithSpan| if let Token::Word(word) = &own.token { Some(word.value.clone()) } else { None };
        self.tokens.iter().find_map(word).unwrap_or_default().to_uppercase()
    }

    /// A column that is not found is looked for in another letter case.
    pub async fn plan(mut self, state: &SessionState) -> Result<LogicalPlan> {
        let mut respelled = Vec::new();
        loop {
            let error = match state.statement_to_plan(self.syntax()?).await {
                Err(error) => error,
                planned => return planned,
            };
            match other_case(&error).filter(|(given, _)| !respelled.contains(given)) {
                Some((given, found)) => {
                    self.respell(&given, &found);
                    respelled.push(given);
                }
                None => return Err(error),
            }
        }
    }

    fn syntax(&self) -> Result<parser::Statement> {
        let mut parser = DFParserBuilder::new(self.tokens.clone()).build()?;
        let mut statement = parser.parse_statement()?;
        parser
            .parser
            .expect_token(&Token::EOF)
            .or_else(|_| parser.parser.expected("a semicolon", parser.parser.peek_token()))?;
        if let parser::Statement::CopyTo(copy) = &mut statement {
            copy.stored_as = copy.stored_as.take().or_else(|| format_for(&copy.target).map(String::from));
        }
        Ok(statement)
    }

    fn respell(&mut self, given: &str, found: &str) {
        let mut words: Vec<_> =
            self.tokens.iter_mut().filter(|own| !matches!(own.token, Token::Whitespace(_))).collect();
        for at in 0..words.len() {
            let next = words.get(at + 1).map(|own| &own.token);
            let is_column = !matches!(next, Some(Token::LParen | Token::RArrow | Token::Period));
            if let Token::Word(word) = &words[at].token
                && is_column
                && given == if word.quote_style.is_some() { word.value.clone() } else { word.value.to_lowercase() }
            {
                words[at].token = Token::make_word(found, Some('"'));
            }
        }
    }
}

/// The name that was given, and the only column that it could mean.
fn other_case(error: &DataFusionError) -> Option<(String, String)> {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return None };
    let SchemaError::FieldNotFound { field, valid_fields } = &**cause else { return None };
    let mut names =
        valid_fields.iter().map(|own| &own.name).filter(|own| own.to_lowercase() == field.name.to_lowercase());
    let found = names.next().filter(|&own| *own != field.name)?;
    names.all(|own| own == found).then(|| (field.name.clone(), found.clone()))
}

/// For the names from which DataFusion cannot tell.
fn format_for(target: &str) -> Option<&'static str> {
    match std::path::Path::new(&compression_of(target).0).extension().and_then(|own| own.to_str()) {
        Some("csv" | "tsv") => Some("CSV"),
        Some("json") => Some("JSON"),
        None => Some("PARQUET"),
        Some(_) => target.ends_with('/').then_some("PARQUET"),
    }
}
