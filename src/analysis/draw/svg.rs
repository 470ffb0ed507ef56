//! A figure as SVG.

use std::collections::BTreeMap;
use std::fmt::Write;

use chainrt_core::error::Result;

use super::figure::{Figure, Kind, LINE_COLOUR, Line, Node, RACE_COLOUR, TRANSFER_COLOUR};
use super::layout::{Layout, Spot};

const MARGIN: f64 = 16.0;
const HEADER: f64 = 52.0;
const LINE_HEIGHT: f64 = 14.0;
/// Of a monospaced letter at 11 px, with a little to spare.
const LETTER: f64 = 6.8;

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Most letters beyond the European scripts take two cells.
fn width_of(text: &str) -> f64 {
    text.chars().map(|c| if c >= '\u{2e80}' { 2.0 * LETTER } else { LETTER }).sum()
}

pub(super) fn write(figure: &Figure) -> Result<String> {
    let size = |node: &Node| {
        let widest = node.labels.iter().map(|label| width_of(label)).fold(0.0, f64::max);
        [widest + 20.0, node.labels.len().max(1) as f64 * LINE_HEIGHT + 10.0]
    };
    let label = |line: &Line| [width_of(&line.label), LINE_HEIGHT];
    let nodes: Vec<_> = figure.nodes.iter().map(size).collect();
    let layout = Layout::of(figure, &nodes, &figure.lines.iter().map(label).collect::<Vec<_>>())?;

    let mut canvas = Canvas { out: String::new(), width: layout.width, height: layout.height };
    for (line, lane) in figure.lines.iter().zip(&layout.lanes) {
        canvas.line(line, &layout.spots, &layout.spots[lane.clone()]);
    }
    for (line, lane) in figure.lines.iter().zip(&layout.lanes) {
        let (spot, colour) = (&layout.spots[lane.start], if line.is_transfer { TRANSFER_COLOUR } else { LINE_COLOUR });
        canvas.label(&line.label, [spot.x, spot.y], colour);
    }
    let racing: Vec<usize> = figure.races.iter().flat_map(|race| race.0).collect();
    for (index, (node, spot)) in figure.nodes.iter().zip(&layout.spots).enumerate() {
        canvas.node(node, spot, racing.contains(&index));
    }
    for (index, (nodes, label)) in figure.races.iter().enumerate() {
        canvas.race(nodes.map(|node| &layout.spots[node]), label, layout.width + 20.0, index);
    }
    canvas.header(figure);

    let [width, height] = [canvas.width + 2.0 * MARGIN, canvas.height + HEADER + MARGIN].map(f64::ceil);
    let marker = |colour: &str| {
        format!(
            "<marker id=\"to{}\" viewBox=\"0 0 8 8\" refX=\"7\" refY=\"4\" markerWidth=\"8\" markerHeight=\"8\" \
             markerUnits=\"userSpaceOnUse\" orient=\"auto-start-reverse\"><path d=\"M0 0L8 4L0 8z\" fill=\"{colour}\"/></marker>",
            &colour[1..]
        )
    };
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"monospace\" font-size=\"11\" text-anchor=\"middle\">\n<defs>{}</defs>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n<g transform=\"translate({MARGIN} {HEADER})\">\n{}</g>\n</svg>\n",
        [LINE_COLOUR, TRANSFER_COLOUR, RACE_COLOUR].map(marker).concat(),
        canvas.out
    ))
}

struct Canvas {
    out: String,
    width: f64,
    height: f64,
}

impl Canvas {
    fn text(&mut self, text: &str, [x, y]: [f64; 2], attributes: &str) {
        let _ = writeln!(self.out, r#"<text x="{x:.1}" y="{:.1}" {attributes}>{}</text>"#, y + 4.0, escape(text));
    }

    fn rectangle(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], attributes: &str) {
        let (x, y) = (x - width / 2.0, y - height / 2.0);
        let _ =
            writeln!(self.out, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height}" {attributes}/>"#);
    }

    /// It hides the lines behind it.
    fn label(&mut self, text: &str, middle: [f64; 2], colour: &str) {
        if !text.is_empty() {
            self.rectangle(middle, [width_of(text), LINE_HEIGHT], r#"fill="white""#);
            self.text(text, middle, &format!(r#"fill="{colour}""#));
        }
    }

    fn stroke(&mut self, path: &str, colour: &str, attributes: &str) {
        let _ = writeln!(self.out, r#"<path d="{path}" fill="none" stroke="{colour}" {attributes}/>"#);
    }

    fn line(&mut self, line: &Line, nodes: &[Spot], lane: &[Spot]) {
        let (colour, style) = match (line.is_chain, line.is_transfer) {
            (true, _) => (LINE_COLOUR, r#"stroke-dasharray="5 3""#),
            (_, true) => (TRANSFER_COLOUR, r#"stroke-width="2.5""#),
            _ => (LINE_COLOUR, ""),
        };
        // A line meets a box as near to where it is going as the box is wide.
        let toward = |node: &Spot, x: f64| x.clamp(node.x - node.width / 2.0 + 10.0, node.x + node.width / 2.0 - 10.0);
        let curve = |[x, y]: [f64; 2], [to_x, to_y]: [f64; 2]| {
            let middle = (y + to_y) / 2.0;
            format!("C{x:.1} {middle:.1} {to_x:.1} {middle:.1} {to_x:.1} {to_y:.1}")
        };
        let bottom = |spot: &Spot| spot.y + spot.row_height / 2.0;
        let source = &nodes[line.from];
        let mut at = [toward(source, lane[0].x), bottom(source)];
        let mut path = format!("M{:.1} {:.1}V{:.1}", at[0], source.y + source.height / 2.0, at[1]);
        for spot in lane {
            path += &format!("{}V{:.1}", curve(at, [spot.x, spot.y - spot.row_height / 2.0]), bottom(spot));
            at = [spot.x, bottom(spot)];
        }
        self.stroke(&path, colour, style);
        for user in line.to.iter().map(|&to| &nodes[to]) {
            let last = &lane[user.row - 1 - lane[0].row];
            let bend = curve([last.x, bottom(last)], [toward(user, last.x), user.y - user.row_height / 2.0 - 5.0]);
            let path = format!("M{:.1} {:.1}{bend}V{:.1}", last.x, bottom(last), user.y - user.height / 2.0);
            self.stroke(&path, colour, &format!(r#"{style} marker-end="url(#to{})""#, &colour[1..]));
        }
    }

    fn node(&mut self, node: &Node, spot: &Spot, is_racing: bool) {
        let (outline, thickness) = if is_racing { (RACE_COLOUR, 2) } else { (LINE_COLOUR, 1) };
        let radius = if node.kind == Kind::Port { 12 } else { 3 };
        let style = format!(r#"rx="{radius}" fill="{}" stroke="{outline}" stroke-width="{thickness}""#, node.colour());
        if node.kind == Kind::Folded {
            self.rectangle([spot.x + 3.0, spot.y + 3.0], [spot.width, spot.height], &style);
        }
        self.rectangle([spot.x, spot.y], [spot.width, spot.height], &style);
        for (index, label) in node.labels.iter().enumerate() {
            let y = spot.y + (index as f64 - (node.labels.len() - 1) as f64 / 2.0) * LINE_HEIGHT;
            self.text(label, [spot.x, y], if index == 0 { r#"font-weight="bold""# } else { r##"fill="#424a53""## });
        }
    }

    /// Two boxes side by side are joined beneath; any others by an arc in the margin.
    fn race(&mut self, mut spots: [&Spot; 2], label: &str, margin: f64, index: usize) {
        spots.sort_by(|a, b| a.x.total_cmp(&b.x));
        let [a, b] = spots;
        let (path, middle) = if a.row == b.row && a.x != b.x {
            let (y, [left, right]) = (a.y + a.height / 2.0, [a.x + a.width / 4.0, b.x - b.width / 4.0]);
            let (dip, end) = (y + 24.0, b.y + b.height / 2.0);
            (format!("M{left:.1} {y:.1}C{left:.1} {dip:.1} {right:.1} {dip:.1} {right:.1} {end:.1}"), a.y)
        } else {
            let (bulge, [from, to]) = (margin + 20.0, spots.map(|spot| spot.x + spot.width / 2.0));
            let (start, end) = (a.y - 6.0, b.y + 6.0);
            (
                format!("M{from:.1} {start:.1}C{bulge:.1} {start:.1} {bulge:.1} {end:.1} {to:.1} {end:.1}"),
                (a.y + b.y) / 2.0,
            )
        };
        let ends =
            format!(r#"stroke-width="2" marker-start="url(#to{0})" marker-end="url(#to{0})""#, &RACE_COLOUR[1..]);
        self.stroke(&path, RACE_COLOUR, &ends);
        let y = middle + (index % 3) as f64 * LINE_HEIGHT;
        self.label(label, [margin + 10.0 + width_of(label) / 2.0, y], RACE_COLOUR);
        (self.width, self.height) = (self.width.max(margin + 10.0 + width_of(label)), self.height.max(y + LINE_HEIGHT));
    }

    fn header(&mut self, figure: &Figure) {
        self.text(&figure.title, [0.0, MARGIN - HEADER], r#"text-anchor="start" font-weight="bold""#);
        let devices: BTreeMap<_, _> =
            figure.nodes.iter().filter_map(|node| Some((node.device?, node.colour()))).collect();
        let (mut x, y) = (0.0, MARGIN - HEADER + 18.0);
        for (device, colour) in devices {
            let name = device.to_string();
            let width = width_of(&name) + 10.0;
            self.rectangle(
                [x + width / 2.0, y],
                [width, LINE_HEIGHT],
                &format!(r#"fill="{colour}" stroke="{LINE_COLOUR}""#),
            );
            self.text(&name, [x + width / 2.0, y], "");
            x += width + 8.0;
        }
        self.width = self.width.max(x).max(width_of(&figure.title));
    }
}
