//! What all charts share.

use kuva::render::layout::Layout;
use kuva::render::plots::Plot;

/// Paul Tol's muted scheme, whose colours readers with colour blindness can tell apart.
pub const COLOURS: [&str; 10] =
    ["#332288", "#cc6677", "#117733", "#88ccee", "#882255", "#999933", "#44aa99", "#aa4499", "#ddcc77", "#555555"];
pub const FONT: &str = "Helvetica, Arial, 'Liberation Sans', sans-serif";

/// The library reads what is between dollar signs as a formula.
pub fn literally(text: &str) -> String {
    text.replace('$', "\\$")
}

pub fn svg(plots: Vec<Plot>, axes: [&str; 2], adjust: impl FnOnce(Layout) -> Layout) -> String {
    let layout =
        Layout::auto_from_plots(&plots).with_font_family(FONT.replace('\'', "")).with_label_size(13).with_tick_size(12);
    let svg = kuva::render_to_svg(plots, adjust(layout.with_x_label(axes[0]).with_y_label(axes[1])));
    // Every chart has the same ids, and they share a page.
    let own = format!("{:x}", twox_hash::XxHash64::oneshot(0, svg.as_bytes()));
    let svg = svg.replace(" id=\"", &format!(" id=\"{own}")).replace("=\"url(#", &format!("=\"url(#{own}"));
    let size = |name: &str| svg.split(&format!(" {name}=\"")).nth(1).and_then(|rest| rest.split('"').next());
    match (size("viewBox"), size("width"), size("height")) {
        (None, Some(width), Some(height)) => svg.replacen("<svg", &format!("<svg viewBox=\"0 0 {width} {height}\""), 1),
        _ => svg,
    }
}
