//! Draws the groups of a chronological model, from `chrono_trends` and `chrono_transitions`, as heat maps.

use std::sync::Arc;

use datafusion::error::Result;
use foldhash::HashMap;
use kuva::plot::{ColorMap, Heatmap};
use kuva::render::plots::Plot;

use super::chart::{self, escape_math};
use super::figure::{Drawing, Figure};
use super::frame::{Frame, Group, ranked_totals, sort_naturally};
use super::labels::Labels;

const MAX_TREND_CODES: usize = 30;
const MAX_TRANSITION_CODES: usize = 10;
const MAX_CLUSTERS: usize = 16;

/// Returns the rows of each cluster. Returns `None` if there are too many clusters to draw, or if a cluster has two
/// rows with the same `keys`, which would compete for one cell.
fn clusters(frame: &Frame, keys: &[&str]) -> Result<Option<Vec<Group>>> {
    let cell_columns: Vec<_> = keys.iter().chain(&["cluster_id"]).map(|name| (*name, "")).collect();
    if frame.groups(&cell_columns)?.len() < frame.row_count() {
        return Ok(None);
    }
    let mut clusters = frame.groups(&[("cluster_id", "Group ")])?;
    sort_naturally(&mut clusters);
    Ok((1..=MAX_CLUSTERS).contains(&clusters.len()).then_some(clusters))
}

/// Draws one map, with a row for each code and a column for each cluster.
pub fn draw_trends(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let Some(clusters) = clusters(frame, &["code"])? else { return Ok(Drawing::default()) };
    let codes = frame.texts("code")?;
    let probabilities = frame.numbers("probability")?;
    let shares = frame.numbers("share")?;

    let by_code = |cluster: &Group| cluster.rows.iter().map(|&row| (&codes[row], probabilities[row])).collect();
    let columns: Vec<HashMap<_, _>> = clusters.iter().map(by_code).collect();
    let cells_of =
        |code| columns.iter().map(|column| column.get(code).copied().unwrap_or(f64::NAN)).collect::<Vec<_>>();
    let ranked = ranked_totals(codes.iter().zip(probabilities.iter().copied()));
    let mut shown: Vec<_> = ranked.iter().take(MAX_TREND_CODES).map(|&(code, _)| (code, cells_of(code))).collect();
    // Codes are ordered by the cluster in which each is commonest, so that a cluster's typical codes stand together.
    shown.sort_by_key(|(_, cells)| phenosql_kernels::chrono::most_likely(cells));

    let column_names = clusters.iter().map(|Group { name, rows }| match shares[rows[0]] {
        share if share.is_nan() || clusters.len() > 6 => name.clone(),
        share => format!("{name} ({:.0}%)", 100.0 * share),
    });
    let note =
        (ranked.len() > shown.len()).then(|| format!("The {} commonest of {} codes.", shown.len(), ranked.len()));
    let (row_names, cells) = shown.into_iter().map(|(code, cells)| (labels.of(code, 48), cells)).unzip();
    let svg = heat_map(cells, row_names, column_names.collect(), ["Group (share of patients)", "Code"], false);
    let figure = svg.map(|svg| Figure::new("Each group's trends", note.unwrap_or_default(), svg));
    let legend = "The chance that a visit has each code. Darker is likelier.";
    Ok(Drawing { figures: figure.into_iter().collect(), legend: legend.into() })
}

/// Draws a map for each cluster, with a row for each earlier code and a column for each later one.
pub fn draw_transitions(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let Some(clusters) = clusters(frame, &["source", "target"])? else { return Ok(Drawing::default()) };
    let sources = frame.texts("source")?;
    let targets = frame.texts("target")?;
    let probabilities = frame.numbers("probability")?;
    let mut figures = Vec::new();
    for Group { name, rows } in clusters {
        let by_pair: HashMap<_, _> =
            rows.iter().map(|&row| ((&sources[row], &targets[row]), probabilities[row])).collect();
        // Codes are ranked by how likely they are as targets. One that is only a source comes last.
        let ranked =
            ranked_totals(rows.iter().flat_map(|&row| [(&targets[row], probabilities[row]), (&sources[row], 0.0)]));
        let shown: Vec<_> = ranked.iter().take(MAX_TRANSITION_CODES).map(|&(code, _)| code).collect();
        let cells_of =
            |source| shown.iter().map(|&target| by_pair.get(&(source, target)).copied().unwrap_or(f64::NAN)).collect();
        let cells = shown.iter().copied().map(cells_of).collect();
        let names: Vec<_> = shown.iter().map(|code| labels.of(code, 30)).collect();
        let svg = heat_map(cells, names.clone(), names, ["At the next visit", "At one visit"], true);
        let note =
            (ranked.len() > shown.len()).then(|| format!("The {} likeliest of {} codes.", shown.len(), ranked.len()));
        figures.extend(svg.map(|svg| Figure::new(name, note.unwrap_or_default(), svg)));
    }
    let legend = "The chance of each code at the visit after one with another. An empty cell is a pair that is not in \
                  the result. Shades compare within a map, and numbers across maps.";
    Ok(Drawing { figures, legend: legend.into() })
}

/// Draws `cells`, whose first row is at the top. A cell that is NaN stays empty. Returns `None` if there are no cells.
fn heat_map(
    cells: Vec<Vec<f64>>,
    row_names: Vec<String>,
    column_names: Vec<String>,
    axis_titles: [&str; 2],
    slants_column_names: bool,
) -> Option<String> {
    let widest = |names: &[String]| names.iter().map(|name| name.chars().count()).max().map(|count| 7.0 * count as f64);
    let cell_width = if slants_column_names { 40.0 } else { widest(&column_names)? + 10.0 };
    let width = 100.0 + widest(&row_names)? + f64::max(180.0, cell_width * column_names.len() as f64);
    let slant_height = if slants_column_names { 0.7 * widest(&column_names)? } else { 0.0 };
    let height = 90.0 + 24.0 * row_names.len() as f64 + slant_height;
    // Even the darkest shade is light enough for a number to be read on it.
    let shade = |level: f64| {
        let mix = |dark: f64| (255.0 + if level.is_nan() { 0.0 } else { level * (dark - 255.0) }) as u8;
        format!("#{:02x}{:02x}{:02x}", mix(80.0), mix(155.0), mix(215.0))
    };
    // The library draws rows from the bottom up.
    let row_names: Vec<_> = row_names.iter().rev().map(|name| escape_math(name)).collect();
    let column_names: Vec<_> = column_names.iter().map(|name| escape_math(name)).collect();
    let plot = Heatmap::new().with_data(cells.into_iter().rev()).with_color_map(ColorMap::Custom(Arc::new(shade)));
    let svg = chart::svg(vec![Plot::Heatmap(plot.with_values())], axis_titles, |mut layout| {
        // Each cell has its number, so there is no need for a scale of shades.
        layout.show_colorbar = false;
        let layout = layout.with_x_categories(column_names).with_y_categories(row_names).with_show_grid(false);
        let layout = if slants_column_names { layout.with_x_tick_rotate(-45.0) } else { layout };
        layout.with_width(width).with_height(height)
    });
    Some(svg.replace(">NaN</text>", "></text>"))
}
