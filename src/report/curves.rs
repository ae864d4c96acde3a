//! Draws predictions as ROC, precision-recall and calibration curves, with a line for each method. Predictions without
//! outcomes are drawn as a histogram.

use datafusion::error::Result;
use kuva::plot::{BarPlot, LegendPosition, LinePlot, ScatterPlot};
use kuva::render::plots::Plot;
use phenosql_kernels::metrics::Scores;

use super::chart::{self, COLOURS, escape_math};
use super::figure::{Drawing, Figure};
use super::frame::{Frame, Group, sort_naturally};
use super::labels::{Labels, shorten};

/// The columns that may hold what really happened, in order of preference.
pub const OUTCOME_COLUMNS: &[&str] = &["label", "observed"];
/// Each colour is used for one solid line and one dashed line.
const MAX_METHODS: usize = 2 * COLOURS.len();
/// A curve keeps a point only when it has moved this far, so it has a few hundred however many patients there are.
const MIN_POINT_DISTANCE: f64 = 0.005;

type Points = Vec<(f64, f64)>;

/// The predictions of one model.
struct Method {
    name: String,
    scores: Scores,
    /// The predictions that have a probability, sorted by it.
    outcomes: Vec<Outcome>,
}

struct Outcome {
    probability: f64,
    /// The label is 1 for a case and 0 for a control.
    label: f64,
    weight: f64,
}

fn weighted_mean(outcomes: &[Outcome], term: impl Fn(&Outcome) -> f64) -> f64 {
    let total: f64 = outcomes.iter().map(|outcome| outcome.weight).sum();
    outcomes.iter().map(|outcome| outcome.weight * term(outcome)).sum::<f64>() / total
}

pub fn draw(frame: &Frame, _: &Labels) -> Result<Drawing> {
    let outcome_column = OUTCOME_COLUMNS.iter().copied().find(|name| frame.has_numbers(name));
    let labels = frame.numbers(outcome_column.unwrap_or("label"))?;
    let probabilities = frame.numbers("probability")?;
    let scores = if frame.has_numbers("score") { frame.numbers("score")? } else { probabilities.clone() };
    let weights = frame.has_numbers("sample_weight").then(|| frame.numbers("sample_weight")).transpose()?;
    let is_binary = labels.iter().all(|label| label.is_nan() || [1.0, 0.0, -1.0].contains(label));
    if !is_binary {
        return Ok(histogram(&probabilities));
    }

    let (mut groups, has_repeats) = group_by_method(frame)?;
    sort_naturally(&mut groups);
    let mut methods = Vec::new();
    let mut prediction_count = 0;
    let mut case_count = 0;
    for Group { name, mut rows } in groups {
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
        let has_both_classes = scores.roc_auc().is_some();
        if has_both_classes {
            prediction_count += rows.len();
            case_count += rows.iter().filter(|&&row| labels[row] == 1.0).count();
            methods.push(Method { name: escape_math(&shorten(&name, 24)), scores, outcomes });
        }
    }
    if methods.is_empty() {
        return Ok(histogram(&probabilities));
    }

    let method_count = methods.len();
    let base_rate = case_count as f64 / prediction_count as f64;
    let mut legend = if methods.iter().all(|method| method.scores.count() == methods[0].scores.count()) {
        let per_curve = prediction_count / method_count;
        format!("Each curve rests on {per_curve} predictions, {:.1}% of them positive.", 100.0 * base_rate)
    } else {
        format!("The curves rest on unequal numbers of predictions, {prediction_count} in all.")
    };
    if frame.groups(&[("fold", "")])?.len() > 1 {
        legend += " Folds are pooled, so a figure here can differ a little from its mean over folds.";
    }
    if weights.is_some() {
        legend += " Calibration and the Brier score use `sample_weight`, and the other curves do not.";
    }
    if has_repeats {
        legend += " A curve has several predictions for one sample. If they are from different models, name those in a column `method`.";
    }
    if method_count > MAX_METHODS {
        legend += &format!(" Only {MAX_METHODS} of the {method_count} methods are drawn.");
        methods.truncate(MAX_METHODS);
    }
    let mut figures = vec![roc(&methods), precision_recall(&methods, base_rate)];
    figures.extend(calibration(&methods));
    Ok(Drawing { figures, legend })
}

/// Returns the rows of each method, and whether some method has two predictions for one sample. While one has, any
/// other text column that tells such predictions apart is taken to be part of the method's name.
fn group_by_method(frame: &Frame) -> Result<(Vec<Group>, bool)> {
    let sample_columns = ["patient_id", "index_time", "time", "visit", "code"].map(|name| (name, ""));
    let mut method_columns = vec![("data", ""), ("model", ""), ("method", ""), ("rule", ""), ("k", "k = ")];
    let count_distinct =
        |columns: &[(&str, &str)]| frame.groups(&[columns, &sample_columns].concat()).map(|groups| groups.len());
    let row_count = frame.row_count();
    let mut distinct = if frame.has("patient_id") { count_distinct(&method_columns)? } else { row_count };
    for field in frame.0.schema_ref().fields().iter().filter(|field| field.data_type().is_string()) {
        if distinct == row_count {
            break;
        }
        let wider_columns = [&method_columns[..], &[(field.name().as_str(), "")]].concat();
        let wider_distinct = count_distinct(&wider_columns)?;
        if wider_distinct > distinct {
            distinct = wider_distinct;
            method_columns = wider_columns;
        }
    }
    Ok((frame.groups(&method_columns)?, distinct < row_count))
}

fn roc(methods: &[Method]) -> Figure {
    let lines = methods.iter().map(|method| {
        let points = method.scores.curve().map(|point| (point.false_positive_rate, point.recall));
        (legend_entry(method, "AUC", method.scores.roc_auc()), thin([(0.0, 0.0)].into_iter().chain(points)))
    });
    let svg = square_chart(line_plots(lines, [(0.0, 0.0), (1.0, 1.0)]), ["False positive rate", "Sensitivity"], 1.0);
    Figure::new("ROC curve", "Nearer the top left is better. The dotted line is chance.", svg)
}

fn precision_recall(methods: &[Method], base_rate: f64) -> Figure {
    let lines = methods.iter().map(|method| {
        let points = thin(method.scores.curve().map(|point| (point.recall, point.precision)));
        // The curve is a step function whose area is the average precision: each step reaches back to the last recall.
        let starts = [0.0].into_iter().chain(points.iter().map(|&(recall, _)| recall));
        let steps = starts.zip(&points).flat_map(|(start, &(end, precision))| [(start, precision), (end, precision)]);
        (legend_entry(method, "AP", method.scores.average_precision()), steps.collect())
    });
    let axis_titles = ["Sensitivity (recall)", "Positive predictive value (precision)"];
    let svg = square_chart(line_plots(lines, [(0.0, base_rate), (1.0, base_rate)]), axis_titles, 1.0);
    let note = "Higher is better. The dotted line is chance, and AP is average precision.";
    Figure::new("Precision and recall", note, svg)
}

/// Returns `None` if no method has probabilities.
fn calibration(methods: &[Method]) -> Option<Figure> {
    let line = |method: &Method| {
        let brier = weighted_mean(&method.outcomes, |outcome| (outcome.probability - outcome.label).powi(2));
        (legend_entry(method, "Brier", Some(brier)), calibration_bins(&method.outcomes))
    };
    let lines: Vec<_> = methods.iter().map(line).collect();
    let highest = lines.iter().flat_map(|(_, points)| points).map(|&(x, y)| x.max(y)).reduce(f64::max)?;
    let axis_max = [0.05, 0.1, 0.25, 0.5].into_iter().find(|&limit| limit >= highest).unwrap_or(1.0);
    let mut plots = line_plots(lines.iter().cloned(), [(0.0, 0.0), (axis_max, axis_max)]);
    for ((_, points), colour) in lines.into_iter().zip(COLOURS.iter().cycle()) {
        plots.push(Plot::Scatter(ScatterPlot::new().with_data(points).with_color(*colour).with_size(3.0)));
    }
    let svg = square_chart(plots, ["Predicted probability", "Observed share"], axis_max);
    let note = "Each point is a band of risk. On the dotted line, the probabilities are right.";
    Some(Figure::new("Calibration", note, svg))
}

/// Returns the mean probability and the mean label of each bin. There are ten bins of about equal size, or fewer if that
/// is needed for each to have ten predictions. Equal probabilities share a bin.
fn calibration_bins(outcomes: &[Outcome]) -> Points {
    let bin_size = (outcomes.len() / 10).max(10);
    let mut remaining = outcomes;
    let mut means = Points::new();
    while !remaining.is_empty() {
        let upper_bound = remaining[bin_size.min(remaining.len()) - 1].probability;
        let end = remaining.partition_point(|outcome| outcome.probability <= upper_bound);
        // A remainder that is too small for a bin joins this one.
        let (bin, later) = remaining.split_at(if remaining.len() - end < bin_size { remaining.len() } else { end });
        means.push((weighted_mean(bin, |outcome| outcome.probability), weighted_mean(bin, |outcome| outcome.label)));
        remaining = later;
    }
    means
}

/// Draws ten bins, each as wide as is needed to reach the highest probability.
fn histogram(probabilities: &[f64]) -> Drawing {
    let valid: Vec<_> = probabilities.iter().copied().filter(|probability| (0.0..=1.0).contains(probability)).collect();
    let legend = format!("{} predictions, without outcomes of both kinds to judge them by.", probabilities.len());
    let Some(highest) = valid.iter().copied().reduce(f64::max) else { return Drawing { figures: Vec::new(), legend } };
    let bin_percent = [1, 2, 5].into_iter().find(|&percent| percent as f64 / 10.0 >= highest).unwrap_or(10);
    let mut counts = [0.0; 10];
    for probability in valid {
        counts[((probability * 100.0) as usize / bin_percent).min(9)] += 1.0;
    }
    let bin_name = |bin: usize| format!("{}–{}", bin * bin_percent, (bin + 1) * bin_percent);
    let bars = counts.into_iter().enumerate().map(|(bin, count)| (bin_name(bin), count, COLOURS[0]));
    let plots = vec![Plot::Bar(BarPlot::new().with_colored_bars(bars))];
    let axis_titles = ["Predicted probability (%)", "Predictions"];
    let svg = chart::svg(plots, axis_titles, |layout| layout.with_width(640.0).with_height(340.0));
    Drawing { figures: vec![Figure::new("Predicted probabilities", "", svg)], legend }
}

fn legend_entry(method: &Method, metric: &str, value: Option<f64>) -> String {
    let score = format!("{metric} {:.3}", value.unwrap_or(f64::NAN));
    if method.name.is_empty() { score } else { format!("{}: {score}", method.name) }
}

/// Drops the points that are too close to the one before to be seen. The last point is always kept.
fn thin(points: impl Iterator<Item = (f64, f64)>) -> Points {
    let mut points = points.peekable();
    let mut kept = Points::new();
    while let Some((x, y)) = points.next() {
        let has_moved =
            kept.last().is_none_or(|(last_x, last_y)| (x - last_x).abs() + (y - last_y).abs() >= MIN_POINT_DISTANCE);
        if has_moved || points.peek().is_none() {
            kept.push((x, y));
        }
    }
    kept
}

/// Plots each named line in a colour of its own, over a dotted line between the two points of `reference`.
fn line_plots(lines: impl Iterator<Item = (String, Points)>, reference: [(f64, f64); 2]) -> Vec<Plot> {
    let lines = lines.enumerate().filter(|(_, (_, points))| !points.is_empty()).map(|(index, (name, points))| {
        let line = LinePlot::new().with_data(points).with_color(COLOURS[index % COLOURS.len()]).with_legend(name);
        if index < COLOURS.len() { line } else { line.with_dashed() }.with_stroke_width(1.8)
    });
    let reference = LinePlot::new().with_data(reference).with_color("#888888").with_stroke_width(1.0).with_dotted();
    [reference].into_iter().chain(lines).map(Plot::Line).collect()
}

/// Draws a chart whose axes both run from 0 to `axis_max`.
fn square_chart(plots: Vec<Plot>, axis_titles: [&str; 2], axis_max: f64) -> String {
    chart::svg(plots, axis_titles, |layout| {
        let layout =
            layout.with_x_axis_min(0.0).with_x_axis_max(axis_max).with_y_axis_min(0.0).with_y_axis_max(axis_max);
        let layout = layout.with_x_tick_step(axis_max / 5.0).with_y_tick_step(axis_max / 5.0).with_show_grid(false);
        layout
            .with_legend_position(LegendPosition::OutsideRightTop)
            .with_legend_box(false)
            .with_width(590.0)
            .with_height(380.0)
    })
}
