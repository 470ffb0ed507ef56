//! A figure in Graphviz's language.

use std::fmt::Write;

use super::figure::{Figure, Kind, LINE_COLOUR, RACE_COLOUR, Race, TRANSFER_COLOUR};

/// Graphviz reads HTML entities even in a quoted label.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

pub(super) fn write(figure: &Figure) -> String {
    let mut out = format!("digraph \"{}\" {{\n", escape(&figure.title));
    out += "  node [fontname=\"monospace\", fontsize=11, style=filled];\n";
    let _ = writeln!(out, "  edge [fontname=\"monospace\", fontsize=10, color=\"{LINE_COLOUR}\"];");
    for (index, node) in figure.nodes.iter().enumerate() {
        let shape = match node.kind {
            Kind::Port => "ellipse",
            Kind::Op => "box",
            Kind::Folded => "box3d",
        };
        let labels = node.labels.iter().map(|label| escape(label)).chain(node.device.map(|device| device.to_string()));
        let label = labels.collect::<Vec<_>>().join("\\n");
        let _ = writeln!(out, "  n{index} [shape={shape}, fillcolor=\"{}\", label=\"{label}\"];", node.colour());
    }
    for line in &figure.lines {
        let style = match (line.is_chain, line.is_transfer) {
            (true, _) => ", style=dashed".to_owned(),
            (_, true) => format!(", penwidth=2.5, color=\"{TRANSFER_COLOUR}\", fontcolor=\"{TRANSFER_COLOUR}\""),
            _ => String::new(),
        };
        for to in &line.to {
            let _ = writeln!(out, "  n{} -> n{to} [label=\"{}\"{style}];", line.from, escape(&line.label));
        }
    }
    for Race { nodes: [first, second], label } in &figure.races {
        let style =
            format!("dir=both, constraint=false, penwidth=2, color=\"{RACE_COLOUR}\", fontcolor=\"{RACE_COLOUR}\"");
        let _ = writeln!(out, "  n{first} -> n{second} [label=\"{}\", {style}];", escape(label));
    }
    out + "}\n"
}
