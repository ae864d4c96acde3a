//! Recognises, by their names, the files in a folder that are not its data: metadata, backups and copies.

/// How the names of metadata, unfinished transfers and backups end.
const ENDINGS: [&str; 10] = [
    "_metadata",
    "_copying_",
    "_$folder$",
    "~",
    ".temp",
    ".part",
    ".partial",
    ".filepart",
    ".inprogress",
    ".crdownload",
];

/// Extensions that mark a leftover wherever they stand, as in `a.parquet.bak` and `a.bak.parquet`. `part` and `temp`
/// are not among them, since `a.part.0.parquet` is a shard and `vitals.temp.csv` may hold temperatures.
const EXTENSIONS: [&str; 5] = ["bak", "backup", "old", "orig", "tmp"];

/// Words that people and file managers add to the name of a copy.
const COPY_WORDS: [&str; 7] = ["copy", "bak", "backup", "old", "orig", "tmp", "temp"];

/// Whether a file's name marks it as metadata, an unfinished transfer or a backup.
pub fn is_leftover(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(['_', '~'])
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || name.split('.').skip(1).any(|extension| EXTENSIONS.contains(&extension))
}

/// The names of the files that `name`, which is in lower case, could be a copy of.
pub fn originals_of(name: &str) -> Vec<String> {
    let mut originals: Vec<_> = name.strip_prefix("copy of ").map(str::to_owned).into_iter().collect();
    // The mark of a copy may stand before any extension: `a (1).csv.gz` or `a.csv (1).gz`.
    for stem_end in name.match_indices('.').map(|(position, _)| position).chain([name.len()]) {
        let (mut stem, extensions) = name.split_at(stem_end);
        while let Some(shorter) = without_copy_mark(stem) {
            originals.push(format!("{shorter}{extensions}"));
            stem = shorter;
        }
    }
    originals
}

/// `stem` without an ending such as ` (1)`, ` - copy`, ` copy 2` or `_old`, if it has one.
fn without_copy_mark(stem: &str) -> Option<&str> {
    const SEPARATORS: [char; 4] = [' ', '-', '_', '.'];
    if let Some((before, mark)) = stem.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')) {
        return (mark.parse::<u32>().is_ok() || mark.ends_with("copy")).then_some(before.trim_end());
    }
    let unnumbered = stem.trim_end_matches(|character: char| character.is_ascii_digit()).trim_end();
    let before = COPY_WORDS.iter().find_map(|word| unnumbered.strip_suffix(word))?;
    before.ends_with(SEPARATORS).then(|| before.trim_end_matches(SEPARATORS))
}
