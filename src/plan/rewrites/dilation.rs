//! Recognizing a dilated convolution that is written as a plain one between a space-to-batch and a batch-to-space.

use chainrt_core::kernel::{Blocking, Dim, Margins, Motion, Primitive};
use chainrt_kernels::quantized::Scaling;

use super::Rewrite;
use super::epilogues::takes_window;
use crate::plan::graph::{Graph, NodeId, Sweep, Users, Window};

pub(super) const DILATION: Rewrite =
    Rewrite::new("dilation", "`SpaceToBatchND`, a convolution and `BatchToSpaceND` become a dilated convolution.");

/// `batch_to_space(layer(space_to_batch(x, blocks)), blocks) => dilated layer(x)`
///
/// The layer has no stride, dilation or padding of its own, and nothing is cropped before the first row or column.
pub(super) fn dilate(graph: &mut Graph) {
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

/// The shapes of some images, and of the tiles that hold the cells of their blocks along the batch.
struct Blocks {
    images: [Dim; 4],
    tiles: [Dim; 4],
    /// The rows and the columns of a block.
    sizes: [usize; 2],
    /// The rows and the columns that the tiles have before the images begin.
    before: [usize; 2],
}

impl Blocks {
    /// Describes the blocks of images or of sequences, which count as images of one row.
    fn new(blocking: &Blocking, images: &[Dim], tiles: &[Dim]) -> Option<Self> {
        let as_images = |shape: &[Dim]| match *shape {
            [batch, length, channels] => Some([batch, 1.into(), length, channels]),
            _ => shape.try_into().ok(),
        };
        let (sizes, before) = match (images.len(), &blocking.sizes[..], &blocking.before.as_ref()?[..]) {
            (3, &[columns], &[left]) => ([1, columns], [0, left]),
            (4, &[rows, columns], &[top, left]) => ([rows, columns], [top, left]),
            _ => return None,
        };
        Some(Self { images: as_images(images)?, tiles: as_images(tiles)?, sizes, before })
    }
}

fn find(graph: &Graph, users: &Users, first: NodeId) -> Option<Found> {
    let Primitive::SpaceToBatch(spread) = graph.nodes[first].primitive()? else { return None };
    let middle = users.successor(graph, first)?;
    // A range that is measured for each tile would become one for all the tiles of an image.
    let layer =
        graph.layer(middle).filter(|layer| layer.integers().is_none_or(|it| it.scaling != Scaling::PerImage))?;
    let last = users.successor(graph, middle)?;
    let Primitive::BatchToSpace(gathered) = graph.nodes[last].primitive()? else { return None };
    let spread = Blocks::new(spread, graph.nodes[first].inputs[0].dims(), graph.shape(first))?;
    let gathered = Blocks::new(gathered, graph.shape(last), graph.nodes[last].inputs[0].dims())?;

    let Window { batch, sweeps, channels } = layer.window;
    let reads_the_tiles = spread.tiles == layer.window.input_shape();
    let writes_the_tiles = gathered.tiles == [batch, sweeps[0].output, sweeps[1].output, layer.filters.into()];
    let is_undone = gathered.sizes == spread.sizes && gathered.before == [0, 0];
    if !(reads_the_tiles && writes_the_tiles && is_undone && sweeps.iter().all(Sweep::is_plain)) {
        return None;
    }
    let dilated = |axis: usize| Sweep {
        input: spread.images[axis + 1],
        output: gathered.images[axis + 1],
        motion: Motion {
            stride: 1,
            dilation: spread.sizes[axis],
            padding: Margins::Explicit([spread.before[axis], 0]),
        },
        ..sweeps[axis]
    };
    let window = Window { batch: spread.images[0], sweeps: [0, 1].map(dilated), channels };
    takes_window(graph, layer, window).then_some(Found { middle, last, window })
}
