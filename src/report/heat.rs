//! The chronological model's groups.

use std::sync::Arc;

use datafusion::error::Result;
use foldhash::HashMap;
use kuva::plot::{ColorMap, Heatmap};
use kuva::render::plots::Plot;

use super::chart::{self, literally};
use super::frame::{Frame, Groups, ranked};
use super::labels::Labels;
use super::{Drawing, Figure};

const MOST_TRENDS: usize = 30;
const MOST_TRANSITIONS: usize = 10;
const MOST_GROUPS: usize = 16;

/// Each group's name and rows, if the result has a probability for each group and `keys`.
fn groups(frame: &Frame, keys: &[&str]) -> Result<Option<Groups>> {
    let columns: Vec<_> = keys.iter().chain(&["cluster_id"]).map(|name| (*name, "")).collect();
    let is_of_groups = columns.iter().all(|(name, _)| frame.has(name)) && frame.has_numbers("probability");
    if !is_of_groups || frame.has("patient_id") || frame.groups(&columns)?.len() < frame.0.num_rows() {
        return Ok(None);
    }
    let mut groups = frame.groups(&[("cluster_id", "Group ")])?;
    groups.sort_by(|a, b| (a.0.len(), &a.0).cmp(&(b.0.len(), &b.0)));
    Ok(Some(groups).filter(|own| (1..=MOST_GROUPS).contains(&own.len())))
}

pub fn trends(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let Some(groups) = groups(frame, &["code"])? else { return Ok(None) };
    let (codes, chances, shares) = (frame.texts("code")?, frame.numbers("probability")?, frame.numbers("share")?);
    let by_code = |rows: &Vec<usize>| rows.iter().map(|&row| (&codes[row], chances[row])).collect::<HashMap<_, _>>();
    let columns: Vec<_> = groups.iter().map(|(_, rows)| by_code(rows)).collect();
    let row_of = |code| columns.iter().map(|own| own.get(code).copied().unwrap_or(f64::NAN)).collect::<Vec<_>>();
    let all = ranked(codes.iter().zip(chances.iter().copied()));
    // Under the group in which each is commonest, so that a group's own codes stand together.
    let mut shown: Vec<_> = all.iter().take(MOST_TRENDS).map(|&(code, _)| (code, row_of(code))).collect();
    shown.sort_by_key(|(_, row)| phenosql_kernels::chrono::most_likely(row));
    let names = groups.iter().map(|(name, rows)| match shares[rows[0]] {
        share if share.is_nan() || groups.len() > 6 => name.clone(),
        share => format!("{name} ({:.0}%)", 100.0 * share),
    });
    let (codes, cells): (Vec<_>, _) = shown.into_iter().map(|(code, row)| (labels.of(code, 48), row)).unzip();
    let note = (all.len() > codes.len()).then(|| format!("The {} commonest of {} codes.", codes.len(), all.len()));
    let svg = map(cells, codes, names.collect(), ["Group (share of patients)", "Code"], false);
    let figures = svg.map(|svg| Figure::new("Each group's trends", note.unwrap_or_default(), svg));
    Ok(Some((figures.into_iter().collect(), "The chance that a visit has each code. Darker is likelier.".into())))
}

pub fn transitions(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    let Some(groups) = groups(frame, &["source", "target"])? else { return Ok(None) };
    let (sources, targets, chances) = (frame.texts("source")?, frame.texts("target")?, frame.numbers("probability")?);
    let figure = |(name, rows): (String, Vec<usize>)| {
        let pairs: HashMap<_, _> = rows.iter().map(|&row| ((&sources[row], &targets[row]), chances[row])).collect();
        let all = ranked(rows.iter().flat_map(|&row| [(&targets[row], chances[row]), (&sources[row], 0.0)]));
        let shown: Vec<_> = all.iter().take(MOST_TRANSITIONS).map(|own| own.0).collect();
        let row =
            |source| shown.iter().map(|&target| pairs.get(&(source, target)).copied().unwrap_or(f64::NAN)).collect();
        let names: Vec<_> = shown.iter().map(|code| labels.of(code, 30)).collect();
        let axes = ["At the next visit", "At one visit"];
        let svg = map(shown.iter().copied().map(row).collect(), names.clone(), names, axes, true)?;
        let note = (all.len() > shown.len()).then(|| format!("The {} likeliest of {} codes.", shown.len(), all.len()));
        Some(Figure::new(name, note.unwrap_or_default(), svg))
    };
    let legend = "The chance of each code at the visit after one with another. An empty cell is a pair that is not in \
                  the result. Shades compare within a map, and numbers across maps.";
    Ok(Some((groups.into_iter().filter_map(figure).collect(), legend.into())))
}

/// A cell that is NaN stays empty.
fn map(
    cells: Vec<Vec<f64>>,
    rows: Vec<String>,
    columns: Vec<String>,
    axes: [&str; 2],
    slanted: bool,
) -> Option<String> {
    let longest = |names: &[String]| names.iter().map(|own| own.chars().count()).max().map(|own| 7.0 * own as f64);
    let cell_width = if slanted { 40.0 } else { longest(&columns)? + 10.0 };
    let width = 100.0 + longest(&rows)? + f64::max(180.0, cell_width * columns.len() as f64);
    let height = 90.0 + 24.0 * rows.len() as f64 + if slanted { 0.7 * longest(&columns)? } else { 0.0 };
    // Light enough throughout for the numbers to be read.
    let shade = |level: f64| {
        let mix = |dark: f64| (255.0 + if level.is_nan() { 0.0 } else { level * (dark - 255.0) }) as u8;
        format!("#{:02x}{:02x}{:02x}", mix(80.0), mix(155.0), mix(215.0))
    };
    let [rows, columns] = [rows, columns].map(|names| names.iter().map(|own| literally(own)).collect::<Vec<_>>());
    let rows: Vec<_> = rows.into_iter().rev().collect();
    let heat = Heatmap::new().with_data(cells.into_iter().rev()).with_color_map(ColorMap::Custom(Arc::new(shade)));
    let svg = chart::svg(vec![Plot::Heatmap(heat.with_values())], axes, |mut layout| {
        // Each cell has its number, so there is no need for a scale of shades.
        layout.show_colorbar = false;
        let layout = layout.with_x_categories(columns).with_y_categories(rows).with_show_grid(false);
        if slanted { layout.with_x_tick_rotate(-45.0) } else { layout }.with_width(width).with_height(height)
    });
    Some(svg.replace(">NaN</text>", "></text>"))
}
