//! The rows of a delimited file, from beneath its title and header.

use std::io::{Cursor, Read, Take};

use csv::{ErrorKind, ReaderBuilder, StringRecord, Terminator};
use csv_nose::{Quote, Sniffer};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Options;
use super::header::{self, Layout};

const SAMPLE_BYTES: u64 = 1 << 16;
const LONGEST_ROW: u64 = 1 << 26;
/// Put after the last row. A quote that is never closed swallows it, along with the rows between.
const END: &str = "\u{0}end\u{0}";

pub struct Rows {
    records: Records,
    pub layout: Layout,
    pub encoding: &'static Encoding,
    /// Whether a quoted value may hold what looks like whole rows.
    trusts_quotes: bool,
}

impl Rows {
    pub fn open(file: &str, mut bytes: impl Read + Send + 'static, options: &Options) -> Result<Self> {
        let mut sample = Vec::new();
        (&mut bytes).take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(|error| unreadable(file, &error))?;
        let sniffed = Sniffer::new().sniff_bytes(&sample).ok();
        let guessed = sniffed.as_ref().and_then(|own| Encoding::for_label(own.encoding.name.as_bytes()));
        let encoding = options.encoding.or(guessed).unwrap_or(UTF_8);
        let start = encoding.decode(&sample).0.into_owned();
        let dialect = sniffed.map(|own| own.dialect).unwrap_or_default();
        // The sniffer also offers spaces, colons and the like, which in a file of one column are part of its values.
        let delimiter = Some(dialect.delimiter).filter(|own| b",;\t|".contains(own)).unwrap_or(b',');
        let quotes_singly = dialect.quote == Quote::Some(b'\'') && !start.contains('"');
        let syntax = Syntax {
            delimiter: options.delimiter.unwrap_or(delimiter),
            quote: options.quote.unwrap_or(Some(if quotes_singly { b'\'' } else { b'"' })),
            newline: if start.contains('\r') && !start.contains('\n') { b'\r' } else { b'\n' },
        };

        let mut first_rows = Vec::new();
        let mut records = Records::new(file, Box::new(Cursor::new(start)), syntax);
        // A fault here may be only the sample's cut. A real one is met again in the whole file.
        while first_rows.len() < 200 && records.advance().unwrap_or(false) {
            first_rows.push((records.line, records.record.iter().map(|cell| clean(cell, false).to_owned()).collect()));
        }
        let layout = header::find(file, &first_rows, options)?;

        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding).filter(|&own| own != UTF_8)).utf8_passthru(true).strip_bom(true);
        let records = Records::new(file, Box::new(decoder.build(Cursor::new(sample).chain(bytes))), syntax);
        Ok(Self { records, layout, encoding, trusts_quotes: options.quote.is_some() })
    }

    /// Moves to the next row of data, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        while self.records.advance()? {
            let (Records { record, line, syntax, .. }, layout) = (&self.records, &self.layout);
            // Files that were joined end to end repeat their header.
            let is_header =
                |header: &Vec<String>| header.iter().zip(record).all(|(name, cell)| name == clean(cell, false));
            if *line < layout.first_line || layout.header.as_ref().is_some_and(is_header) {
                continue;
            }
            let width = layout.names.len();
            if !layout.field_counts.contains(&record.len())
                || record.iter().skip(width).any(|cell| !cell.trim().is_empty())
            {
                let found = record.len();
                return Err(self.fault(&format!(
                    "this row has {found} fields and the others {width}; mend the row, or give read_csv a `delimiter` or `skip`"
                )));
            }
            let holds_rows = |cell: &str| {
                let is_row = |line: &str| line.matches(char::from(syntax.delimiter)).count() + 1 == width;
                cell.contains('\n') && cell.lines().skip(1).all(is_row)
            };
            if !self.trusts_quotes && width > 1 && record.as_slice().contains('\n') && record.iter().any(holds_rows) {
                return Err(self.fault(
                    "a quoted value that ends here seems to have swallowed whole rows; give read_csv quote => '' \
                     if quotes are plain characters, or quote => '\"' if the value is right",
                ));
            }
            return Ok(true);
        }
        Ok(false)
    }

    pub fn cell(&self, position: usize) -> &str {
        clean(&self.records.record[position], self.layout.single_quoted)
    }

    /// Semicolons separate fields where commas mark decimals.
    pub fn may_have_decimal_commas(&self) -> bool {
        self.records.syntax.delimiter == b';'
    }

    pub fn fault(&self, cause: &str) -> DataFusionError {
        exec_datafusion_err!("{}, line {}: {cause}", self.records.file, self.records.line)
    }
}

/// A value without its padding, or the quotes that the parser leaves after a space and in Excel's `="042"`.
pub fn clean(cell: &str, single_quoted: bool) -> &str {
    let bytes = cell.as_bytes();
    if bytes.first().is_some_and(u8::is_ascii_alphanumeric) && bytes.last().is_some_and(u8::is_ascii_graphic) {
        return cell;
    }
    let trimmed = cell.trim_end_matches(['\0', '\r']).trim();
    let between = |open, close| trimmed.strip_prefix(open)?.strip_suffix(close);
    let unquoted = (between("\"", '"').filter(|_| cell.starts_with(' ')))
        .or(between("=\"", '"'))
        .or(between("'", '\'').filter(|_| single_quoted));
    unquoted.map_or(trimmed, str::trim)
}

fn unreadable(file: &str, error: &dyn std::fmt::Display) -> DataFusionError {
    exec_datafusion_err!("cannot read {file}: {error}")
}

#[derive(Clone, Copy)]
struct Syntax {
    delimiter: u8,
    quote: Option<u8>,
    newline: u8,
}

/// Every row that is not blank or a rule of dashes.
struct Records {
    file: String,
    reader: csv::Reader<Take<Box<dyn Read + Send>>>,
    syntax: Syntax,
    record: StringRecord,
    /// Where `record` ends.
    line: u64,
}

impl Records {
    fn new(file: &str, text: Box<dyn Read + Send>, syntax: Syntax) -> Self {
        let newline = char::from(syntax.newline);
        let text: Box<dyn Read + Send> = Box::new(text.chain(Cursor::new(format!("{newline}{END}{newline}"))));
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .delimiter(syntax.delimiter)
            .quoting(syntax.quote.is_some())
            .quote(syntax.quote.unwrap_or_default())
            .terminator(Terminator::Any(syntax.newline))
            .from_reader(text.take(0));
        Self { file: file.to_owned(), reader, syntax, record: StringRecord::new(), line: 0 }
    }

    fn advance(&mut self) -> Result<bool> {
        loop {
            self.reader.get_mut().set_limit(LONGEST_ROW);
            let (file, start) = (&self.file, self.line + 1);
            let read = self.reader.read_record(&mut self.record);
            self.line = if self.syntax.newline == b'\n' { self.reader.position().line() - 1 } else { start };
            match read {
                Err(error) if matches!(error.kind(), ErrorKind::Utf8 { .. }) => {
                    let line = self.line;
                    return exec_err!("{file}, line {line}: this is not UTF-8; give read_csv an `encoding`");
                }
                Err(error) => return Err(unreadable(file, &error)),
                Ok(_) if self.record.as_slice() == END => return Ok(false),
                Ok(true) if self.reader.get_ref().limit() > 0 && !self.record.as_slice().trim_end().ends_with(END) => {}
                Ok(_) => {
                    return exec_err!(
                        "{file}, line {start}: a quote is never closed, or the row is over 64 MB; give read_csv \
                         quote => '' if quotes are plain characters"
                    );
                }
            }
            let is_filler = |cell: &str| cell.trim().is_empty() || cell.trim().starts_with("--") && is_rule(cell);
            if !self.record.iter().all(is_filler) {
                return Ok(true);
            }
        }
    }
}

fn is_rule(cell: &str) -> bool {
    cell.trim().bytes().all(|byte| byte == b'-')
}
