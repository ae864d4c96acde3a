//! Puts the value of each `$name` into a script. A value becomes the tokens of a constant, so it cannot inject SQL.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

/// Names with their values. If a name is repeated, the last value counts.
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
    /// The tokens of the constant. A list is written in parentheses after `IN`, and as an array elsewhere.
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

    /// The text that replaces `$name` within a path.
    fn in_path(&self, name: &str) -> Result<&str, String> {
        match self {
            Self::Spelled(value) | Self::Text(value) | Self::Typed(_, value) => Ok(value),
            Self::List(_) | Self::Null => Err(format!("${name} is part of a path, so it cannot be a list or null")),
        }
    }
}

/// Whether `character` can be part of a variable's name.
pub fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Returns the tokens that replace `token`: a variable's value, a path with its variables filled in, or else the token
/// itself. `previous` is the last token before it that is not blank.
pub fn substitute(token: Token, previous: Option<&Token>, variables: &Variables) -> Result<Vec<Token>, String> {
    let value = |name: &str| variables.iter().rev().find(|(variable, _)| variable == name).map(|(_, value)| value);
    Ok(match &token {
        Token::Placeholder(placeholder) if let Some(name) = placeholder.strip_prefix('$') => match value(name) {
            Some(value) => value.tokens(matches!(previous, Some(Token::Word(word)) if word.keyword == Keyword::IN)),
            // `$1` belongs to PREPARE.
            None if name.parse::<u32>().is_ok() => vec![token],
            None => return Err(no_value_message(name)),
        },
        Token::SingleQuotedString(path) if is_path(path) => {
            let mut pieces = path.split('$');
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let name_length = piece.find(|character| !is_name_part(character)).unwrap_or(piece.len());
                let (name, rest) = piece.split_at(name_length);
                match value(name) {
                    Some(value) => filled.extend([value.in_path(name)?, rest]),
                    None if name.starts_with(char::is_alphabetic) => return Err(no_value_message(name)),
                    None => filled.extend(["$", piece]),
                }
            }
            vec![Token::SingleQuotedString(filled)]
        }
        _ => vec![token],
    })
}

fn no_value_message(name: &str) -> String {
    format!("${name} has no value; pass --set {name}=…")
}

/// Guesses whether a string is a path. A slash alone is not enough: prose has spaces, and MEDS codes have double
/// slashes.
fn is_path(text: &str) -> bool {
    [".parquet", ".csv", ".tsv", ".json"].iter().any(|extension| text.contains(extension))
        || text.starts_with("s3://")
        || (text.contains('/') && !text.contains("//") && !text.contains(' '))
}

/// The token for a spelled value. It is a number only if it would be printed back as it was given, so codes such as
/// `042` and `250.00` stay text.
fn literal(value: &str) -> Token {
    let is_integer = value.parse::<i64>().is_ok_and(|number| number.to_string() == value);
    let prints_back = |number: f64| {
        [number.to_string(), format!("{number:?}"), format!("{number:e}")].iter().any(|text| text == value)
    };
    let is_fraction = |number: f64| value.contains(['.', '-']) && prints_back(number);
    match value {
        "true" | "false" => Token::make_keyword(value),
        _ if is_integer || value.parse().is_ok_and(|number: f64| number.is_finite() && is_fraction(number)) => {
            Token::Number(value.to_owned(), false)
        }
        _ => Token::SingleQuotedString(value.to_owned()),
    }
}
