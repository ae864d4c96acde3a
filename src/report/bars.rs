//! Draws the contributions to a risk score, from `risk_explain`, as bar charts.

use datafusion::error::Result;
use kuva::plot::BarPlot;
use kuva::render::plots::Plot;

use super::chart::{self, escape_math};
use super::figure::{Drawing, Figure};
use super::frame::{Frame, Group, ranked_totals};
use super::labels::{Labels, shorten};

const MAX_BARS: usize = 12;
/// With more samples than this, one figure shows the mean size of each contribution. Centred contributions have a mean near zero.
const MAX_SAMPLES: usize = 6;
/// The feature whose contribution is the score that all the others add to.
const BASELINE: &str = "(baseline)";
const RED: &str = "#bb5566";
const BLUE: &str = "#4477aa";

pub fn draw(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let features = frame.texts("feature")?;
    let sources = frame.texts("source")?;
    let targets = frame.texts("target")?;
    let contributions = frame.numbers("contribution")?;
    let reasons = frame.texts("reason")?;
    let samples = frame.samples()?;
    let is_summary = samples.len() > MAX_SAMPLES;
    let label = |row: usize| match (sources[row].as_str(), targets[row].as_str()) {
        (source, target) if !source.is_empty() && source == target => format!("{}, again", labels.of(source, 50)),
        (source, target) if !target.is_empty() => format!("{} → {}", labels.of(source, 32), labels.of(target, 32)),
        ("", _) if !is_summary && !reasons[row].is_empty() => shorten(&reasons[row], 56),
        _ => labels.of(&features[row], 56),
    };
    let amount =
        |row: usize| if is_summary { contributions[row].abs() / samples.len() as f64 } else { contributions[row] };
    let chart_of = |rows: &[usize]| {
        let findings = rows.iter().filter(|&&row| features[row] != BASELINE);
        let totals = ranked_totals(findings.map(|&row| ((&features[row], label(row)), amount(row))));
        let (largest, others) = totals.split_at(totals.len().min(MAX_BARS));
        let mut bars: Vec<_> = largest.iter().map(|((_, name), total)| (escape_math(name), *total)).collect();
        if !others.is_empty() && !is_summary {
            bars.push((format!("{} others together", others.len()), others.iter().map(|(_, total)| total).sum()));
        }
        (!bars.is_empty()).then(|| bar_chart(bars))
    };

    let mut figures = Vec::new();
    if is_summary {
        let every_row: Vec<_> = (0..frame.row_count()).collect();
        let svg = chart_of(&every_row);
        figures.extend(svg.map(|svg| {
            Figure::new(
                format!("Mean size over {} samples", samples.len()),
                "A bar shows how far a feature moves a score, up or down.",
                svg,
            )
        }));
    } else {
        for Group { name, rows } in &samples {
            let baseline = rows.iter().find(|&&row| features[row] == BASELINE);
            let note = baseline.map(|&row| format!("These add to a baseline of {:.2}.", contributions[row]));
            let title = if name.is_empty() { "Contributions".into() } else { shorten(name, 80) };
            figures.extend(chart_of(rows).map(|svg| Figure::new(title, note.unwrap_or_default(), svg)));
        }
    }
    let colours = if is_summary { "" } else { "Red raises the predicted risk and blue lowers it. " };
    Ok(Drawing { figures, legend: format!("{colours}These are the model's reasons, and not causes.") })
}

/// Draws a horizontal bar for each name and value, with the first at the top.
fn bar_chart(bars: Vec<(String, f64)>) -> String {
    let height = 80.0 + 24.0 * bars.len() as f64;
    let (low, high) = bars.iter().fold((0.0, 0.0), |(low, high), (_, value)| (value.min(low), value.max(high)));
    let margin = 0.05 * (high - low).max(1e-9);
    let coloured = bars.into_iter().rev().map(|(name, value)| (name, value, if value > 0.0 { RED } else { BLUE }));
    let plots = vec![Plot::Bar(BarPlot::new().with_colored_bars(coloured).with_horizontal(true))];
    chart::svg(plots, ["Contribution to the log-odds", "Finding"], |layout| {
        layout.with_x_axis_min(low - margin).with_x_axis_max(high + margin).with_width(860.0).with_height(height)
    })
}
