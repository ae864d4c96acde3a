//! Draws signatures and patients' temporal graphs as boxes for codes, joined by arrows.
//!
//! A figure shows only the strongest edges, so each comes with a file for Graphviz that has more of them.

use askama::Template;
use datafusion::error::{DataFusionError, Result};

use super::diagram::{Diagram, Edges};
use super::figure::{Drawing, Figure};
use super::frame::{Frame, Group, ranked_totals};
use super::labels::{Labels, shorten};

const MAX_GRAPHS: usize = 40;
/// With more graphs than this, a result that has patients is not drawn.
const MAX_PATIENT_GRAPHS: usize = 4;
const MAX_DOT_EDGES: usize = 1000;
/// Draws a figure for each signature, or for each patient.
pub fn draw(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let graphs = frame.groups(&[("patient_id", "Patient "), ("index_time", "at "), ("feature", "")])?;
    if frame.has("patient_id") && graphs.len() > MAX_PATIENT_GRAPHS {
        return Ok(Drawing::default());
    }
    let sources = frame.texts("source")?;
    let targets = frame.texts("target")?;
    let weights = frame.numbers("weight")?;
    let shares = frame.numbers("share")?;
    let patients = frame.numbers("patients")?;
    let mut figures = Vec::new();
    for Group { name, rows } in graphs.iter().take(MAX_GRAPHS) {
        let positive = rows.iter().filter(|&&row| weights[row] > 0.0);
        let edges = ranked_totals(positive.map(|&row| ((&sources[row], &targets[row]), weights[row])));
        let Some(diagram) = Diagram::of(&edges, labels) else { continue };
        // `signature_edges` repeats these two columns on every row of a signature.
        let share = shares[rows[0]];
        let patient_count = patients[rows[0]];
        let facts = [
            Some(format!("{} of {} edges", diagram.edge_count, edges.len())),
            share.is_finite().then(|| format!("mean share {:.1}%", 100.0 * share)),
            patient_count.is_finite().then(|| format!("rests on {patient_count:.0} patients")),
        ];
        let title = if name.is_empty() { "Graph".into() } else { shorten(name, 80) };
        let note = facts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let svg = diagram.render().map_err(|error| DataFusionError::External(error.into()))?;
        let dot = Some(to_dot(&title, &edges, labels));
        figures.push(Figure { title, note, svg, dot });
    }
    let mut legend = "An arrow leads from an earlier code to a later one, and is thicker for a stronger edge of its \
                      figure. Two heads mean either order, or the same time. A darker box has a stronger edge to \
                      itself: it occurs more. The strongest edges are drawn, and the DOT file has up to 1,000."
        .to_owned();
    if graphs.len() > MAX_GRAPHS {
        legend += &format!(" These are the first {MAX_GRAPHS} of {} graphs.", graphs.len());
    }
    Ok(Drawing { figures, legend })
}

/// Writes the graph in Graphviz's DOT language.
fn to_dot(title: &str, edges: &Edges, labels: &Labels) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    // Graphviz reads HTML entities in a label.
    let label = |code| quoted(&labels.of(code, 400).replace('&', "&amp;"));
    let edges = &edges[..edges.len().min(MAX_DOT_EDGES)];
    let nodes =
        ranked_totals(edges.iter().flat_map(|&((source, target), weight)| [(source, weight), (target, weight)]));
    let nodes = nodes.iter().map(|(code, _)| format!("  {} [label={}];\n", quoted(code), label(code)));
    let arrows = edges.iter().map(|((source, target), weight)| {
        let width = 0.5 + 5.5 * weight / edges[0].1;
        format!("  {} -> {} [penwidth={width:.2}, tooltip=\"{weight}\"];\n", quoted(source), quoted(target))
    });
    format!("digraph {} {{\n  node [shape=box];\n{}}}\n", quoted(title), nodes.chain(arrows).collect::<String>())
}
