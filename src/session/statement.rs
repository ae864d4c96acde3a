//! One statement of a script, and the means to find its words in the script's text.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::sql::parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use crate::dialect;
use crate::storage::compression_of;

#[derive(Clone)]
pub struct Statement {
    pub line: u64,
    /// The comment just above the statement.
    pub caption: String,
    pub(super) source: Arc<Source>,
    /// The byte offset in the source of the caption, or of the statement if it has none.
    pub(super) caption_start: usize,
    pub(super) start: usize,
    pub(super) end: usize,
    /// The tokens, with the values of variables in place.
    pub(super) tokens: Vec<TokenWithSpan>,
}

/// A script's text, indexed so that the tokenizer's lines and columns can be turned into byte offsets.
pub struct Source {
    text: String,
    first_line: u64,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn new(text: &str) -> Self {
        Self::starting_at_line(text, 1)
    }

    pub(super) fn starting_at_line(text: &str, first_line: u64) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(newline, _)| newline + 1)).collect();
        Self { text: text.to_owned(), first_line, line_starts }
    }

    /// The byte offset of a location, or the text's length if the location is outside it.
    pub fn offset(&self, Location { line, column }: Location) -> usize {
        let Some(&line_start) = self.line_starts.get(line.wrapping_sub(self.first_line) as usize) else {
            return self.text.len();
        };
        let character = self.text[line_start..].char_indices().nth(column as usize - 1);
        character.map_or(self.text.len(), |(offset, _)| line_start + offset)
    }
}

/// Whether a token is white space or a comment.
pub(super) fn is_blank(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

impl Statement {
    /// The statement as it was written, without the values of its variables.
    pub fn text(&self) -> &str {
        &self.source.text[self.start..self.end]
    }

    pub fn text_with_comments(&self) -> &str {
        &self.source.text[self.caption_start..self.end]
    }

    pub fn source_line(&self, line: u64) -> Option<&str> {
        self.source.text[self.source.offset(Location::new(line, 1))..].lines().next()
    }

    /// Finds the first use of a name. A `name` such as `k =>` matches only the name of an argument.
    pub fn find(&self, name: &str) -> Option<Span> {
        let (name, is_argument) = name.strip_suffix(" =>").map_or((name, false), |name| (name, true));
        let mut tokens = self.tokens.iter().filter(|token| !is_blank(token)).peekable();
        while let Some(TokenWithSpan { token, span }) = tokens.next() {
            let is_in_position = !is_argument || tokens.peek().is_some_and(|next| next.token == Token::RArrow);
            if is_in_position && matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(name)) {
                return Some(*span);
            }
        }
        None
    }

    pub fn token_at(&self, start: Location) -> Option<Span> {
        self.tokens.iter().map(|token| token.span).find(|span| span.start == start)
    }

    /// The statement's first word in upper case, such as SELECT or COPY.
    pub fn kind(&self) -> String {
        let first_word = self.tokens.iter().find_map(|token| match &token.token {
            Token::Word(word) => Some(word.value.to_uppercase()),
            _ => None,
        });
        first_word.unwrap_or_default()
    }

    /// Parses the statement, and chooses the format of a `COPY` that does not give one.
    pub fn syntax(&self) -> Result<parser::Statement> {
        let mut statement = dialect::parse(&self.tokens)?;
        if let parser::Statement::CopyTo(copy) = &mut statement {
            copy.stored_as = copy.stored_as.take().or_else(|| format_for(&copy.target).map(String::from));
        }
        Ok(statement)
    }
}

/// The format that a `COPY` target's name implies. DataFusion cannot tell it for a folder, a `.tsv` or a compressed
/// file.
fn format_for(target: &str) -> Option<&'static str> {
    match std::path::Path::new(&compression_of(target).0).extension().and_then(|extension| extension.to_str()) {
        Some("csv" | "tsv") => Some("CSV"),
        Some("json") => Some("JSON"),
        None => Some("PARQUET"),
        Some(_) => target.ends_with('/').then_some("PARQUET"),
    }
}
