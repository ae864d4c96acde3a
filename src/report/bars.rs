//! What went into a score.

use datafusion::error::Result;
use kuva::plot::BarPlot;
use kuva::render::plots::Plot;

use super::chart::{self, literally};
use super::frame::{Frame, ranked};
use super::labels::{Labels, shortened};
use super::{Drawing, Figure};

const MOST_BARS: usize = 12;
/// More patients than this are summed up in one figure.
const MOST_SAMPLES: usize = 6;
const BASELINE: &str = "(baseline)";

pub fn draw(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    if !frame.has("feature") || !frame.has_numbers("contribution") {
        return Ok(None);
    }
    let [features, sources, targets] = ["feature", "source", "target"].map(|name| frame.texts(name));
    let (features, sources, targets, parts) = (features?, sources?, targets?, frame.numbers("contribution")?);
    let label = |row: usize| match (sources[row].as_str(), targets[row].as_str()) {
        (source, target) if !source.is_empty() && source == target => format!("{}, again", labels.of(source, 50)),
        (source, target) if !target.is_empty() => format!("{} → {}", labels.of(source, 32), labels.of(target, 32)),
        _ => labels.of(&features[row], 56),
    };
    let bars = |rows: &[usize], scale: f64| {
        let own = rows.iter().filter(|&&row| features[row] != BASELINE);
        let all = ranked(own.map(|&row| ((&features[row], label(row)), scale * parts[row])));
        let mut bars: Vec<_> = all.iter().take(MOST_BARS).map(|((_, name), part)| (literally(name), *part)).collect();
        if let Some(others) = all.get(MOST_BARS..).filter(|others| !others.is_empty()) {
            bars.push((format!("{} others together", others.len()), others.iter().map(|own| own.1).sum()));
        }
        (!bars.is_empty()).then(|| chart(bars))
    };
    let samples = frame.samples()?;
    let figures = if samples.len() > MOST_SAMPLES {
        let svg = bars(&(0..parts.len()).collect::<Vec<_>>(), 1.0 / samples.len() as f64);
        svg.map(|svg| Figure::new(format!("Mean over {} samples", samples.len()), "", svg)).into_iter().collect()
    } else {
        let figure = |(name, rows): (String, Vec<usize>)| {
            let baseline = rows.iter().find(|&&row| features[row] == BASELINE);
            let note = baseline.map(|&row| format!("These add to a baseline of {:.2}.", parts[row]));
            let title = if name.is_empty() { "Contributions".into() } else { shortened(&name, 80) };
            Some(Figure::new(title, note.unwrap_or_default(), bars(&rows, 1.0)?))
        };
        samples.into_iter().filter_map(figure).collect()
    };
    let legend = "Red raises the predicted risk and blue lowers it. These are the model's reasons, and not causes.";
    Ok(Some((figures, legend.into())))
}

fn chart(bars: Vec<(String, f64)>) -> String {
    let height = 80.0 + 24.0 * bars.len() as f64;
    let (low, high) = bars.iter().fold((0.0, 0.0), |(low, high), (_, part)| (part.min(low), part.max(high)));
    let margin = 0.05 * (high - low).max(1e-9);
    let coloured =
        bars.into_iter().rev().map(|(name, part)| (name, part, if part > 0.0 { "#bb5566" } else { "#4477aa" }));
    let plots = vec![Plot::Bar(BarPlot::new().with_colored_bars(coloured).with_horizontal(true))];
    chart::svg(plots, ["Contribution to the log-odds", "Finding"], |layout| {
        layout.with_x_axis_min(low - margin).with_x_axis_max(high + margin).with_width(860.0).with_height(height)
    })
}
