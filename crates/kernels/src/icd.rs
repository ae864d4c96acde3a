//! Finds the category of an ICD diagnosis code, which is the part before the dot: `E11` for `E11.65`.

/// A revision of the International Classification of Diseases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Nine = 9,
    Ten = 10,
}

/// Returns the category of a code, which may be written with or without its dot. Returns `None` if the text does not
/// have the form of a code in that version.
pub fn category(code: &str, version: Version) -> Option<String> {
    let code = code.trim().to_ascii_uppercase();
    let is_digit = u8::is_ascii_digit;
    let category_length = match (version, code.as_bytes()) {
        (Version::Nine, [b'E', a, b, c, ..]) if [a, b, c].into_iter().all(is_digit) => 4,
        (Version::Nine, [b'V' | b'0'..=b'9', a, b, ..]) if is_digit(a) && is_digit(b) => 3,
        (Version::Ten, [b'A'..=b'Z', a, b, ..]) if is_digit(a) && b.is_ascii_alphanumeric() => 3,
        (Version::Ten, [b'Q', b'A', a, ..]) if is_digit(a) => 3,
        _ => return None,
    };
    let (category, rest) = code.split_at(category_length);
    let detail = rest.strip_prefix('.').unwrap_or(rest);
    let is_valid = match version {
        Version::Nine => detail.len() <= 5 - category_length && detail.bytes().all(|byte| is_digit(&byte)),
        // National editions mark codes with a dagger, a star, a dash or an exclamation mark.
        Version::Ten => {
            let detail = detail.trim_end_matches(['†', '*', '+', '-', '!']);
            detail.len() <= 4 && detail.bytes().all(|byte| byte.is_ascii_alphanumeric())
        }
    };
    is_valid.then(|| category.to_owned())
}
