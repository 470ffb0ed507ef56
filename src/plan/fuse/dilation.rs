//! TensorFlow often writes a dilated convolution as a plain one between `SpaceToBatchND` and `BatchToSpaceND`.

use chainrt_kernels::window::{Slide, Window};

use super::super::graph::{Action, Blocks, Graph, Hint, NodeId, Users};

pub(super) fn recognize(graph: &mut Graph) {
    let users = graph.users();
    for id in 0..graph.nodes.len() {
        let Some((middle, last, window)) = find(graph, &users, id) else { continue };
        let (first, Action::Layer(mut layer)) = (graph.absorb(last, id), graph.absorb(last, middle).action) else {
            unreachable!("it has been found to be one")
        };
        layer.window = window;
        (graph.nodes[last].action, graph.nodes[last].inputs) = (Action::Layer(layer), first.inputs[..1].into());
    }
}

/// The layer and the node after it, and the window that does the work of all three.
fn find(graph: &Graph, users: &Users, first: NodeId) -> Option<(NodeId, NodeId, Window)> {
    let user = |node: NodeId| Some(users.only(graph.nodes[node].outputs[0]).filter(|user| user.1 == 0)?.0);
    let Action::Kernel(_, Hint::SpaceToBatch(spread)) = &graph.nodes[first].action else { return None };
    let (middle, last) = (user(first)?, user(user(first)?)?);
    let (Action::Layer(layer), Action::Kernel(_, Hint::BatchToSpace(gathered))) =
        (&graph.nodes[middle].action, &graph.nodes[last].action)
    else {
        return None;
    };
    let (Window { batch, rows, columns, channels }, Blocks { sizes, before, images, .. }) = (layer.window, **spread);
    let is_between = layer.has_window()
        && spread.tiles == [batch, rows.input, columns.input, channels]
        && gathered.tiles == [batch, rows.output, columns.output, layer.filters]
        && (gathered.sizes, gathered.before) == (sizes, [0, 0]);
    let dilated = |slide: Slide, axis: usize| {
        let is_plain = (slide.stride, slide.dilation, slide.before, slide.after()) == (1, 1, 0, 0);
        let (input, output) = (images[axis + 1], gathered.images[axis + 1]);
        is_plain.then_some(Slide { input, output, dilation: sizes[axis], before: before[axis], ..slide })
    };
    let window = Window { batch: images[0], rows: dilated(rows, 0)?, columns: dilated(columns, 1)?, channels };
    (is_between && layer.takes(&window)).then_some((middle, last, window))
}
