//! Turns the routes that the `layout` crate finds for arrows into SVG paths and arrowheads.

use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;

/// An arrow as SVG draws it.
pub struct Stroke {
    pub path: String,
    pub width: f64,
    /// The points of the polygon of each head.
    pub heads: Vec<String>,
}

/// Returns the point at `t` of a cubic Bézier curve.
fn bezier_point(curve: [Point; 4], t: f64) -> Point {
    let weights = [(1.0 - t).powi(3), 3.0 * (1.0 - t).powi(2) * t, 3.0 * (1.0 - t) * t * t, t.powi(3)];
    curve.iter().zip(weights).fold(Point::zero(), |sum, (point, weight)| sum.add(point.scale(weight)))
}

/// A rendering backend that only collects the arrows. The library's SVG is not used, because its arrowheads grow in
/// proportion to the line's width.
#[derive(Default)]
pub struct Canvas {
    pub arrows: Vec<Stroke>,
    /// Points sampled along the arrows.
    pub points: Vec<Point>,
}

impl RenderBackend for Canvas {
    fn draw_arrow(
        &mut self,
        route: &[(Point, Point)],
        _: bool,
        heads: (bool, bool),
        look: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        let width = look.line_width as f64 / 10.0;
        let coordinates = |point: &Point| format!("{:.1} {:.1}", point.x, point.y);
        // The library's first pair is a point and its control point, and each later pair is the other way round.
        let mut route = route.to_vec();
        route[0] = (route[0].1, route[0].0);

        let mut polygons = Vec::new();
        for (end, _) in [(0, heads.0), (route.len() - 1, heads.1)].into_iter().filter(|&(_, has_head)| has_head) {
            let (control, tip) = route[end];
            let backwards = control.sub(tip).scale(1.0 / control.distance_to(tip).max(1e-9));
            let base = tip.add(backwards.scale(7.0 + width));
            let side = Point::new(-backwards.y, backwards.x).scale(3.0 + 0.7 * width);
            polygons.push([tip, base.add(side), base.sub(side)].iter().map(coordinates).collect::<Vec<_>>().join(" "));
            // The line stops just inside the head, so that it does not blunt the tip.
            route[end].1 = base.sub(backwards);
        }

        let mut path = format!("M{}", coordinates(&route[0].1));
        for (segment, pair) in route.windows(2).enumerate() {
            let (control, start) = pair[0];
            let (next_control, end) = pair[1];
            // Reflecting the last control point keeps the route smooth where it passes through a point.
            let curve = [start, if segment == 0 { control } else { start.scale(2.0).sub(control) }, next_control, end];
            path += &format!(" C{} {} {}", coordinates(&curve[1]), coordinates(&curve[2]), coordinates(&end));
            self.points.extend((0..=60).map(|step| bezier_point(curve, f64::from(step) / 60.0)));
        }
        self.arrows.push(Stroke { path, width, heads: polygons });
    }

    fn draw_rect(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>, _: Option<ClipHandle>) {}

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
