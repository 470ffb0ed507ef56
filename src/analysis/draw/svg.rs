//! Figures as SVG.

use std::collections::BTreeMap;
use std::fmt::Write;

use chainrt_core::error::Result;

use super::figure::{Figure, Kind, LINE_COLOUR, Line, Node, RACE_COLOUR, Race, TRANSFER_COLOUR};
use super::layout::{Layout, Size, Spot};

const MARGIN: f64 = 16.0;
/// The height of the title and the devices' legend, above the picture.
const HEADER: f64 = 52.0;
/// Figures stand side by side up to this width, and then begin a new row.
const MAX_ROW_WIDTH: f64 = 1400.0;
const LINE_HEIGHT: f64 = 14.0;
/// The width of a monospaced letter at 11 px, with a little to spare.
const LETTER_WIDTH: f64 = 6.8;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Most letters beyond the European scripts take two cells.
fn width_of(text: &str) -> f64 {
    text.chars().map(|c| if c >= '\u{2e80}' { 2.0 * LETTER_WIDTH } else { LETTER_WIDTH }).sum()
}

fn label_size(text: &str) -> Size {
    Size { width: width_of(text), height: LINE_HEIGHT }
}

fn node_size(node: &Node) -> Size {
    let widest = node.labels.iter().map(|label| width_of(label)).fold(0.0, f64::max);
    Size { width: widest + 20.0, height: node.labels.len().max(1) as f64 * LINE_HEIGHT + 10.0 }
}

/// Each figure after the first stands in a frame.
pub(super) fn write(figures: &[Figure]) -> Result<String> {
    let mut panels = String::new();
    let mut corner = Point { x: 0.0, y: 0.0 };
    let mut extent = Size::default();
    for figure in figures {
        let canvas = draw(figure)?;
        let size =
            Size { width: (canvas.width + 2.0 * MARGIN).ceil(), height: (canvas.height + HEADER + MARGIN).ceil() };
        if corner.x > 0.0 && corner.x + size.width > MAX_ROW_WIDTH {
            corner = Point { x: 0.0, y: extent.height };
        }
        if figure.caller.is_some() {
            let Size { width, height } = Size { width: size.width - 8.0, height: size.height - 8.0 };
            let style = format!(r#"rx="6" fill="none" stroke="{LINE_COLOUR}" stroke-dasharray="2 3""#);
            let (x, y) = (corner.x + 4.0, corner.y + 4.0);
            let _ = writeln!(panels, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" {style}/>"#);
        }
        let _ = writeln!(
            panels,
            "<g transform=\"translate({} {})\">\n{}</g>",
            corner.x + MARGIN,
            corner.y + HEADER,
            canvas.out
        );
        corner.x += size.width;
        extent = Size { width: extent.width.max(corner.x), height: extent.height.max(corner.y + size.height) };
    }
    let Size { width, height } = extent;
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"monospace\" font-size=\"11\" text-anchor=\"middle\">\n<defs>{}</defs>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{panels}</svg>\n",
        [LINE_COLOUR, TRANSFER_COLOUR, RACE_COLOUR].map(arrowhead).concat(),
    ))
}

fn draw(figure: &Figure) -> Result<Canvas> {
    let node_sizes: Vec<Size> = figure.nodes.iter().map(node_size).collect();
    let label_sizes: Vec<Size> = figure.lines.iter().map(|line| label_size(&line.label)).collect();
    let race_sizes: Vec<Size> = figure.races.iter().map(|race| label_size(&race.label)).collect();
    let layout = Layout::of(figure, &node_sizes, &label_sizes, &race_sizes)?;

    // What is drawn later covers what was drawn before.
    let mut canvas = Canvas { out: String::new(), width: layout.width, height: layout.height };
    for (line, waypoints) in figure.lines.iter().zip(&layout.waypoints) {
        canvas.line(line, &layout.spots, &layout.spots[waypoints.clone()]);
    }
    for (line, waypoints) in figure.lines.iter().zip(&layout.waypoints) {
        let colour = if line.is_transfer { TRANSFER_COLOUR } else { LINE_COLOUR };
        canvas.label(&line.label, centre(&layout.spots[waypoints.start]), colour);
    }
    let racing: Vec<usize> = figure.races.iter().flat_map(|race| race.nodes).collect();
    for (index, (node, spot)) in figure.nodes.iter().zip(&layout.spots).enumerate() {
        canvas.node(node, spot, racing.contains(&index));
    }
    for (race, waypoints) in figure.races.iter().zip(&layout.race_waypoints) {
        canvas.race(race, &layout.spots, &layout.spots[waypoints.clone()]);
    }
    canvas.header(figure);
    Ok(canvas)
}

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

fn centre(spot: &Spot) -> Point {
    Point { x: spot.x, y: spot.y }
}

fn top_of_row(spot: &Spot) -> Point {
    Point { x: spot.x, y: spot.y - spot.row_height / 2.0 }
}

fn bottom_of_row(spot: &Spot) -> Point {
    Point { x: spot.x, y: spot.y + spot.row_height / 2.0 }
}

/// Where a line meets the edge of `node`: as near to `x` as the box is wide.
fn attachment(node: &Spot, x: f64) -> f64 {
    x.clamp(node.x - node.width / 2.0 + 10.0, node.x + node.width / 2.0 - 10.0)
}

/// The path command for a curve that leaves `from` and reaches `to` vertically.
fn curve(from: Point, to: Point) -> String {
    let middle = (from.y + to.y) / 2.0;
    format!("C{:.1} {middle:.1} {:.1} {middle:.1} {:.1} {:.1}", from.x, to.x, to.x, to.y)
}

/// The path from the bottom of `source` down through `waypoints`.
fn trunk(source: &Spot, waypoints: &[Spot]) -> String {
    let mut at = Point { x: attachment(source, waypoints[0].x), ..bottom_of_row(source) };
    let mut path = format!("M{:.1} {:.1}V{:.1}", at.x, source.y + source.height / 2.0, at.y);
    for waypoint in waypoints {
        path += &curve(at, top_of_row(waypoint));
        at = bottom_of_row(waypoint);
        path += &format!("V{:.1}", at.y);
    }
    path
}

/// The path commands from `fork`, which is on a trunk, to the top of `user`.
fn branch(fork: Point, user: &Spot) -> String {
    let bend = curve(fork, Point { x: attachment(user, fork.x), y: top_of_row(user).y - 5.0 });
    format!("{bend}V{:.1}", user.y - user.height / 2.0)
}

/// The path of an arc that joins the bottoms of two boxes of one row, or of one box, by way of `lowest`.
fn arc_beneath(left: &Spot, right: &Spot, lowest: Point) -> String {
    let from = Point { x: left.x - left.width / 4.0, y: left.y + left.height / 2.0 };
    let to = Point { x: right.x + right.width / 4.0, y: right.y + right.height / 2.0 };
    let Point { x, y } = lowest;
    format!(
        "M{:.1} {:.1}Q{:.1} {y:.1} {x:.1} {y:.1}Q{:.1} {y:.1} {:.1} {:.1}",
        from.x, from.y, from.x, to.x, to.x, to.y
    )
}

/// The id of the arrowhead of this colour.
fn arrowhead_id(colour: &str) -> String {
    format!("to{}", colour.trim_start_matches('#'))
}

fn arrowhead(colour: &str) -> String {
    format!(
        "<marker id=\"{}\" viewBox=\"0 0 8 8\" refX=\"7\" refY=\"4\" markerWidth=\"8\" markerHeight=\"8\" \
         markerUnits=\"userSpaceOnUse\" orient=\"auto-start-reverse\"><path d=\"M0 0L8 4L0 8z\" fill=\"{colour}\"/></marker>",
        arrowhead_id(colour)
    )
}

/// The SVG elements so far, and the size that they cover.
struct Canvas {
    out: String,
    width: f64,
    height: f64,
}

impl Canvas {
    fn text(&mut self, text: &str, at: Point, attributes: &str) {
        let baseline = at.y + 4.0;
        let _ = writeln!(self.out, r#"<text x="{:.1}" y="{baseline:.1}" {attributes}>{}</text>"#, at.x, escape(text));
    }

    fn rectangle(&mut self, centre: Point, size: Size, attributes: &str) {
        let Size { width, height } = size;
        let x = centre.x - width / 2.0;
        let y = centre.y - height / 2.0;
        let _ =
            writeln!(self.out, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height}" {attributes}/>"#);
    }

    /// Draws text on a white ground, which hides the lines behind it.
    fn label(&mut self, text: &str, centre: Point, colour: &str) {
        if !text.is_empty() {
            self.rectangle(centre, label_size(text), r#"fill="white""#);
            self.text(text, centre, &format!(r#"fill="{colour}""#));
        }
    }

    fn stroke(&mut self, path: &str, colour: &str, attributes: &str) {
        let _ = writeln!(self.out, r#"<path d="{path}" fill="none" stroke="{colour}" {attributes}/>"#);
    }

    /// Draws a trunk from the line's source through its waypoints, and an arrow from the trunk to each user.
    fn line(&mut self, line: &Line, nodes: &[Spot], waypoints: &[Spot]) {
        let (colour, style) = match (line.is_chain, line.is_transfer) {
            (true, _) => (LINE_COLOUR, r#"stroke-dasharray="5 3""#),
            (_, true) => (TRANSFER_COLOUR, r#"stroke-width="2.5""#),
            _ => (LINE_COLOUR, ""),
        };
        self.stroke(&trunk(&nodes[line.from], waypoints), colour, style);
        for user in line.to.iter().map(|&to| &nodes[to]) {
            let fork = bottom_of_row(&waypoints[user.row - 1 - waypoints[0].row]);
            let arrow = format!("M{:.1} {:.1}{}", fork.x, fork.y, branch(fork, user));
            self.stroke(&arrow, colour, &format!(r#"{style} marker-end="url(#{})""#, arrowhead_id(colour)));
        }
    }

    fn node(&mut self, node: &Node, spot: &Spot, is_racing: bool) {
        let outline = if is_racing { RACE_COLOUR } else { LINE_COLOUR };
        let thickness = if is_racing { 2 } else { 1 };
        let radius = if node.kind == Kind::Port { 12 } else { 3 };
        let style = format!(r#"rx="{radius}" fill="{}" stroke="{outline}" stroke-width="{thickness}""#, node.colour());
        let size = Size { width: spot.width, height: spot.height };
        // A folded box looks like a stack.
        if node.kind == Kind::Folded {
            self.rectangle(Point { x: spot.x + 3.0, y: spot.y + 3.0 }, size, &style);
        }
        self.rectangle(centre(spot), size, &style);
        for (index, label) in node.labels.iter().enumerate() {
            let lines_below_centre = index as f64 - (node.labels.len() - 1) as f64 / 2.0;
            let at = Point { x: spot.x, y: spot.y + lines_below_centre * LINE_HEIGHT };
            self.text(label, at, if index == 0 { r#"font-weight="bold""# } else { r##"fill="#424a53""## });
        }
    }

    /// Joins the two boxes of a race, and puts its label on the arc.
    fn race(&mut self, race: &Race, nodes: &[Spot], waypoints: &[Spot]) {
        let mut spots = race.nodes.map(|node| &nodes[node]);
        spots.sort_by(|a, b| a.row.cmp(&b.row).then(a.x.total_cmp(&b.x)));
        let [first, second] = spots;
        let mut label = centre(&waypoints[0]);
        let path = if first.row == second.row {
            label.y += (waypoints[0].height - LINE_HEIGHT) / 2.0;
            arc_beneath(first, second, label)
        } else {
            trunk(first, waypoints) + &branch(bottom_of_row(&waypoints[waypoints.len() - 1]), second)
        };
        let id = arrowhead_id(RACE_COLOUR);
        let style = format!(r#"stroke-width="2" marker-start="url(#{id})" marker-end="url(#{id})""#);
        self.stroke(&path, RACE_COLOUR, &style);
        self.label(&race.label, label, RACE_COLOUR);
    }

    /// Draws the title, and beneath it a legend of the devices' colours.
    fn header(&mut self, figure: &Figure) {
        let title_y = MARGIN - HEADER;
        self.text(&figure.title, Point { x: 0.0, y: title_y }, r#"text-anchor="start" font-weight="bold""#);
        let colours: BTreeMap<_, _> =
            figure.nodes.iter().filter_map(|node| Some((node.device?, node.colour()))).collect();
        let mut left = 0.0;
        for (device, colour) in colours {
            let name = device.to_string();
            let size = Size { width: width_of(&name) + 10.0, height: LINE_HEIGHT };
            let centre = Point { x: left + size.width / 2.0, y: title_y + 18.0 };
            self.rectangle(centre, size, &format!(r#"fill="{colour}" stroke="{LINE_COLOUR}""#));
            self.text(&name, centre, "");
            left += size.width + 8.0;
        }
        self.width = self.width.max(left).max(width_of(&figure.title));
    }
}
