//! `--set` values. One replaces one token with one token, so it can never become SQL.

use datafusion::sql::sqlparser::tokenizer::Token;

pub type Variables = [(String, String)];

pub fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

pub fn substitute(token: &mut Token, variables: &Variables) -> Result<(), String> {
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
