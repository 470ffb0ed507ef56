//! A figure in Graphviz's language.

use std::fmt::Write;

use super::figure::{Figure, Kind, LINE_COLOUR, RACE_COLOUR, Race, TRANSFER_COLOUR};

/// Graphviz reads HTML entities even in a quoted label.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}

/// Each figure after the first is a cluster, with a dotted edge from the op that runs it.
pub(super) fn write(figures: &[Figure]) -> String {
    let mut out = format!("digraph \"{}\" {{\n", escape(&figures[0].title));
    out += "  node [fontname=\"monospace\", fontsize=11, style=filled];\n";
    let _ = writeln!(out, "  edge [fontname=\"monospace\", fontsize=10, color=\"{LINE_COLOUR}\"];");
    for (index, figure) in figures.iter().enumerate() {
        let prefix = node_prefix(index);
        let Some(caller) = figure.caller else {
            write_figure(figure, &prefix, &mut out);
            continue;
        };
        let _ = writeln!(out, "  subgraph cluster{index} {{");
        let _ = writeln!(out, "  graph [fontname=\"monospace\", fontsize=11, label=\"{}\"];", escape(&figure.title));
        write_figure(figure, &prefix, &mut out);
        out += "  }\n  compound=true;\n";
        if !figure.nodes.is_empty() {
            let from = format!("{}{}", node_prefix(caller.figure), caller.node);
            let _ = writeln!(out, "  {from} -> {prefix}0 [lhead=cluster{index}, style=dotted];");
        }
    }
    out + "}\n"
}

fn node_prefix(figure: usize) -> String {
    if figure == 0 { "n".to_owned() } else { format!("b{figure}n") }
}

fn write_figure(figure: &Figure, prefix: &str, out: &mut String) {
    for (index, node) in figure.nodes.iter().enumerate() {
        let shape = match node.kind {
            Kind::Port => "ellipse",
            Kind::Op => "box",
            Kind::Folded => "box3d",
        };
        let labels = node.labels.iter().map(|label| escape(label)).chain(node.device.map(|device| device.to_string()));
        let label = labels.collect::<Vec<_>>().join("\\n");
        let _ = writeln!(out, "  {prefix}{index} [shape={shape}, fillcolor=\"{}\", label=\"{label}\"];", node.colour());
    }
    for line in &figure.lines {
        let style = match (line.is_chain, line.is_transfer) {
            (true, _) => ", style=dashed".to_owned(),
            (_, true) => format!(", penwidth=2.5, color=\"{TRANSFER_COLOUR}\", fontcolor=\"{TRANSFER_COLOUR}\""),
            _ => String::new(),
        };
        for to in &line.to {
            let _ =
                writeln!(out, "  {prefix}{} -> {prefix}{to} [label=\"{}\"{style}];", line.from, escape(&line.label));
        }
    }
    for Race { nodes: [first, second], label } in &figure.races {
        let style =
            format!("dir=both, constraint=false, penwidth=2, color=\"{RACE_COLOUR}\", fontcolor=\"{RACE_COLOUR}\"");
        let _ = writeln!(out, "  {prefix}{first} -> {prefix}{second} [label=\"{}\", {style}];", escape(label));
    }
}
