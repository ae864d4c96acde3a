//! Signatures and patients' graphs, as arrows between codes.

use askama::Template;
use datafusion::error::Result;
use layout::core::base::Orientation;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, LineEndKind, ShapeKind};
use layout::topo::layout::VisualGraph;

use super::chart::FONT;
use super::frame::{Frame, ranked};
use super::labels::{Labels, shortened};
use super::{Drawing, Figure, render};

// More than this is a hairball.
const MOST_ARROWS: usize = 8;
const MOST_NODES: usize = 8;
const MOST_SIGNATURES: usize = 40;
const MOST_SAMPLES: usize = 4;
/// Of the strongest arrow.
const FAINTEST: f64 = 0.1;
/// Two opposite edges are one arrow with two heads if the weaker is this much of the stronger.
const ALIKE: f64 = 0.75;
const LINE_CHARACTERS: usize = 22;
const LINE_HEIGHT: f64 = 14.0;

/// Source, target and weight, the heaviest first.
type Edges<'a> = [((&'a String, &'a String), f64)];

pub fn draw(frame: &Frame, labels: &Labels) -> Result<Drawing> {
    if !frame.has("source") || !frame.has("target") || !frame.has_numbers("weight") {
        return Ok(None);
    }
    let groups = frame.groups(&[("patient_id", "Patient "), ("index_time", "at "), ("feature", "")])?;
    if frame.has("patient_id") && groups.len() > MOST_SAMPLES {
        return Ok(None);
    }
    let (sources, targets) = (frame.texts("source")?, frame.texts("target")?);
    let [weights, shares, patients] = ["weight", "share", "patients"].map(|name| frame.numbers(name));
    let (weights, shares, patients, mut figures) = (weights?, shares?, patients?, Vec::new());
    for (name, rows) in groups.iter().take(MOST_SIGNATURES) {
        let positive = rows.iter().filter(|&&row| weights[row] > 0.0);
        let edges = ranked(positive.map(|&row| ((&sources[row], &targets[row]), weights[row])));
        let Some((picture, drawn)) = Picture::of(&edges, labels) else { continue };
        let facts = [
            Some(format!("{drawn} of {} edges", edges.len())),
            shares[rows[0]].is_finite().then(|| format!("mean share {:.1}%", 100.0 * shares[rows[0]])),
            patients[rows[0]].is_finite().then(|| format!("rests on {:.0} patients", patients[rows[0]])),
        ];
        let title = if name.is_empty() { "Graph".into() } else { shortened(name, 80) };
        let figure = Figure::new(&title, facts.into_iter().flatten().collect::<Vec<_>>().join("; "), render(&picture)?);
        figures.push(Figure { dot: Some(dot(&title, &edges, labels)), ..figure });
    }
    let mut legend = "An arrow leads from an earlier code to a later one, and is thicker for a stronger edge of its \
                      figure. Two heads mean either order, or the same time. A darker box has a stronger edge to \
                      itself: it occurs more. The strongest edges are drawn, and the DOT file has up to 1,000."
        .to_owned();
    if groups.len() > MOST_SIGNATURES {
        legend += &format!(" These are the first {MOST_SIGNATURES} of {} graphs.", groups.len());
    }
    Ok(Some((figures, legend)))
}

fn dot(title: &str, edges: &Edges, labels: &Labels) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    // Graphviz reads entities in a label.
    let label = |code| quoted(&labels.of(code, 400).replace('&', "&amp;"));
    let edges = &edges[..edges.len().min(1000)];
    let nodes = ranked(edges.iter().flat_map(|&((source, target), weight)| [(source, weight), (target, weight)]));
    let nodes = nodes.iter().map(|(code, _)| format!("  {} [label={}];\n", quoted(code), label(code)));
    let arrows = edges.iter().map(|((source, target), weight)| {
        let (source, target, width) = (quoted(source), quoted(target), 0.5 + 5.5 * weight / edges[0].1);
        format!("  {source} -> {target} [penwidth={width:.2}, tooltip=\"{weight}\"];\n")
    });
    format!("digraph {} {{\n  node [shape=box];\n{}}}\n", quoted(title), nodes.chain(arrows).collect::<String>())
}

#[derive(Template)]
#[template(path = "network.svg", escape = "html")]
struct Picture {
    nodes: Vec<Node>,
    arrows: Vec<Stroke>,
    corner: Point,
    size: Point,
    font: &'static str,
}

struct Node {
    name: String,
    /// With the height of each.
    lines: Vec<(String, f64)>,
    centre: Point,
    size: Point,
    shade: f64,
}

impl Node {
    /// An arrow may touch its rim.
    fn covers(&self, point: Point) -> bool {
        let offset = point.sub(self.centre);
        offset.x.abs() < self.size.x / 2.0 - 1.0 && offset.y.abs() < self.size.y / 2.0 - 1.0
    }
}

struct Stroke {
    path: String,
    width: f64,
    heads: Vec<String>,
}

impl Picture {
    /// With how many edges it shows. It has as many arrows as can be routed clear of the boxes.
    fn of(edges: &Edges, labels: &Labels) -> Option<(Self, usize)> {
        let mut attempts = (0..=MOST_ARROWS).rev().flat_map(|arrows| [(arrows, false), (arrows, true)]);
        attempts.find_map(|(arrows, plainly)| Self::lay_out(edges, labels, arrows, plainly))
    }

    /// `plainly` turns off the library's improvements, which sometimes make things worse.
    fn lay_out(edges: &Edges, labels: &Labels, most_arrows: usize, plainly: bool) -> Option<(Self, usize)> {
        let (codes, links) = choose(edges, most_arrows);
        let own_weight = |code| edges.iter().find(|(ends, _)| *ends == (code, code)).map_or(0.0, |edge| edge.1);
        let loops: Vec<_> = codes.iter().copied().map(own_weight).collect();
        let darkest = loops.iter().copied().reduce(f64::max)?.max(f64::MIN_POSITIVE);
        let drawn = links.iter().map(|link| 1 + usize::from(link.mutual)).sum::<usize>();

        let (mut graph, mut nodes, mut handles) = (VisualGraph::new(Orientation::TopToBottom), Vec::new(), Vec::new());
        for (code, weight) in codes.iter().zip(&loops) {
            let lines = wrapped(&labels.of(code, 60));
            let width = lines.iter().map(|line| breadth(line)).fold(30.0, f64::max);
            let size = Point::new(width + 16.0, LINE_HEIGHT * lines.len() as f64 + 12.0);
            let mut element =
                Element::create(ShapeKind::new_box(""), StyleAttr::simple(), Orientation::LeftToRight, size);
            element.pos =
                layout::core::geometry::Position::new(Point::zero(), size, Point::zero(), Point::new(28.0, 48.0));
            handles.push(graph.add_node(element));
            let lines = lines.into_iter().zip((0..).map(|at| 17.0 + LINE_HEIGHT * f64::from(at))).collect();
            nodes.push(Node {
                name: labels.of(code, 400),
                lines,
                centre: Point::zero(),
                size,
                shade: weight / darkest,
            });
        }
        for link in &links {
            let mut arrow = Arrow::simple("");
            arrow.start = if link.mutual { LineEndKind::Arrow } else { LineEndKind::None };
            arrow.look.line_width = (10.0 + 45.0 * link.weight / links[0].weight) as usize;
            graph.add_edge(arrow, handles[link.ends[0]], handles[link.ends[1]]);
        }
        let mut canvas = Canvas::default();
        graph.do_it(false, plainly, false, &mut canvas);
        for (node, handle) in nodes.iter_mut().zip(handles) {
            node.centre = graph.pos(handle).center();
        }
        if nodes.iter().any(|node| canvas.extent.iter().any(|&point| node.covers(point))) {
            return None;
        }
        canvas.extent.extend(nodes.iter().flat_map(|own| [-0.5, 0.5].map(|side| own.centre.add(own.size.scale(side)))));
        let bound = |pick: fn(f64, f64) -> f64| {
            canvas.extent.iter().copied().reduce(|a, b| Point::new(pick(a.x, b.x), pick(a.y, b.y)))
        };
        let (corner, end) = (bound(f64::min)?.sub(Point::splat(8.0)), bound(f64::max)?.add(Point::splat(8.0)));
        let picture = Self { nodes, arrows: canvas.arrows, corner, size: end.sub(corner), font: FONT };
        Some((picture, drawn + loops.iter().filter(|&&weight| weight > 0.0).count()))
    }
}

struct Link {
    ends: [usize; 2],
    weight: f64,
    mutual: bool,
}

/// The codes and arrows to draw, the strongest first.
fn choose<'a>(edges: &Edges<'a>, most_arrows: usize) -> (Vec<&'a String>, Vec<Link>) {
    let (mut codes, mut links) = (Vec::new(), Vec::<Link>::new());
    for &((source, target), weight) in edges {
        let place = |codes: &[_], code| codes.iter().position(|own| *own == code);
        let (from, to) = (place(&codes, source), place(&codes, target));
        if source == target {
            // A code that only occurs is worth a box if it is among the heaviest of all.
            codes
                .extend((from.is_none() && codes.len() < 2 && weight >= 3.0 * FAINTEST * edges[0].1).then_some(source));
        } else if let Some(back) =
            links.iter_mut().find(|own| own.ends.map(Some) == [to, from] && weight >= ALIKE * own.weight)
        {
            back.mutual = true;
        } else if links.len() < most_arrows
            && links.first().is_none_or(|first| weight >= FAINTEST * first.weight)
            && codes.len() + usize::from(from.is_none()) + usize::from(to.is_none()) <= MOST_NODES
        {
            let ends = [source, target].map(|code| {
                place(&codes, code).unwrap_or_else(|| {
                    codes.push(code);
                    codes.len() - 1
                })
            });
            links.push(Link { ends, weight, mutual: false });
        }
    }
    (codes, links)
}

/// Broken after a space or a separator where there is one.
fn wrapped(text: &str) -> Vec<String> {
    let mut lines = vec![String::new()];
    for word in text.split_inclusive([' ', '/', '_', '-', ':']) {
        for piece in word.chars().collect::<Vec<_>>().chunks(LINE_CHARACTERS) {
            match lines.last_mut().filter(|line| line.chars().count() + piece.len() <= LINE_CHARACTERS + 1) {
                Some(line) => line.extend(piece),
                None => lines.push(piece.iter().collect()),
            }
        }
    }
    lines
}

/// Generous, since the reader's font is not known.
fn breadth(line: &str) -> f64 {
    let each = |own: char| match own {
        'W' | 'M' | 'm' | 'w' | '%' | '@' => 11.0,
        'A'..='Z' | '&' => 8.6,
        _ if own.is_ascii() => 6.7,
        _ => 12.0,
    };
    line.chars().map(each).sum()
}

/// The point at `t` of a cubic Bézier curve.
fn along(curve: [Point; 4], t: f64) -> Point {
    let weights = [(1.0 - t).powi(3), 3.0 * (1.0 - t).powi(2) * t, 3.0 * (1.0 - t) * t * t, t.powi(3)];
    curve.iter().zip(weights).fold(Point::zero(), |sum, (point, weight)| sum.add(point.scale(weight)))
}

/// Takes the arrows' routes from the layout. The library's own SVG has heads that grow with the line's width.
#[derive(Default)]
struct Canvas {
    arrows: Vec<Stroke>,
    extent: Vec<Point>,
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
        let (width, mut route, mut shapes) = (look.line_width as f64 / 10.0, route.to_vec(), Vec::new());
        let spell = |point: &Point| format!("{:.1} {:.1}", point.x, point.y);
        // The first pair is a point and its control, and each other is a control and its point.
        route[0] = (route[0].1, route[0].0);
        for (at, _) in [(0, heads.0), (route.len() - 1, heads.1)].into_iter().filter(|&(_, has_head)| has_head) {
            let (control, tip) = route[at];
            let back = control.sub(tip).scale(1.0 / control.distance_to(tip).max(1e-9));
            let (base, side) = (tip.add(back.scale(7.0 + width)), Point::new(-back.y, back.x).scale(3.0 + 0.7 * width));
            shapes.push([tip, base.add(side), base.sub(side)].iter().map(spell).collect::<Vec<_>>().join(" "));
            route[at].1 = base.sub(back);
        }
        let mut path = format!("M{}", spell(&route[0].1));
        for (at, pair) in route.windows(2).enumerate() {
            let ((control, start), (next_control, end)) = (pair[0], pair[1]);
            // A route is smooth where it passes through a point.
            let curve = [start, if at == 0 { control } else { start.scale(2.0).sub(control) }, next_control, end];
            path += &format!(" C{} {} {}", spell(&curve[1]), spell(&curve[2]), spell(&end));
            self.extent.extend((0..=60).map(|step| along(curve, f64::from(step) / 60.0)));
        }
        self.arrows.push(Stroke { path, width, heads: shapes });
    }

    fn draw_rect(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>, _: Option<ClipHandle>) {}

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
