//! What a column's name says about its values.

/// Whether a name such as `icd_code` or `ICD9_DGNS_CD_1` says that its values are codes, however like numbers.
pub fn names_codes(name: &str) -> bool {
    let stem = name.trim_end_matches(|character: char| !character.is_alphabetic());
    let words: Vec<_> = stem.split(|character: char| !character.is_alphabetic()).collect();
    let Some((last_word, earlier_words)) = words.split_last() else { return false };
    (is_code_word(last_word) && !describes_quantity(earlier_words, last_word))
        || stem.ends_with("source_value")
        || ["source", "target", "feature", "parent"].contains(&name)
        // In the CCS hierarchy, 1.1 and 1.10 are two groups.
        || name.starts_with("ccs")
}

fn is_code_word(word: &str) -> bool {
    ["cd", "icd", "dx", "diag", "diagnosis", "ndc", "cpt", "hcpcs", "drg", "snomed"].contains(&word)
        || word.ends_with("code")
}

/// Whether the words before a code word make the name that of a quantity or a date, as in `n_dx` and `age_at_dx`.
fn describes_quantity(earlier_words: &[&str], code_word: &str) -> bool {
    const COUNTS: [&str; 6] = ["n", "num", "number", "count", "cnt", "total"];
    const MEASURES: [&str; 17] = [
        "age", "date", "time", "hours", "day", "days", "weeks", "month", "months", "year", "years", "yr", "yrs", "bmi",
        "weight", "size", "score",
    ];
    const PREPOSITIONS: [&str; 10] = ["at", "to", "since", "from", "until", "before", "after", "pre", "post", "per"];
    let has_any = |words: &[&str]| earlier_words.iter().any(|word| words.contains(word));
    // A name such as `age_group_code` or `transfer_to_cd` still holds codes.
    let is_event = ["dx", "diag", "diagnosis"].contains(&code_word);
    let is_count = earlier_words.first().is_some_and(|word| COUNTS.contains(word));
    let is_measure = is_event && (has_any(&MEASURES) || has_any(&PREPOSITIONS));
    (is_count || is_measure) && !earlier_words.iter().any(|word| is_code_word(word))
}

pub fn names_times(name: &str) -> bool {
    name == "time" || name.ends_with("_time") || name.ends_with("date") || name.ends_with("datetime")
}

/// Whether a standard gives this name to a measured value. Such a column is never text, however its cells look.
pub fn names_values(name: &str) -> bool {
    ["numeric_value", "value_as_number", "valuenum"].contains(&name.replace(' ', "_").as_str())
}
