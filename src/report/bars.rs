//! Draws the contributions to a risk score, from `risk_explain`, as bar charts.

use datafusion::error::Result;
use kuva::plot::BarPlot;
use kuva::render::plots::Plot;

use super::chart::{self, escape_math};
use super::figure::{Drawing, Figure};
use super::frame::{Frame, Group, ranked_totals};
use super::labels::{Labels, shorten};

const MAX_BARS: usize = 12;
/// With more samples than this, one figure shows their mean.
const MAX_SAMPLES: usize = 6;
/// The feature whose contribution is the model's intercept.
const BASELINE: &str = "(baseline)";
const RED: &str = "#bb5566";
const BLUE: &str = "#4477aa";

pub fn draw(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let features = frame.texts("feature")?;
    let sources = frame.texts("source")?;
    let targets = frame.texts("target")?;
    let contributions = frame.numbers("contribution")?;
    let label = |row: usize| match (sources[row].as_str(), targets[row].as_str()) {
        (source, target) if !source.is_empty() && source == target => format!("{}, again", labels.of(source, 50)),
        (source, target) if !target.is_empty() => format!("{} → {}", labels.of(source, 32), labels.of(target, 32)),
        _ => labels.of(&features[row], 56),
    };
    let chart_of = |rows: &[usize], scale: f64| {
        let findings = rows.iter().filter(|&&row| features[row] != BASELINE);
        let totals = ranked_totals(findings.map(|&row| ((&features[row], label(row)), scale * contributions[row])));
        let (largest, others) = totals.split_at(totals.len().min(MAX_BARS));
        let mut bars: Vec<_> = largest.iter().map(|((_, name), total)| (escape_math(name), *total)).collect();
        if !others.is_empty() {
            bars.push((format!("{} others together", others.len()), others.iter().map(|(_, total)| total).sum()));
        }
        (!bars.is_empty()).then(|| bar_chart(bars))
    };

    let samples = frame.samples()?;
    let mut figures = Vec::new();
    if samples.len() > MAX_SAMPLES {
        let every_row: Vec<_> = (0..frame.row_count()).collect();
        let svg = chart_of(&every_row, 1.0 / samples.len() as f64);
        figures.extend(svg.map(|svg| Figure::new(format!("Mean over {} samples", samples.len()), "", svg)));
    } else {
        for Group { name, rows } in samples {
            let baseline = rows.iter().find(|&&row| features[row] == BASELINE);
            let note = baseline.map(|&row| format!("These add to a baseline of {:.2}.", contributions[row]));
            let title = if name.is_empty() { "Contributions".into() } else { shorten(&name, 80) };
            figures.extend(chart_of(&rows, 1.0).map(|svg| Figure::new(title, note.unwrap_or_default(), svg)));
        }
    }
    let legend = "Red raises the predicted risk and blue lowers it. These are the model's reasons, and not causes.";
    Ok(Drawing { figures, legend: legend.into() })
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
