//! Predictions, as curves for each method.

use datafusion::error::Result;
use kuva::plot::{BarPlot, LegendPosition, LinePlot, ScatterPlot};
use kuva::render::plots::Plot;
use phenosql_kernels::metrics::Scores;

use super::Figure;
use super::chart::{self, COLOURS, literally};
use super::frame::{Frame, Groups};
use super::labels::shortened;

const MOST_METHODS: usize = 2 * COLOURS.len();
/// A curve keeps a point only when it has moved this far, so it has a few hundred however many patients there are.
const STEP: f64 = 0.005;

type Points = Vec<(f64, f64)>;

fn outcome_column(frame: &Frame) -> Option<&'static str> {
    ["label", "observed"].into_iter().find(|name| frame.has_numbers(name))
}

pub fn is_prediction(frame: &Frame) -> bool {
    let [score, probability, predicted] = ["score", "probability", "predicted"].map(|name| frame.has_numbers(name));
    let is_judged = (score || probability) && outcome_column(frame).is_some();
    match frame.has("patient_id") {
        true => is_judged || (probability && (score || predicted)),
        // A few rows with these names are more likely a summary.
        false => is_judged && frame.0.num_rows() >= 20,
    }
}

struct Method {
    name: String,
    scores: Scores,
    /// In order of probability.
    outcomes: Vec<Outcome>,
}

struct Outcome {
    probability: f64,
    /// 0 or 1.
    label: f64,
    weight: f64,
}

fn weighted_mean(outcomes: &[Outcome], term: impl Fn(&Outcome) -> f64) -> f64 {
    let total: f64 = outcomes.iter().map(|outcome| outcome.weight).sum();
    outcomes.iter().map(|outcome| outcome.weight * term(outcome)).sum::<f64>() / total
}

pub fn draw(frame: &Frame) -> Result<(Vec<Figure>, String)> {
    let (labels, probabilities) =
        (frame.numbers(outcome_column(frame).unwrap_or("label"))?, frame.numbers("probability")?);
    let scores = if frame.has_numbers("score") { frame.numbers("score")? } else { probabilities.clone() };
    let weights = frame.has_numbers("sample_weight").then(|| frame.numbers("sample_weight")).transpose()?;
    let is_binary = labels.iter().all(|label| label.is_nan() || [1.0, 0.0, -1.0].contains(label));
    let (mut groups, has_repeats) = by_method(frame)?;
    groups.sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
    let (mut methods, mut judged, mut cases) = (Vec::new(), 0, 0);
    for (name, mut rows) in groups.into_iter().filter(|_| is_binary) {
        rows.retain(|&row| !labels[row].is_nan() && !scores[row].is_nan());
        let outcome = |&row: &usize| Outcome {
            probability: probabilities[row],
            label: labels[row].max(0.0),
            weight: weights.as_ref().map_or(1.0, |weights| weights[row]),
        };
        let mut outcomes: Vec<_> = rows.iter().map(outcome).collect();
        outcomes.retain(|outcome| (0.0..=1.0).contains(&outcome.probability) && outcome.weight > 0.0);
        outcomes.sort_by(|a, b| a.probability.total_cmp(&b.probability));
        let scores = Scores::new(rows.iter().map(|&row| (labels[row] == 1.0, scores[row])));
        if scores.roc_auc().is_some() {
            (judged, cases) = (judged + rows.len(), cases + rows.iter().filter(|&&row| labels[row] == 1.0).count());
            methods.push(Method { name: literally(&shortened(&name, 24)), scores, outcomes });
        }
    }
    if methods.is_empty() {
        return Ok(histogram(&probabilities));
    }
    let (count, base_rate) = (methods.len(), cases as f64 / judged as f64);
    let mut legend =
        format!("Each curve rests on {} predictions, {:.1}% of them positive.", judged / count, 100.0 * base_rate);
    if methods.iter().any(|own| own.scores.count() != methods[0].scores.count()) {
        legend = format!("The curves rest on unequal numbers of predictions, {judged} in all.");
    }
    if frame.groups(&[("fold", "")])?.len() > 1 {
        legend += " Folds are pooled, so a figure here can differ a little from its mean over folds.";
    }
    if weights.is_some() {
        legend += " Calibration and the Brier score use `sample_weight`, and the other curves do not.";
    }
    if has_repeats {
        legend += " A curve has several predictions for one sample. If they are from different models, name those in a column `method`.";
    }
    if count > MOST_METHODS {
        legend += &format!(" Only {MOST_METHODS} of the {count} methods are drawn.");
        methods.truncate(MOST_METHODS);
    }
    Ok((
        [Some(roc(&methods)), Some(precision_recall(&methods, base_rate)), calibration(&methods)]
            .into_iter()
            .flatten()
            .collect(),
        legend,
    ))
}

/// And whether a method still has a sample twice. Before that is accepted, other text columns may tell methods apart.
fn by_method(frame: &Frame) -> Result<(Groups, bool)> {
    let sample = ["patient_id", "index_time", "time", "visit", "code"].map(|name| (name, ""));
    let mut columns = vec![("data", ""), ("model", ""), ("method", ""), ("rule", ""), ("k", "k = ")];
    let distinct = |columns: &[(&str, &str)]| frame.groups(&[columns, &sample].concat()).map(|own| own.len());
    let mut found = if frame.has("patient_id") { distinct(&columns)? } else { frame.0.num_rows() };
    for field in frame.0.schema_ref().fields().iter().filter(|own| own.data_type().is_string()) {
        let wider = [&columns[..], &[(field.name().as_str(), "")]].concat();
        if found < frame.0.num_rows() && distinct(&wider)? > found {
            (found, columns) = (distinct(&wider)?, wider);
        }
    }
    Ok((frame.groups(&columns)?, found < frame.0.num_rows()))
}

fn roc(methods: &[Method]) -> Figure {
    let lines = methods.iter().map(|own| {
        let points = [(0.0, 0.0)].into_iter().chain(own.scores.curve().map(|at| (at.false_positive_rate, at.recall)));
        (named(own, "AUC", own.scores.roc_auc()), thinned(points))
    });
    let svg = square(plots(lines, [(0.0, 0.0), (1.0, 1.0)]), ["False positive rate", "Sensitivity"], 1.0);
    Figure::new("ROC curve", "Nearer the top left is better. The dotted line is chance.", svg)
}

fn precision_recall(methods: &[Method], base_rate: f64) -> Figure {
    let lines = methods.iter().map(|own| {
        let points = thinned(own.scores.curve().map(|at| (at.recall, at.precision)));
        // Each precision holds back to the recall before it, as average precision has it.
        let starts = [0.0].into_iter().chain(points.iter().map(|point| point.0));
        let steps = starts.zip(&points).flat_map(|(start, &(end, precision))| [(start, precision), (end, precision)]);
        (named(own, "AP", own.scores.average_precision()), steps.collect())
    });
    let axes = ["Sensitivity (recall)", "Positive predictive value (precision)"];
    let svg = square(plots(lines, [(0.0, base_rate), (1.0, base_rate)]), axes, 1.0);
    Figure::new(
        "Precision and recall",
        "Higher is better. The dotted line is chance, and AP is average precision.",
        svg,
    )
}

/// Ten bins of about equal size, or fewer with at least ten predictions each. Equal probabilities share a bin.
fn calibration(methods: &[Method]) -> Option<Figure> {
    let bins = |outcomes: &[Outcome]| {
        let (size, mut rest, mut means) = ((outcomes.len() / 10).max(10), outcomes, Points::new());
        while !rest.is_empty() {
            let end = rest.partition_point(|outcome| outcome.probability <= rest[size.min(rest.len()) - 1].probability);
            let (bin, later) = rest.split_at(if rest.len() - end < size { rest.len() } else { end });
            means
                .push((weighted_mean(bin, |outcome| outcome.probability), weighted_mean(bin, |outcome| outcome.label)));
            rest = later;
        }
        means
    };
    let brier =
        |method: &Method| weighted_mean(&method.outcomes, |outcome| (outcome.probability - outcome.label).powi(2));
    let lines: Vec<_> =
        methods.iter().map(|own| (named(own, "Brier", Some(brier(own))), bins(&own.outcomes))).collect();
    let highest = lines.iter().flat_map(|(_, points)| points).map(|point| point.0.max(point.1)).reduce(f64::max)?;
    let top = [0.05, 0.1, 0.25, 0.5].into_iter().find(|&own| own >= highest).unwrap_or(1.0);
    let marks = lines.iter().zip(COLOURS.iter().cycle()).map(|((_, points), colour)| {
        Plot::Scatter(ScatterPlot::new().with_data(points.clone()).with_color(*colour).with_size(3.0))
    });
    let all = plots(lines.iter().cloned(), [(0.0, 0.0), (top, top)]).into_iter().chain(marks).collect();
    let svg = square(all, ["Predicted probability", "Observed share"], top);
    Some(Figure::new(
        "Calibration",
        "Each point is a band of risk. On the dotted line, the probabilities are right.",
        svg,
    ))
}

fn histogram(probabilities: &[f64]) -> (Vec<Figure>, String) {
    let known: Vec<_> = probabilities.iter().filter(|own| (0.0..=1.0).contains(*own)).collect();
    let legend = format!("{} predictions, without outcomes of both kinds to judge them by.", probabilities.len());
    let Some(highest) = known.iter().map(|own| **own).reduce(f64::max) else { return (Vec::new(), legend) };
    let (percent, mut counts) =
        ([1, 2, 5].into_iter().find(|&own| own as f64 / 10.0 >= highest).unwrap_or(10), [0.0; 10]);
    known.iter().for_each(|&&own| counts[((own * 100.0) as usize / percent).min(9)] += 1.0);
    let bars =
        (0..).zip(counts).map(|(at, count)| (format!("{}–{}", at * percent, (at + 1) * percent), count, COLOURS[0]));
    let plots = vec![Plot::Bar(BarPlot::new().with_colored_bars(bars))];
    let svg =
        chart::svg(plots, ["Predicted probability (%)", "Predictions"], |own| own.with_width(640.0).with_height(340.0));
    (vec![Figure::new("Predicted probabilities", "", svg)], legend)
}

fn named(method: &Method, measure: &str, value: Option<f64>) -> String {
    let figure = format!("{measure} {:.3}", value.unwrap_or(f64::NAN));
    if method.name.is_empty() { figure } else { format!("{}: {figure}", method.name) }
}

fn thinned(points: impl Iterator<Item = (f64, f64)>) -> Points {
    let (mut kept, mut points) = (Points::new(), points.peekable());
    while let Some(point) = points.next() {
        let has_moved = kept.last().is_none_or(|last| (point.0 - last.0).abs() + (point.1 - last.1).abs() >= STEP);
        kept.extend((has_moved || points.peek().is_none()).then_some(point));
    }
    kept
}

fn plots(lines: impl Iterator<Item = (String, Points)>, reference: [(f64, f64); 2]) -> Vec<Plot> {
    let lines = lines.enumerate().filter(|(_, (_, points))| !points.is_empty()).map(|(at, (name, points))| {
        let line = LinePlot::new().with_data(points).with_color(COLOURS[at % COLOURS.len()]).with_legend(name);
        if at < COLOURS.len() { line } else { line.with_dashed() }.with_stroke_width(1.8)
    });
    let reference = LinePlot::new().with_data(reference).with_color("#888888").with_stroke_width(1.0).with_dotted();
    [reference].into_iter().chain(lines).map(Plot::Line).collect()
}

fn square(plots: Vec<Plot>, axes: [&str; 2], top: f64) -> String {
    chart::svg(plots, axes, |layout| {
        let layout = layout.with_x_axis_min(0.0).with_x_axis_max(top).with_y_axis_min(0.0).with_y_axis_max(top);
        let layout = layout.with_x_tick_step(top / 5.0).with_y_tick_step(top / 5.0).with_show_grid(false);
        layout
            .with_legend_position(LegendPosition::OutsideRightTop)
            .with_legend_box(false)
            .with_width(590.0)
            .with_height(380.0)
    })
}
