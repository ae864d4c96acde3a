//! Results as one self-contained page. It has no script, and fetches nothing.

mod bars;
mod chart;
mod curves;
mod frame;
mod heat;
mod labels;
mod network;
mod table;

use arrow::array::RecordBatch;
use askama::Template;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use frame::Frame;
use labels::Labels;
use table::Table;

/// A result, or as much of it as could be kept.
#[derive(Clone)]
pub struct Rows {
    pub kept: RecordBatch,
    pub count: usize,
}

#[derive(Clone)]
pub struct Section {
    pub caption: String,
    pub sql: String,
    pub rows: Rows,
}

#[derive(Default)]
pub struct Report {
    pub title: String,
    pub introduction: String,
    pub sections: Vec<Section>,
    /// Whether it goes within another page.
    pub is_fragment: bool,
}

struct Figure {
    title: String,
    note: String,
    svg: String,
    dot: Option<String>,
}

enum Content {
    /// With what the reader needs to know of them all.
    Figures(Vec<Figure>, String),
    Table(Table),
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    sections: Vec<(&'a Section, Content)>,
    version: &'static str,
}

/// Whether these are a model's predictions, which are drawn and never listed.
pub fn is_prediction(batch: &RecordBatch) -> bool {
    curves::is_prediction(&Frame(batch))
}

impl Report {
    /// Codes are described by any of the session's tables that has `code` and `description`.
    pub async fn html(&self, context: &SessionContext) -> Result<String> {
        let labels = Labels::read(context, self.sections.iter().map(|own| Frame(&own.rows.kept))).await?;
        let sections = self.sections.iter().map(|own| Ok((own, content(&own.rows, &labels)?)));
        render(&Page { report: self, sections: sections.collect::<Result<_>>()?, version: env!("CARGO_PKG_VERSION") })
    }
}

fn content(rows: &Rows, labels: &Labels) -> Result<Content> {
    let frame = &Frame(&rows.kept);
    let is_whole = rows.count == rows.kept.num_rows();
    if curves::is_prediction(frame) && rows.count > 0 {
        let too_many = || (Vec::new(), format!("These {} predictions are too many to draw.", rows.count));
        let (figures, legend) = if is_whole { curves::draw(frame)? } else { too_many() };
        return Ok(Content::Figures(figures, legend));
    }
    for draw in [network::draw, bars::draw, heat::trends, heat::transitions] {
        if let Some((figures, legend)) = draw(frame, labels)?.filter(|(figures, _)| is_whole && !figures.is_empty()) {
            return Ok(Content::Figures(figures, legend));
        }
    }
    Table::new(rows, labels).map(Content::Table)
}

/// Figures and their legend, if the result is of the kind that is asked about.
type Drawing = Option<(Vec<Figure>, String)>;

fn render(template: &impl Template) -> Result<String> {
    template.render().map_err(|error| DataFusionError::External(error.into()))
}

impl Figure {
    fn new(title: impl Into<String>, note: impl Into<String>, svg: String) -> Self {
        Self { title: title.into(), note: note.into(), svg, dot: None }
    }

    fn link(&self, media_type: &str, content: &str) -> String {
        const UNSAFE: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'<').add(b'>').add(b'&');
        format!("data:{media_type};charset=utf-8,{}", utf8_percent_encode(content, UNSAFE))
    }

    fn file_name(&self) -> String {
        let words = self.title.split(|own: char| !own.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("_").to_lowercase()
    }
}
