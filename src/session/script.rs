//! Parses a whole script before any of it runs, with `--set` values in place.

use std::sync::Arc;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use super::diagnosis;
use super::fault::{Fault, Status};
use super::statement::is_blank;
pub use super::statement::{Source, Statement};
use super::variables::{Variables, substitute};

/// Planning recurses over a statement's tree, so its depth is limited. The parser limits nested brackets, but not a
/// chain such as `a + b + …`, which makes as deep a tree.
const MAX_OPERATORS: usize = 2000;
const MAX_JOINS: usize = 100;
const MAX_UNIONS: usize = 1000;

pub struct Script {
    /// The title and the introduction: the first line and the other lines of an opening comment that is not a caption.
    pub heading: Option<(String, String)>,
    pub statements: Vec<Statement>,
}

/// Splits `text` into statements and checks their syntax. `first_line` is the number of its first line in the file or
/// stream that it came from. A fault is returned with the number of its line.
pub fn parse(text: &str, first_line: u64, variables: &Variables) -> Result<Script, (u64, Fault)> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let script_tokens = tokenize(text, first_line, variables)?;
    let source = Arc::new(Source::starting_at_line(text, first_line));
    let mut script = Script { heading: None, statements: Vec::new() };
    for (index, tokens) in script_tokens.split(|token| token.token == Token::SemiColon).enumerate() {
        let is_code = |token: &TokenWithSpan| !is_blank(token);
        let (Some(first), Some(last)) = (tokens.iter().position(is_code), tokens.iter().rposition(is_code)) else {
            continue;
        };
        let start = tokens[first].span.start;
        let mut comments = comment_blocks(&tokens[..first], index > 0);
        let caption = comments.pop_if(|comment| comment.last_line + 1 >= start.line);
        if index == 0
            && let Some(opening) = comments.first()
            && let [title, introduction @ ..] = &opening.lines[..]
        {
            script.heading = Some((title.clone(), introduction.join("\n")));
        }
        let statement = Statement {
            line: start.line,
            caption_start: source.offset(caption.as_ref().map_or(start, |comment| comment.start)),
            caption: caption.map(|comment| comment.lines.join(" ")).unwrap_or_default(),
            start: source.offset(start),
            end: source.offset(tokens[last].span.end),
            source: Arc::clone(&source),
            tokens: tokens.to_vec(),
        };
        check_limits(tokens).map_err(|reason| (statement.line, Status::BadScript.because(reason)))?;
        statement.syntax().map_err(|error| (statement.line, diagnosis::explain_syntax(error, &statement)))?;
        script.statements.push(statement);
    }
    Ok(script)
}

/// Returns the tokens of `text`, with lines numbered from `first_line` and each variable replaced by its value.
fn tokenize(text: &str, first_line: u64, variables: &Variables) -> Result<Vec<TokenWithSpan>, (u64, Fault)> {
    let lines_before = first_line - 1;
    let written = Tokenizer::new(&GenericDialect, text)
        .tokenize_with_location()
        .map_err(|error| (error.location.line + lines_before, Status::BadScript.because(error.message)))?;
    let mut tokens = Vec::<TokenWithSpan>::new();
    for TokenWithSpan { token, mut span } in written {
        span.start.line += lines_before;
        span.end.line += lines_before;
        // Each space is a token, so an unbounded search would take quadratic time over a long run of them.
        let previous = tokens.iter().rev().take(8).find(|token| !is_blank(token)).map(|previous| &previous.token);
        let substituted = substitute(token, previous, variables)
            .map_err(|reason| (span.start.line, Status::BadScript.because(reason)))?;
        tokens.extend(substituted.into_iter().map(|token| TokenWithSpan { token, span }));
    }
    Ok(tokens)
}

/// A run of comments on consecutive lines.
struct CommentBlock {
    start: Location,
    last_line: u64,
    lines: Vec<String>,
}

/// Groups the comments in `blanks`, the tokens before a statement. A comment on the line of the previous statement's
/// semicolon is about that statement, and is left out.
fn comment_blocks(blanks: &[TokenWithSpan], follows_statement: bool) -> Vec<CommentBlock> {
    let mut blocks = Vec::<CommentBlock>::new();
    for TokenWithSpan { token, span } in blanks {
        let Token::Whitespace(Whitespace::SingleLineComment { comment: text, .. } | Whitespace::MultiLineComment(text)) =
            token
        else {
            continue;
        };
        if follows_statement && span.start.line == blanks[0].span.start.line {
            continue;
        }
        let lines = text.trim().lines().map(|line| line.trim().to_owned());
        // A comment that includes its newline ends at the first column of the next line.
        let last_line = span.end.line - u64::from(span.end.column == 1);
        match blocks.last_mut().filter(|block| block.last_line + 1 >= span.start.line) {
            Some(block) => {
                block.lines.extend(lines);
                block.last_line = last_line;
            }
            None => blocks.push(CommentBlock { start: span.start, last_line, lines: lines.collect() }),
        }
    }
    blocks
}

/// Refuses a statement whose tree would be too deep. It counts tokens, since even building that tree is not safe.
fn check_limits(tokens: &[TokenWithSpan]) -> Result<(), String> {
    let mut joins = 0;
    let mut unions = 0;
    // For each level of open brackets, the operators in the current expression and in those that enclose it.
    let mut operators = vec![0];
    for TokenWithSpan { token, .. } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        let level = operators.len() - 1;
        match (token, keyword) {
            (Token::LParen | Token::LBracket, _) => {
                operators[level] += 1;
                operators.push(operators[level]);
            }
            (Token::RParen | Token::RBracket, _) if level > 0 => drop(operators.pop()),
            (Token::Comma, _) | (_, Keyword::SELECT | Keyword::WHEN) => {
                operators[level] = if level > 0 { operators[level - 1] } else { 0 };
            }
            (_, Keyword::JOIN) => joins += 1,
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) => unions += 1,
            (_, Keyword::AND | Keyword::OR | Keyword::IS | Keyword::LIKE | Keyword::AT) => operators[level] += 1,
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Whitespace(_), _) => {}
            _ => operators[level] += 1,
        }
        for (count, limit, description) in [
            (operators[operators.len() - 1], MAX_OPERATORS, "operators in one expression; use IN, or a join"),
            (joins, MAX_JOINS, "joins"),
            (unions, MAX_UNIONS, "unions; use VALUES, or a glob"),
        ] {
            if count > limit {
                return Err(format!("the statement has more than {limit} {description}"));
            }
        }
    }
    Ok(())
}
