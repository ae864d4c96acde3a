//! Reads the rows of a delimited file, from beneath its title and header.

use std::io::{Cursor, Read, Take};

use csv::{ErrorKind, ReaderBuilder, StringRecord, Terminator};
use csv_nose::{Quote, Sniffer};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::cells::clean;
use super::header::{self, Layout};
use super::options::Options;

/// The layout of a file is worked out from this much of its start.
const SAMPLE_BYTES: u64 = 1 << 16;
/// The sniffer is unreliable on a table with more columns than this.
const WIDE: usize = 50;
const MAX_ROW_BYTES: u64 = 1 << 26;
/// This is put after the last row. A quote that is never closed swallows it, along with the rows between.
const END: &str = "\u{0}end\u{0}";

pub struct RowReader {
    records: Records,
    pub layout: Layout,
    pub encoding: &'static Encoding,
    /// Whether a quoted value may hold what looks like whole rows.
    trusts_quotes: bool,
}

impl RowReader {
    /// Gives `None` if the file is blank.
    pub fn open(file: &str, mut bytes: impl Read + Send + 'static, options: &Options) -> Result<Option<Self>> {
        let mut sample = Vec::new();
        (&mut bytes).take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(|error| unreadable(file, &error))?;
        let sniffed = Sniffer::new().sniff_bytes(&sample).ok();
        let guessed = sniffed.as_ref().and_then(|sniffed| Encoding::for_label(sniffed.encoding.name.as_bytes()));
        let encoding = options.encoding.or(guessed).unwrap_or(UTF_8);
        let start = encoding.decode(&sample).0.into_owned();
        if start.trim().is_empty() && (sample.len() as u64) < SAMPLE_BYTES {
            return Ok(None);
        }
        let dialect = sniffed.map(|sniffed| sniffed.dialect).unwrap_or_default();
        // An escaped formula opens with an apostrophe too, but nothing closes it.
        let quotes_singly = dialect.quote == Quote::Some(b'\'')
            && !start.contains('"')
            && start.lines().rev().skip(1).all(|line| line.matches('\'').count() % 2 == 0)
            && start.split([',', ';', '\t', '|', '\n']).any(|cell| cell.trim_end().ends_with('\''));
        let syntax_with = |delimiter| Syntax {
            delimiter,
            quote: options.quote.unwrap_or(Some(if quotes_singly { b'\'' } else { b'"' })),
            newline: if start.contains('\r') && !start.contains('\n') { b'\r' } else { b'\n' },
        };
        // The sniffer also offers spaces, colons and the like, which in a file of one column are part of its values. And it
        // marks down wide tables, so a separator that makes one competes with its choice.
        let merit = |&delimiter: &u8| {
            let (width, rows) = header::usual_width(&first_rows(file, &start, syntax_with(delimiter)));
            let is_sniffed = delimiter == dialect.delimiter;
            (if width > WIDE || (is_sniffed && width > 1) { rows } else { 0 }, is_sniffed)
        };
        let syntax =
            syntax_with(options.delimiter.or_else(|| (*b"|\t;,").into_iter().max_by_key(merit)).unwrap_or(b','));
        let first_rows = first_rows(file, &start, syntax);
        let layout = header::find(file, &first_rows, options)?;

        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(encoding).filter(|&encoding| encoding != UTF_8)).utf8_passthru(true).strip_bom(true);
        let mut records = Records::new(file, Box::new(decoder.build(Cursor::new(sample).chain(bytes))), syntax);
        records.has_one_column = layout.names.len() == 1;
        Ok(Some(Self { records, layout, encoding, trusts_quotes: options.quote.is_some() }))
    }

    /// Moves to the next row of data, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        while self.records.advance()? {
            let Records { record, line, syntax, .. } = &self.records;
            let layout = &self.layout;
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
            // Without its quotes, the value's first line would end a row, and its last would begin one.
            let holds_rows = |(position, cell): (usize, &str)| {
                let separators: Vec<_> =
                    cell.split('\n').map(|line| line.matches(char::from(syntax.delimiter)).count()).collect();
                let [first, middle @ .., last] = &separators[..] else { return false };
                (position + first + 1, *last) == (width, position) && middle.iter().all(|count| count + 1 == width)
            };
            if !self.trusts_quotes
                && width > 1
                && record.as_slice().contains('\n')
                && record.iter().enumerate().any(holds_rows)
            {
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

    pub fn has_semicolons(&self) -> bool {
        self.records.syntax.delimiter == b';'
    }

    /// Makes an error that names the file and the current line.
    pub fn fault(&self, cause: &str) -> DataFusionError {
        exec_datafusion_err!("{}, line {}: {cause}", self.records.file, self.records.line)
    }
}

fn first_rows(file: &str, sample: &str, syntax: Syntax) -> Vec<header::Row> {
    let mut records = Records::new(file, Box::new(Cursor::new(sample.to_owned())), syntax);
    let mut rows = Vec::new();
    // A fault here may be only the sample's cut. A real one is met again in the whole file.
    while rows.len() < 200 && records.advance().unwrap_or(false) {
        rows.push((records.line, records.record.iter().map(|cell| clean(cell, false).to_owned()).collect()));
    }
    rows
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

/// Reads every row that is not blank or a line of dashes.
struct Records {
    file: String,
    reader: csv::Reader<Take<Box<dyn Read + Send>>>,
    syntax: Syntax,
    record: StringRecord,
    /// The line on which `record` ends.
    line: u64,
    /// In a file of one column, `""` is a row with a null. Writers spell it so to tell it from a blank line.
    has_one_column: bool,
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
        Self { file: file.to_owned(), reader, syntax, record: StringRecord::new(), line: 0, has_one_column: false }
    }

    fn advance(&mut self) -> Result<bool> {
        loop {
            self.reader.get_mut().set_limit(MAX_ROW_BYTES);
            let file = &self.file;
            let start = self.line + 1;
            let first_byte = self.reader.position().byte();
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
            let is_filler = |cell: &str| cell.trim().is_empty() || cell.trim().starts_with("--") && is_dashes(cell);
            let bytes = self.reader.position().byte() - first_byte;
            let is_null = self.has_one_column
                && self.record.len() == 1
                && matches!((&self.record[0], bytes), ("", _) | ("\r", 4));
            if is_null || !self.record.iter().all(is_filler) {
                return Ok(true);
            }
        }
    }
}

fn is_dashes(cell: &str) -> bool {
    cell.trim().bytes().all(|byte| byte == b'-')
}
