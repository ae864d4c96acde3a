//! CSV with a header, typed only where nothing is lost. DataFusion's inference would read `042` as 42.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::cast_utils::Parser;
use arrow::datatypes::{DataType, Date32Type, Field, Schema, TimeUnit, TimestampMicrosecondType};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::Result;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use super::files::Files;

/// Columns that hold codes, however much those look like numbers.
const ALWAYS_TEXT: [&str; 4] = ["code", "source", "target", "feature"];

pub async fn open(
    session: &dyn Session,
    files: &Files,
    compression: FileCompressionType,
) -> Result<Arc<dyn TableProvider>> {
    let format = CsvFormat::default()
        .with_has_header(true)
        .with_newlines_in_values(true)
        .with_file_compression_type(compression)
        .with_schema_infer_max_rec(0);
    let format: Arc<dyn FileFormat> = Arc::new(format);
    let header = format.infer_schema(session, &files.store, &files.objects[..1]).await?;
    // A schema binds to a file's columns by position.
    for object in files.objects.chunks(1).skip(1) {
        if format.infer_schema(session, &files.store, object).await? != header {
            return plan_err!("{} and {} have different headers", files.objects[0].location, object[0].location);
        }
    }
    let names: Vec<_> = header.fields().iter().map(|field| field.name()).collect();
    let schema = |types: &[DataType]| {
        let fields = names.iter().zip(types).map(|(&name, data_type)| Field::new(name, data_type.clone(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    };

    let as_text = super::table(files, Arc::clone(&format), schema(&vec![DataType::Utf8; names.len()]))?;
    let mut batches = execute_stream(as_text.scan(session, None, &[], None).await?, session.task_ctx())?;
    let start = |name: &&String| ALWAYS_TEXT.contains(&name.to_lowercase().as_str()).then_some(Spelling::Text);
    let mut spellings: Vec<_> = names.iter().map(start).collect();
    while let Some(batch) = batches.try_next().await? {
        for (seen, column) in spellings.iter_mut().zip(batch.columns()) {
            for text in column.as_string::<i32>().iter().flatten() {
                if *seen == Some(Spelling::Text) {
                    break;
                }
                *seen = Some(seen.map_or(Spelling::of(text), |seen| seen.and(Spelling::of(text))));
            }
        }
    }
    let types: Vec<_> = spellings.into_iter().map(|seen| seen.unwrap_or(Spelling::Text).data_type()).collect();
    super::table(files, format, schema(&types))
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
