//! The colours, font and rendering that all charts share. Charts are drawn with the `kuva` library.

use kuva::render::layout::Layout;
use kuva::render::plots::Plot;

/// Paul Tol's muted scheme, whose colours readers with colour blindness can tell apart.
pub const COLOURS: [&str; 10] =
    ["#332288", "#cc6677", "#117733", "#88ccee", "#882255", "#999933", "#44aa99", "#aa4499", "#ddcc77", "#555555"];
pub const FONT: &str = "Helvetica, Arial, 'Liberation Sans', sans-serif";

/// Escapes dollar signs, since the library reads what is between them as a formula.
pub fn escape_math(text: &str) -> String {
    text.replace('$', "\\$")
}

/// Renders `plots` as one chart. `axis_titles` are for x and y, and `adjust` makes any other changes to the layout.
pub fn svg(plots: Vec<Plot>, axis_titles: [&str; 2], adjust: impl FnOnce(Layout) -> Layout) -> String {
    let layout =
        Layout::auto_from_plots(&plots).with_font_family(FONT.replace('\'', "")).with_label_size(13).with_tick_size(12);
    let svg = kuva::render_to_svg(plots, adjust(layout.with_x_label(axis_titles[0]).with_y_label(axis_titles[1])));
    // The library gives every chart the same ids, so a prefix keeps those of one page apart.
    let prefix = format!("{:x}", twox_hash::XxHash64::oneshot(0, svg.as_bytes()));
    let svg = svg.replace(" id=\"", &format!(" id=\"{prefix}")).replace("=\"url(#", &format!("=\"url(#{prefix}"));
    // A chart needs a `viewBox` in order to shrink with the page.
    let attribute = |name: &str| svg.split(&format!(" {name}=\"")).nth(1).and_then(|rest| rest.split('"').next());
    match (attribute("viewBox"), attribute("width"), attribute("height")) {
        (None, Some(width), Some(height)) => svg.replacen("<svg", &format!("<svg viewBox=\"0 0 {width} {height}\""), 1),
        _ => svg,
    }
}
