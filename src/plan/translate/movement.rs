//! Translating primitives that only move elements. Most become hints, since a neighbour can read in another order.

use std::ops::Range;

use chainrt_core::kernel::{Blocking, Primitive};
use chainrt_core::tensor::Shape;

use super::{Subject, Translator};
use crate::plan::graph::{Blocks, Hint, Selection, Use, squeezed};

impl Translator<'_> {
    /// Whether the op gives just the elements of its first operand, in their order.
    pub(super) fn keeps_elements_in_order(&self, primitive: &Primitive) -> bool {
        let Subject { operands, shape, .. } = self.subject;
        let never_reorders = matches!(
            primitive,
            Primitive::Broadcast | Primitive::Pad(_) | Primitive::Slice(_) | Primitive::Concatenate { .. }
        );
        // The shape rule has checked the other operands only if it had their values.
        never_reorders
            && operands[0].len() == shape.iter().product::<usize>()
            && self.graph.are_constant(&operands[1..])
    }

    pub(super) fn transpose(&mut self, order: &[usize]) -> Use {
        let x = &self.subject.operands[0];
        let sizes = x.sizes();
        let squeezed_axis = |&axis: &usize| (sizes[axis] != 1).then(|| squeezed(&sizes[..axis]).len());
        let order: Shape = order.iter().filter_map(squeezed_axis).collect();
        if order.is_sorted() { x.reshaped(self.subject.shape) } else { self.hinted(Hint::Transpose(order)) }
    }

    pub(super) fn pad(&mut self, padding: &[[usize; 2]]) -> Option<Use> {
        let [[0, 0], rows, columns, [0, 0]] = *padding else { return None };
        Some(self.hinted(Hint::Pad { rows, columns }))
    }

    /// A slice gets a hint if it cuts one axis alone, and not the last.
    pub(super) fn slice_of_rows(&mut self, ranges: &[Range<usize>]) -> Option<Use> {
        let sizes = self.subject.operands[0].sizes();
        let cut: Shape = (0..sizes.len()).filter(|&axis| ranges[axis].len() < sizes[axis]).collect();
        let [axis] = cut[..] else { return None };
        let selection = Selection {
            groups: sizes[..axis].iter().product(),
            group_len: sizes[axis],
            start: ranges[axis].start,
            len: ranges[axis].len(),
        };
        (axis + 1 < sizes.len()).then(|| self.hinted(Hint::Rows(selection)))
    }

    pub(super) fn space_to_batch(&mut self, blocking: &Blocking) -> Option<Use> {
        let blocks = blocks(blocking, self.subject.operands[0].sizes(), self.subject.shape)?;
        Some(self.hinted(Hint::SpaceToBatch(blocks)))
    }

    pub(super) fn batch_to_space(&mut self, blocking: &Blocking) -> Option<Use> {
        let blocks = blocks(blocking, self.subject.shape, self.subject.operands[0].sizes())?;
        Some(self.hinted(Hint::BatchToSpace(blocks)))
    }
}

/// Describes the blocks of images or of sequences, which count as images of one row.
fn blocks(blocking: &Blocking, images: &[usize], tiles: &[usize]) -> Option<Box<Blocks>> {
    let as_images = |shape: &[usize]| match *shape {
        [batch, length, channels] => Some([batch, 1, length, channels]),
        _ => shape.try_into().ok(),
    };
    let (sizes, before) = match (images.len(), &blocking.sizes[..], &blocking.padding[..]) {
        (3, &[columns], &[[left, _]]) => ([1, columns], [0, left]),
        (4, &[rows, columns], &[[top, _], [left, _]]) => ([rows, columns], [top, left]),
        _ => return None,
    };
    Some(Box::new(Blocks { images: as_images(images)?, tiles: as_images(tiles)?, sizes, before }))
}
