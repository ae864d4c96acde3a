//! Tells a file's compression from its name.

use datafusion::common::parsers::CompressionTypeVariant;

/// Returns `name` in lower case without any suffix of compression, such as `.gz`, and the compression that it implies.
pub fn compression_of(name: &str) -> (String, CompressionTypeVariant) {
    use CompressionTypeVariant::{BZIP2, GZIP, UNCOMPRESSED, XZ, ZSTD};
    let name = name.to_lowercase();
    let mut suffixes = [(".gz", GZIP), (".bz2", BZIP2), (".xz", XZ), (".zst", ZSTD)].into_iter();
    let compressed = suffixes.find_map(|(suffix, codec)| Some((name.strip_suffix(suffix)?.to_owned(), codec)));
    compressed.unwrap_or((name, UNCOMPRESSED))
}
