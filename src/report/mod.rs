//! Renders results as one self-contained HTML page, which has no script and fetches nothing.
//!
//! [`kinds`] chooses the figures for each result, and a result that suits none becomes a table. The page's markup is in
//! `templates/report.html`.

mod arrows;
mod bars;
mod chart;
mod curves;
mod diagram;
mod figure;
mod frame;
mod heat;
mod kinds;
mod labels;
mod network;
mod rows;
mod table;

use arrow::array::RecordBatch;
use askama::Template;
use datafusion::error::{DataFusionError, Result};
use datafusion::prelude::SessionContext;

use figure::Drawing;
use frame::Frame;
use labels::Labels;
pub use rows::{ResultRows, RowCollector};
use table::Table;

/// The part of a report that shows one query.
#[derive(Clone)]
pub struct Section {
    pub caption: String,
    pub sql: String,
    pub rows: ResultRows,
}

#[derive(Default)]
pub struct Report {
    pub title: String,
    pub introduction: String,
    pub sections: Vec<Section>,
    /// Whether the report goes inside another page, such as a notebook.
    pub is_fragment: bool,
}

enum Content {
    Figures(Drawing),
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
    kinds::matching(Frame(batch)).any(|kind| kind.is_prediction)
}

impl Report {
    /// Renders the page. Codes take their descriptions from any of the session's tables that has `code` and
    /// `description`.
    pub async fn html(&self, context: &SessionContext) -> Result<String> {
        let labels = Labels::read(context, self.sections.iter().map(|section| Frame(&section.rows.kept))).await?;
        let sections = self.sections.iter().map(|section| Ok((section, content(&section.rows, &labels)?)));
        let page =
            Page { report: self, sections: sections.collect::<Result<_>>()?, version: env!("CARGO_PKG_VERSION") };
        page.render().map_err(|error| DataFusionError::External(error.into()))
    }
}

fn content(rows: &ResultRows, labels: &Labels) -> Result<Content> {
    let frame = Frame(&rows.kept);
    if rows.total > frame.row_count() {
        // A figure of some of the rows would pass for a figure of them all.
        if is_prediction(&rows.kept) {
            let legend = format!("These {} predictions are too many to draw.", rows.total);
            return Ok(Content::Figures(Drawing { figures: Vec::new(), legend }));
        }
    } else if rows.total > 0 {
        for kind in kinds::matching(frame) {
            let drawing = (kind.draw)(&frame, labels)?;
            if kind.is_prediction || !drawing.figures.is_empty() {
                return Ok(Content::Figures(drawing));
            }
        }
    }
    Table::new(&rows.kept, rows.total, labels).map(Content::Table)
}
