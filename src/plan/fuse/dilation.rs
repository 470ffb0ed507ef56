//! Recognizing a dilated convolution that is written as a plain one between a space-to-batch and a batch-to-space.

use chainrt_kernels::window::{Slide, Window};

use crate::plan::graph::{Action, Blocks, Graph, Hint, NodeId, Users};
use crate::plan::layer::Layer;

pub(super) fn recognize(graph: &mut Graph) {
    let users = graph.users();
    for first in 0..graph.nodes.len() {
        let Some(Found { middle, last, window }) = find(graph, &users, first) else { continue };
        let images = graph.absorb(last, first).inputs.remove(0);
        graph.nodes[last].action = graph.absorb(last, middle).action;
        graph.nodes[last].inputs = smallvec::smallvec![images];
        graph.layer_mut(last).window = window;
    }
}

struct Found {
    /// The convolution.
    middle: NodeId,
    /// The batch-to-space.
    last: NodeId,
    /// The window that does the work of all three nodes.
    window: Window,
}

fn find(graph: &Graph, users: &Users, first: NodeId) -> Option<Found> {
    let Action::Kernel(_, Hint::SpaceToBatch(spread)) = &graph.nodes[first].action else { return None };
    let middle = users.successor(graph, first)?;
    let layer = graph.layer(middle)?;
    let last = users.successor(graph, middle)?;
    let Action::Kernel(_, Hint::BatchToSpace(gathered)) = &graph.nodes[last].action else { return None };
    let window = dilated_window(spread, layer, gathered)?;
    layer.takes(&window).then_some(Found { middle, last, window })
}

fn dilated_window(spread: &Blocks, layer: &Layer, gathered: &Blocks) -> Option<Window> {
    let Window { batch, rows, columns, channels } = layer.window;
    let reads_the_tiles = spread.tiles == [batch, rows.input, columns.input, channels];
    let writes_the_tiles = gathered.tiles == [batch, rows.output, columns.output, layer.filters];
    let is_undone = gathered.sizes == spread.sizes && gathered.before == [0, 0];
    if !(reads_the_tiles && writes_the_tiles && is_undone) {
        return None;
    }
    let dilate = |slide: Slide, axis: usize| {
        let is_plain = slide.stride == 1 && slide.dilation == 1 && slide.before == 0 && slide.after() == 0;
        is_plain.then_some(Slide {
            input: spread.images[axis + 1],
            output: gathered.images[axis + 1],
            dilation: spread.sizes[axis],
            before: spread.before[axis],
            ..slide
        })
    };
    Some(Window { batch: spread.images[0], rows: dilate(rows, 0)?, columns: dilate(columns, 1)?, channels })
}
