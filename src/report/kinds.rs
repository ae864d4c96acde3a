//! Decides how a result is drawn. A result may come from any query, so its columns are all there is to go on.
//!
//! `docs/reports.md` describes these choices to users.

use datafusion::error::Result;

use super::curves::{self, OUTCOME_COLUMNS};
use super::figure::Drawing;
use super::frame::Frame;
use super::labels::Labels;
use super::{bars, heat, network};
use Requirement::{Column, MinRows, NoColumn, Numbers};

/// One way to draw a result.
pub struct FigureKind {
    requires: &'static [Requirement],
    /// Returns no figures if the values turn out not to suit this kind, and then the next kind is tried.
    pub draw: fn(&Frame, &Labels) -> Result<Drawing>,
    /// Predictions are never listed as a table, even when they cannot be drawn.
    pub is_prediction: bool,
}

enum Requirement {
    Column(&'static str),
    NoColumn(&'static str),
    /// At least one of these columns holds numbers or booleans.
    Numbers(&'static [&'static str]),
    MinRows(usize),
}

/// The kinds, in the order in which they are tried.
static KINDS: [FigureKind; 7] = [
    // Patients' predictions, with outcomes.
    FigureKind {
        requires: &[Column("patient_id"), Numbers(&["score", "probability"]), Numbers(OUTCOME_COLUMNS)],
        draw: curves::draw,
        is_prediction: true,
    },
    // Patients' predictions, without outcomes.
    FigureKind {
        requires: &[Column("patient_id"), Numbers(&["probability"]), Numbers(&["score", "predicted"])],
        draw: curves::draw,
        is_prediction: true,
    },
    // Predictions without ids. A few rows with these names are more likely to be a summary.
    FigureKind {
        requires: &[Numbers(&["score", "probability"]), Numbers(OUTCOME_COLUMNS), MinRows(20)],
        draw: curves::draw,
        is_prediction: true,
    },
    // `signature_edges` and `temporal_graph`.
    FigureKind {
        requires: &[Column("source"), Column("target"), Numbers(&["weight"])],
        draw: network::draw,
        is_prediction: false,
    },
    // `risk_explain`.
    FigureKind { requires: &[Column("feature"), Numbers(&["contribution"])], draw: bars::draw, is_prediction: false },
    // `chrono_trends`.
    FigureKind {
        requires: &[Column("cluster_id"), Column("code"), Numbers(&["probability"]), NoColumn("patient_id")],
        draw: heat::draw_trends,
        is_prediction: false,
    },
    // `chrono_transitions`.
    FigureKind {
        requires: &[
            Column("cluster_id"),
            Column("source"),
            Column("target"),
            Numbers(&["probability"]),
            NoColumn("patient_id"),
        ],
        draw: heat::draw_transitions,
        is_prediction: false,
    },
];

/// Returns the kinds whose requirements `frame` meets, in order.
pub fn matching(frame: Frame) -> impl Iterator<Item = &'static FigureKind> {
    KINDS.iter().filter(move |kind| kind.requires.iter().all(|requirement| requirement.is_met_by(frame)))
}

impl Requirement {
    fn is_met_by(&self, frame: Frame) -> bool {
        match *self {
            Column(name) => frame.has(name),
            NoColumn(name) => !frame.has(name),
            Numbers(names) => names.iter().any(|name| frame.has_numbers(name)),
            MinRows(count) => frame.row_count() >= count,
        }
    }
}
