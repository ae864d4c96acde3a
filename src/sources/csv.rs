//! CSV with a header, typed only where nothing is lost. DataFusion's inference would read `042` as 42.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::{DataType, Date32Type, Field, Schema, SchemaRef, TimeUnit, TimestampMicrosecondType};
use datafusion::catalog::Session;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use super::files::DataFile;
use super::shards;

/// Columns that hold codes, however much those look like numbers.
const ALWAYS_TEXT: [&str; 4] = ["code", "source", "target", "feature"];

/// Reads every column as text, unless it is given a schema.
pub fn format(compression: FileCompressionType) -> CsvFormat {
    CsvFormat::default()
        .with_has_header(true)
        .with_newlines_in_values(true)
        .with_file_compression_type(compression)
        .with_schema_infer_max_rec(0)
}

/// Reads the files through, and gives each header the types that suit its columns in all of them.
pub async fn with_types(
    session: &dyn Session,
    files: &[DataFile],
    headers: &[SchemaRef],
    format: &Arc<dyn FileFormat>,
) -> Result<Vec<SchemaRef>> {
    let mut spellings: HashMap<_, _> =
        ALWAYS_TEXT.iter().map(|&name| (name.to_owned(), Some(Spelling::Text))).collect();
    let typed = |header: &SchemaRef, spellings: &HashMap<String, Option<Spelling>>| {
        let spelling = |name: &str| spellings.get(&name.to_lowercase()).copied().flatten().unwrap_or(Spelling::Text);
        let fields = header.fields().iter().map(|own| Field::new(own.name(), spelling(own.name()).data_type(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    };
    for (file, header) in files.iter().zip(headers) {
        let as_text = shards::listing(&[file], format, typed(header, &HashMap::new()))?;
        let mut batches = execute_stream(as_text.scan(session, None, &[], None).await?, session.task_ctx())?;
        while let Some(batch) = batches.try_next().await? {
            for (field, column) in header.fields().iter().zip(batch.columns()) {
                let seen = spellings.entry(field.name().to_lowercase()).or_default();
                for text in column.as_string::<i32>().iter().flatten() {
                    if *seen == Some(Spelling::Text) {
                        break;
                    }
                    *seen = Some(seen.map_or(Spelling::of(text), |seen| seen.and(Spelling::of(text))));
                }
            }
        }
    }
    Ok(headers.iter().map(|header| typed(header, &spellings)).collect())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spelling {
    /// `60`
    Integer,
    /// `60.0`
    PointZero,
    /// `60.5`, and a column that has both it and `60`, or both it and `60.0`.
    Fraction,
    FractionOrInteger,
    FractionOrPointZero,
    Date,
    Timestamp,
    Boolean,
    Text,
}

impl Spelling {
    fn of(text: &str) -> Self {
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let plain = matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.', ..]);
        let is_float = || plain && text.parse::<f64>().is_ok_and(f64::is_finite);
        match text {
            _ if plain && text.parse::<i64>().is_ok() => Self::Integer,
            _ if text.ends_with(".0") && is_float() => Self::PointZero,
            _ if text.contains(['e', 'E']) && text.contains(['+', '-']) && is_float() => Self::Fraction,
            _ if text.contains('.') && !text.ends_with(['0', '.']) && is_float() => Self::Fraction,
            _ if text.len() == 10 && text.contains('-') && Date32Type::parse(text).is_some() => Self::Date,
            _ if text.len() > 10 && TimestampMicrosecondType::parse(text).is_some() => Self::Timestamp,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            _ => Self::Text,
        }
    }

    /// `60` beside `60.0` stays text, since as numbers they would be one value.
    fn and(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (low, high) if low == high => low,
            (Self::Integer | Self::Fraction, Self::Fraction | Self::FractionOrInteger) => Self::FractionOrInteger,
            (Self::PointZero | Self::Fraction, Self::Fraction | Self::FractionOrPointZero) => Self::FractionOrPointZero,
            (Self::Date, Self::Timestamp) => Self::Timestamp,
            _ => Self::Text,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Self::Integer => DataType::Int64,
            Self::PointZero | Self::Fraction | Self::FractionOrInteger | Self::FractionOrPointZero => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Boolean => DataType::Boolean,
            Self::Text => DataType::Utf8,
        }
    }
}
