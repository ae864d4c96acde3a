//! Parses a whole script before any of it runs, with `--set` values in place.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer, Whitespace};

use super::variables::{Variables, substitute};
use super::{Fault, Status, diagnosis};
use crate::dialect;
use crate::storage::compression_of;

/// The parser bounds brackets, but not a chain such as `a + b + …`, which is as deep a tree.
const MOST_OPERATORS: usize = 2000;
const MOST_JOINS: usize = 100;
const MOST_UNIONS: usize = 1000;

pub struct Script {
    /// The first line of a comment that opens it and stands apart, and that comment's other lines.
    pub heading: Option<(String, String)>,
    pub statements: Vec<Statement>,
}

#[derive(Clone)]
pub struct Statement {
    pub line: u64,
    /// The comment just above it.
    pub caption: String,
    source: Arc<Source>,
    /// Where its caption, its text and its end are in the source.
    offsets: [usize; 3],
    tokens: Vec<TokenWithSpan>,
}

/// A text, in which the tokenizer's places can be found.
pub struct Source {
    text: String,
    first_line: u64,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(text: &str) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { text: text.to_owned(), first_line: 1, line_starts }
    }

    pub fn offset(&self, Location { line, column }: Location) -> usize {
        let Some(&start) = self.line_starts.get(line.wrapping_sub(self.first_line) as usize) else {
            return self.text.len();
        };
        self.text[start..].char_indices().nth(column as usize - 1).map_or(self.text.len(), |(at, _)| start + at)
    }
}

/// `text` begins at `first_line` of its input. A fault comes with its line.
pub fn parse(text: &str, first_line: u64, variables: &Variables) -> Result<Script, (u64, Fault)> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let skipped = first_line - 1;
    let given = tokens.map_err(|error| (error.location.line + skipped, Status::BadScript.because(error.message)))?;
    let mut tokens = Vec::<TokenWithSpan>::new();
    for TokenWithSpan { token, mut span } in given {
        (span.start.line, span.end.line) = (span.start.line + skipped, span.end.line + skipped);
        let previous =
            tokens.iter().map(|own| &own.token).rev().take(8).find(|own| !matches!(own, Token::Whitespace(_)));
        let filled =
            substitute(token, previous, variables).map_err(|why| (span.start.line, Status::BadScript.because(why)))?;
        tokens.extend(filled.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    let (source, mut script) =
        (Arc::new(Source { first_line, ..Source::new(text) }), Script { heading: None, statements: Vec::new() });
    for (number, tokens) in tokens.split(|own| own.token == Token::SemiColon).enumerate() {
        let is_text = |own: &TokenWithSpan| !matches!(own.token, Token::Whitespace(_));
        let (Some(first), Some(last)) = (tokens.iter().position(is_text), tokens.iter().rposition(is_text)) else {
            continue;
        };
        let (start, mut comments) = (tokens[first].span.start, comments(&tokens[..first], number > 0));
        let caption = comments.pop_if(|own| own.last_line + 1 >= start.line);
        if let Some([title, rest @ ..]) = comments.first().filter(|_| number == 0).map(|own| &own.lines[..]) {
            script.heading = Some((title.clone(), rest.join("\n")));
        }
        let places = [caption.as_ref().map_or(start, |own| own.start), start, tokens[last].span.end];
        let statement = Statement {
            line: start.line,
            caption: caption.map(|own| own.lines.join(" ")).unwrap_or_default(),
            offsets: places.map(|place| source.offset(place)),
            source: Arc::clone(&source),
            tokens: tokens.to_vec(),
        };
        if let ControlFlow::Break(why) = within_limits(tokens) {
            return Err((statement.line, Status::BadScript.because(why)));
        }
        statement.syntax().map_err(|error| (statement.line, diagnosis::of_syntax(error, &statement)))?;
        script.statements.push(statement);
    }
    Ok(script)
}

/// Comments on lines that follow each other.
struct Comment {
    start: Location,
    last_line: u64,
    lines: Vec<String>,
}

/// One on the line of the previous statement's semicolon is about that statement.
fn comments(blanks: &[TokenWithSpan], follows_statement: bool) -> Vec<Comment> {
    let mut found = Vec::<Comment>::new();
    for TokenWithSpan { token, span } in blanks {
        let (
            Token::Whitespace(Whitespace::SingleLineComment { comment: text, .. } | Whitespace::MultiLineComment(text)),
            false,
        ) = (token, follows_statement && span.start.line == blanks[0].span.start.line)
        else {
            continue;
        };
        let (lines, last_line) =
            (text.trim().lines().map(|own| own.trim().to_owned()), span.end.line - u64::from(span.end.column == 1));
        match found.last_mut().filter(|own| own.last_line + 1 >= span.start.line) {
            Some(open) => {
                open.lines.extend(lines);
                open.last_line = last_line;
            }
            None => found.push(Comment { start: span.start, last_line, lines: lines.collect() }),
        }
    }
    found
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
    /// As it was written, without the values of its variables.
    pub fn text(&self) -> &str {
        &self.source.text[self.offsets[1]..self.offsets[2]]
    }

    pub fn text_with_comments(&self) -> &str {
        &self.source.text[self.offsets[0]..self.offsets[2]]
    }

    pub fn source_line(&self, line: u64) -> Option<&str> {
        self.source.text[self.source.offset(Location::new(line, 1))..].lines().next()
    }

    /// The first use of a name, or of an argument as in `k =>`.
    pub fn find(&self, name: &str) -> Option<Span> {
        let (name, is_argument) = name.strip_suffix(" =>").map_or((name, false), |name| (name, true));
        let mut words = self.tokens.iter().filter(|own| !matches!(own.token, Token::Whitespace(_))).peekable();
        while let Some(own) = words.next() {
            let fits = !is_argument || words.peek().is_some_and(|next| next.token == Token::RArrow);
            if fits && matches!(&own.token, Token::Word(word) if word.value.eq_ignore_ascii_case(name)) {
                return Some(own.span);
            }
        }
        None
    }

    pub fn token_at(&self, start: Location) -> Option<Span> {
        self.tokens.iter().map(|own| own.span).find(|own| own.start == start)
    }

    /// Its first word, such as SELECT or COPY.
    pub fn kind(&self) -> String {
        let word =
            |own: &TokenWithSpan| if let Token::Word(word) = &own.token { Some(word.value.clone()) } else { None };
        self.tokens.iter().find_map(word).unwrap_or_default().to_uppercase()
    }

    pub fn syntax(&self) -> Result<parser::Statement> {
        let mut statement = dialect::parse(&self.tokens)?;
        if let parser::Statement::CopyTo(copy) = &mut statement {
            copy.stored_as = copy.stored_as.take().or_else(|| format_for(&copy.target).map(String::from));
        }
        Ok(statement)
    }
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
