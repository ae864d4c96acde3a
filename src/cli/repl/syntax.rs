//! What the REPL knows about the text that is typed: its tokens, and whether an entry is finished.

use std::ops::Range;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::session::script::Source;

/// The words to highlight and complete. The parser's list has many ordinary words in it, such as `time` and `source`.
pub const KEYWORDS: &str = "ALL ANALYZE AND AS ASC BETWEEN BY CASE CAST COPY CREATE CROSS DATE DESC DESCRIBE DISTINCT DROP \
    ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN FALSE FILTER FROM FULL GROUP HAVING IN INNER INTERVAL IS JOIN LEFT LIKE LIMIT \
    NOT NULL ON OR ORDER OVER PARTITION PARTITIONED QUALIFY REPLACE RIGHT SELECT STORED TABLE THEN TIMESTAMP TO TRUE UNION \
    USING VALUES VIEW WHEN WHERE WITH";

pub struct Tokenized {
    /// Each token with its range of bytes in the text.
    pub tokens: Vec<(Token, Range<usize>)>,
    /// Whether the tokens cover all the text. They do not if a quote or a comment is still open.
    pub is_whole: bool,
}

pub fn tokenize(text: &str) -> Tokenized {
    let source = Source::new(text);
    let mut spanned = Vec::new();
    let is_whole = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut spanned).is_ok();
    let tokens =
        spanned.into_iter().map(|token| (token.token, source.offset(token.span.start)..source.offset(token.span.end)));
    Tokenized { tokens: tokens.collect(), is_whole }
}

/// Whether `text` has only white space and comments.
pub fn is_blank(text: &str) -> bool {
    let Tokenized { tokens, is_whole } = tokenize(text);
    is_whole && tokens.iter().all(|(token, _)| matches!(token, Token::Whitespace(_)))
}

/// Whether `entry` is ready to run, rather than waiting for another line.
pub fn is_complete(entry: &str) -> bool {
    if entry.trim().is_empty() || entry.trim_start().starts_with('.') || is_exit_word(entry) {
        return true;
    }
    let mut tokens = Vec::new();
    match Tokenizer::new(&GenericDialect, entry).tokenize_with_location_into_buf(&mut tokens) {
        Ok(()) => {
            let last = tokens.iter().rfind(|spanned| !matches!(spanned.token, Token::Whitespace(_)));
            last.is_some_and(|spanned| spanned.token == Token::SemiColon)
        }
        // More text can close a quote, but cannot correct any other error.
        Err(error) => !["Unterminated", "EOF"].iter().any(|sign| error.message.contains(sign)),
    }
}

/// Whether `entry` is `exit` or `quit`, which leave other shells.
pub fn is_exit_word(entry: &str) -> bool {
    ["exit", "quit"].iter().any(|word| entry.trim().trim_end_matches(';').eq_ignore_ascii_case(word))
}
