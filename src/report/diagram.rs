//! Lays out the strongest edges of one graph as boxes and arrows.
//!
//! The `layout` crate places the boxes and routes the arrows, and `templates/network.svg` draws them.

use askama::Template;
use layout::core::base::Orientation;
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, LineEndKind, ShapeKind};
use layout::topo::layout::VisualGraph;

use super::arrows::{Canvas, Stroke};
use super::chart::FONT;
use super::labels::Labels;

// A figure with more arrows or boxes than these cannot be read.
const MAX_ARROWS: usize = 8;
const MAX_NODES: usize = 8;
/// An arrow is drawn only if its weight is at least this share of the strongest arrow's.
const MIN_WEIGHT_SHARE: f64 = 0.1;
/// Two opposite edges are one arrow with two heads if the weaker is at least this share of the stronger.
const MUTUAL_WEIGHT_SHARE: f64 = 0.75;
const LINE_CHARACTERS: usize = 22;
const LINE_HEIGHT: f64 = 14.0;

/// The source, target and weight of each edge, with the heaviest first.
pub type Edges<'a> = [((&'a String, &'a String), f64)];

/// A graph that has been laid out.
#[derive(Template)]
#[template(path = "network.svg", escape = "html")]
pub struct Diagram {
    nodes: Vec<Node>,
    arrows: Vec<Stroke>,
    top_left: Point,
    size: Point,
    font: &'static str,
    /// How many edges are shown, whether as arrows or as the shades of boxes.
    pub edge_count: usize,
}

/// The box of one code.
struct Node {
    /// The full label, which is shown as a tooltip.
    name: String,
    /// The lines of the label, each with the distance of its baseline from the top of the box.
    lines: Vec<(String, f64)>,
    centre: Point,
    size: Point,
    /// From 0 to 1, the weight of the edge from the code to itself, relative to the heaviest such edge.
    shade: f64,
}

impl Node {
    /// Makes a box that fits the label of `code`. It has no position yet.
    fn new(code: &str, labels: &Labels, shade: f64) -> Self {
        let lines = wrap(&labels.of(code, 60));
        let width = lines.iter().map(|line| text_width(line)).fold(30.0, f64::max);
        let size = Point::new(width + 16.0, LINE_HEIGHT * lines.len() as f64 + 12.0);
        let baselines = (0..).map(|line| 17.0 + LINE_HEIGHT * f64::from(line));
        Self {
            name: labels.of(code, 400),
            lines: lines.into_iter().zip(baselines).collect(),
            centre: Point::zero(),
            size,
            shade,
        }
    }

    /// Whether `point` is inside the box. The border does not count, since an arrow may touch it.
    fn covers(&self, point: Point) -> bool {
        let offset = point.sub(self.centre);
        offset.x.abs() < self.size.x / 2.0 - 1.0 && offset.y.abs() < self.size.y / 2.0 - 1.0
    }
}

impl Diagram {
    /// Lays out as many arrows as can be routed clear of the boxes.
    pub fn of(edges: &Edges, labels: &Labels) -> Option<Self> {
        let mut attempts = (0..=MAX_ARROWS).rev().flat_map(|max_arrows| [(max_arrows, false), (max_arrows, true)]);
        attempts.find_map(|(max_arrows, is_unoptimized)| Self::lay_out(edges, labels, max_arrows, is_unoptimized))
    }

    /// Returns `None` if there is nothing to draw, or if an arrow crosses a box. `is_unoptimized` turns off the library's
    /// optimisation of the layout, which sometimes makes it worse.
    fn lay_out(edges: &Edges, labels: &Labels, max_arrows: usize, is_unoptimized: bool) -> Option<Self> {
        let (codes, links) = select_strongest(edges, max_arrows);
        let loop_weight =
            |code| edges.iter().find(|(ends, _)| *ends == (code, code)).map_or(0.0, |&(_, weight)| weight);
        let loop_weights: Vec<_> = codes.iter().copied().map(loop_weight).collect();
        let heaviest_loop = loop_weights.iter().copied().reduce(f64::max)?.max(f64::MIN_POSITIVE);
        let edge_count = links.iter().map(|link| 1 + usize::from(link.is_mutual)).sum::<usize>()
            + loop_weights.iter().filter(|&&weight| weight > 0.0).count();

        let mut graph = VisualGraph::new(Orientation::TopToBottom);
        let mut nodes = Vec::new();
        let mut handles = Vec::new();
        for (code, weight) in codes.iter().zip(&loop_weights) {
            let node = Node::new(code, labels, weight / heaviest_loop);
            let mut element =
                Element::create(ShapeKind::new_box(""), StyleAttr::simple(), Orientation::LeftToRight, node.size);
            let spacing = Point::new(28.0, 48.0);
            element.pos = Position::new(Point::zero(), node.size, Point::zero(), spacing);
            handles.push(graph.add_node(element));
            nodes.push(node);
        }
        for link in &links {
            let mut arrow = Arrow::simple("");
            arrow.start = if link.is_mutual { LineEndKind::Arrow } else { LineEndKind::None };
            // The library's widths are integers, so these are in tenths of a pixel.
            arrow.look.line_width = (10.0 + 45.0 * link.weight / links[0].weight) as usize;
            graph.add_edge(arrow, handles[link.ends[0]], handles[link.ends[1]]);
        }
        let mut canvas = Canvas::default();
        graph.do_it(false, is_unoptimized, false, &mut canvas);
        for (node, handle) in nodes.iter_mut().zip(handles) {
            node.centre = graph.pos(handle).center();
        }
        let Canvas { arrows, mut points } = canvas;
        if nodes.iter().any(|node| points.iter().any(|&point| node.covers(point))) {
            return None;
        }

        points.extend(nodes.iter().flat_map(|node| [-0.5, 0.5].map(|side| node.centre.add(node.size.scale(side)))));
        let bound = |pick: fn(f64, f64) -> f64| {
            points.iter().copied().reduce(|a, b| Point::new(pick(a.x, b.x), pick(a.y, b.y)))
        };
        let margin = Point::splat(8.0);
        let top_left = bound(f64::min)?.sub(margin);
        let bottom_right = bound(f64::max)?.add(margin);
        Some(Self { nodes, arrows, top_left, size: bottom_right.sub(top_left), font: FONT, edge_count })
    }
}

/// An arrow that is to be drawn.
struct Link {
    /// The positions of its source and target among the selected codes.
    ends: [usize; 2],
    weight: f64,
    /// Whether it also stands for the opposite edge, and so has two heads.
    is_mutual: bool,
}

/// Greedily selects the codes and arrows to draw, with the strongest first.
fn select_strongest<'a>(edges: &Edges<'a>, max_arrows: usize) -> (Vec<&'a String>, Vec<Link>) {
    let mut codes = Vec::new();
    let mut links = Vec::<Link>::new();
    for &((source, target), weight) in edges {
        let position = |codes: &[_], code| codes.iter().position(|selected| *selected == code);
        let from = position(&codes, source);
        let to = position(&codes, target);
        if source == target {
            // A loop alone earns its code a box only if it is among the heaviest of all the edges.
            if from.is_none() && codes.len() < 2 && weight >= 3.0 * MIN_WEIGHT_SHARE * edges[0].1 {
                codes.push(source);
            }
        } else if let Some(opposite) = links
            .iter_mut()
            .find(|link| link.ends.map(Some) == [to, from] && weight >= MUTUAL_WEIGHT_SHARE * link.weight)
        {
            opposite.is_mutual = true;
        } else if links.len() < max_arrows
            && links.first().is_none_or(|strongest| weight >= MIN_WEIGHT_SHARE * strongest.weight)
            && codes.len() + usize::from(from.is_none()) + usize::from(to.is_none()) <= MAX_NODES
        {
            let ends = [source, target].map(|code| {
                position(&codes, code).unwrap_or_else(|| {
                    codes.push(code);
                    codes.len() - 1
                })
            });
            links.push(Link { ends, weight, is_mutual: false });
        }
    }
    (codes, links)
}

/// Breaks `text` into lines, after a space or a separator where there is one.
fn wrap(text: &str) -> Vec<String> {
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

/// Estimates a width in pixels. The estimate is generous, since the reader's font is not known.
fn text_width(line: &str) -> f64 {
    let width = |character: char| match character {
        'W' | 'M' | 'm' | 'w' | '%' | '@' => 11.0,
        'A'..='Z' | '&' => 8.6,
        _ if character.is_ascii() => 6.7,
        _ => 12.0,
    };
    line.chars().map(width).sum()
}
