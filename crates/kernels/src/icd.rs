//! Categories of ICD diagnosis codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Nine = 9,
    Ten = 10,
}

/// The category of a code, dotted or not, or `None` if it has not the shape of one in that version.
pub fn category(code: &str, version: Version) -> Option<String> {
    let code = code.trim().to_ascii_uppercase();
    let digit = u8::is_ascii_digit;
    let length = match (version, code.as_bytes()) {
        (Version::Nine, [b'E', a, b, c, ..]) if [a, b, c].into_iter().all(digit) => 4,
        (Version::Nine, [b'V' | b'0'..=b'9', a, b, ..]) if digit(a) && digit(b) => 3,
        (Version::Ten, [b'A'..=b'Z', a, b, ..]) if digit(a) && b.is_ascii_alphanumeric() => 3,
        (Version::Ten, [b'Q', b'A', a, ..]) if digit(a) => 3,
        _ => return None,
    };
    let (category, rest) = code.split_at(length);
    let detail = rest.strip_prefix('.').unwrap_or(rest);
    let valid = match version {
        Version::Nine => detail.len() <= 5 - length && detail.bytes().all(|byte| digit(&byte)),
        // National editions mark codes with a dagger, a star, a dash or an exclamation mark.
        Version::Ten => {
            let detail = detail.trim_end_matches(['†', '*', '+', '-', '!']);
            detail.len() <= 4 && detail.bytes().all(|byte| byte.is_ascii_alphanumeric())
        }
    };
    valid.then(|| category.to_owned())
}
