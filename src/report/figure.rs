//! What every way of drawing a result returns.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// The figures of one result.
#[derive(Default)]
pub struct Drawing {
    pub figures: Vec<Figure>,
    /// Tells the reader how to read all the figures.
    pub legend: String,
}

pub struct Figure {
    pub title: String,
    /// A line of small print under the title.
    pub note: String,
    pub svg: String,
    /// The source of a graph for Graphviz, which is offered as a download.
    pub dot: Option<String>,
}

impl Figure {
    pub fn new(title: impl Into<String>, note: impl Into<String>, svg: String) -> Self {
        Self { title: title.into(), note: note.into(), svg, dot: None }
    }

    /// Returns a URL that holds `content` itself, so that a download needs no other file.
    pub fn data_url(&self, media_type: &str, content: &str) -> String {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'<').add(b'>').add(b'&');
        format!("data:{media_type};charset=utf-8,{}", utf8_percent_encode(content, ESCAPED))
    }

    /// Returns the name of a download, without its extension.
    pub fn file_name(&self) -> String {
        let words = self.title.split(|character: char| !character.is_ascii_alphanumeric());
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_").to_lowercase()
    }
}
