//! The values of `$name`. One becomes a constant's tokens, so it can never become SQL.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

pub type Variables = [(String, Variable)];

/// The value of a `$name`.
#[derive(Clone)]
pub enum Variable {
    /// A number or a boolean if it is spelled as one, and otherwise text.
    Spelled(String),
    Text(String),
    /// An Arrow type's name, and text to be cast to it.
    Typed(String, String),
    List(Vec<Self>),
    Null,
}

impl Variable {
    fn tokens(&self, follows_in: bool) -> Vec<Token> {
        let text = |text: &str| Token::SingleQuotedString(text.to_owned());
        match self {
            Self::Spelled(value) => vec![literal(value)],
            Self::Text(value) => vec![text(value)],
            Self::Typed(name, value) => vec![
                Token::make_word("arrow_cast", None),
                Token::LParen,
                text(value),
                Token::Comma,
                text(name),
                Token::RParen,
            ],
            Self::List(items) if items.is_empty() && follows_in => {
                let nothing = ["SELECT", "NULL", "WHERE", "false"].map(Token::make_keyword);
                [&[Token::LParen], &nothing[..], &[Token::RParen]].concat()
            }
            Self::List(items) => {
                let items = items.iter().map(|item| item.tokens(false)).collect::<Vec<_>>().join(&Token::Comma);
                let (open, close) =
                    if follows_in { (Token::LParen, Token::RParen) } else { (Token::LBracket, Token::RBracket) };
                [vec![open], items, vec![close]].concat()
            }
            Self::Null => vec![Token::make_keyword("NULL")],
        }
    }

    fn in_path(&self, name: &str) -> Result<&str, String> {
        match self {
            Self::Spelled(value) | Self::Text(value) | Self::Typed(_, value) => Ok(value),
            Self::List(_) | Self::Null => Err(format!("${name} is part of a path, so it cannot be a list or null")),
        }
    }
}

pub fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What stands for `token`, which comes after `previous`.
pub fn substitute(token: Token, previous: Option<&Token>, variables: &Variables) -> Result<Vec<Token>, String> {
    let value = |name: &str| variables.iter().rev().find(|(own, _)| own == name).map(|(_, value)| value);
    Ok(match &token {
        Token::Placeholder(placeholder) if let Some(name) = placeholder.strip_prefix('$') => match value(name) {
            Some(value) => value.tokens(matches!(previous, Some(Token::Word(word)) if word.keyword == Keyword::IN)),
            // `$1` belongs to PREPARE.
            None if name.parse::<u32>().is_ok() => vec![token],
            None => return Err(unset(name)),
        },
        Token::SingleQuotedString(path) if is_path(path) => {
            let mut pieces = path.split('$');
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let (name, rest) = piece.split_at(piece.find(|own| !is_name_part(own)).unwrap_or(piece.len()));
                match value(name) {
                    Some(value) => filled.extend([value.in_path(name)?, rest]),
                    None if name.starts_with(char::is_alphabetic) => return Err(unset(name)),
                    None => filled.extend(["$", piece]),
                }
            }
            vec![Token::SingleQuotedString(filled)]
        }
        _ => vec![token],
    })
}

fn unset(name: &str) -> String {
    format!("${name} has no value; pass --set {name}=…")
}

/// Prose has spaces, and MEDS codes have double slashes.
fn is_path(text: &str) -> bool {
    [".parquet", ".csv", ".tsv", ".json"].iter().any(|extension| text.contains(extension))
        || text.starts_with("s3://")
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
