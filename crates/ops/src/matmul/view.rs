//! A tensor seen through labelled axes, so that `Einsum` copies only what it cannot read in place.

use chainrt_core::kernel::{Label, Labels};
use smallvec::SmallVec;

use crate::arrays::{copy_strided, strides};
use crate::prelude::*;
use crate::reductions::Reduction;

#[derive(Clone, Copy)]
pub struct Axis {
    pub label: Label,
    pub size: usize,
    pub stride: usize,
}

/// Each label occurs once, from the outermost in. Axes of size 1 are left out, which is all that broadcasting needs.
#[derive(Clone)]
pub struct Axes(SmallVec<[Axis; 4]>);

impl Axes {
    /// The axes of a contiguous tensor. A label that is repeated walks the diagonal.
    pub fn new(labels: &[Label], shape: &[usize]) -> Self {
        let mut axes = SmallVec::<[Axis; 4]>::new();
        for ((&label, &size), stride) in labels.iter().zip(shape).zip(strides(shape)) {
            match axes.iter_mut().find(|axis| axis.label == label) {
                Some(earlier) => earlier.stride += stride,
                None if size != 1 => axes.push(Axis { label, size, stride }),
                None => {}
            }
        }
        Self(axes)
    }

    pub fn get(&self, label: Label) -> Option<Axis> {
        self.0.iter().copied().find(|axis| axis.label == label)
    }

    pub fn has(&self, label: Label) -> bool {
        self.get(label).is_some()
    }

    pub fn labels(&self) -> Labels {
        self.select(|_| true)
    }

    pub fn select(&self, is_wanted: impl Fn(Label) -> bool) -> Labels {
        self.0.iter().map(|axis| axis.label).filter(|&label| is_wanted(label)).collect()
    }

    /// The size of each label's axis, or 1 if it is absent.
    pub fn shape(&self, labels: &[Label]) -> Shape {
        labels.iter().map(|&label| self.get(label).map_or(1, |axis| axis.size)).collect()
    }

    pub fn count(&self, labels: &[Label]) -> usize {
        self.shape(labels).iter().product()
    }

    /// The axes of those of `labels` that are present, in that order.
    pub fn walk(&self, labels: &[Label]) -> impl DoubleEndedIterator<Item = Axis> {
        labels.iter().filter_map(|&label| self.get(label))
    }

    /// The stride with which `labels` can be walked as a single axis, if there is one.
    pub fn merged_stride(&self, labels: &[Label]) -> Option<usize> {
        let stride = self.walk(labels).next_back().map_or(1, |axis| axis.stride);
        let next = |expected, axis: Axis| (axis.stride == expected).then(|| expected * axis.size);
        self.walk(labels).rev().try_fold(stride, next).map(|_| stride)
    }

    pub fn are_adjacent(&self, labels: &[Label]) -> bool {
        self.merged_stride(labels) == Some(1)
    }

    /// Where element `index` lies.
    pub fn offset(&self, index: usize) -> usize {
        let step = |(offset, index), axis: &Axis| (offset + index % axis.size * axis.stride, index / axis.size);
        self.0.iter().rev().fold((0, index), step).0
    }
}

pub(super) struct View {
    pub tensor: Tensor,
    pub axes: Axes,
}

impl View {
    pub fn new(tensor: Tensor, labels: &[Label]) -> Self {
        Self { axes: Axes::new(labels, tensor.shape()), tensor }
    }

    fn is_in_order(&self, order: &[Label]) -> bool {
        self.axes.are_adjacent(order) && self.axes.count(order) == self.tensor.len()
    }

    /// The elements in `order`, which has all the labels and perhaps more. They are copied only if they must be.
    pub fn to_tensor(&self, cx: &Context<'_>, order: &[Label]) -> KernelResult<Tensor> {
        let shape = self.axes.shape(order);
        if self.is_in_order(order) {
            return Ok(self.tensor.clone().reshaped(&shape)?);
        }
        let mut out = cx.allocate(self.tensor.dtype(), &shape)?;
        copy_strided(
            cx,
            &self.tensor,
            0,
            self.axes.walk(order).map(|axis| (axis.size, axis.stride as isize)),
            &mut out,
        )?;
        Ok(out)
    }

    /// As [`Self::to_tensor`], but a weight is copied only once.
    pub fn arranged(&self, cx: &Context<'_>, order: &[Label]) -> KernelResult<Self> {
        let tensor = if self.is_in_order(order) {
            self.tensor.clone()
        } else {
            let walk: SmallVec<[_; 4]> = self.axes.walk(order).map(|axis| [axis.size, axis.stride]).collect();
            cx.derived(&self.tensor, "arranged", walk.as_flattened(), |cx| self.to_tensor(cx, order))?
        };
        Ok(Self::new(tensor.reshaped(&self.axes.shape(order))?, order))
    }

    /// Summed over every axis that is not kept.
    pub fn summed(self, cx: &Context<'_>, is_kept: impl Fn(Label) -> bool) -> KernelResult<Self> {
        let (all, kept) = (self.axes.labels(), self.axes.select(is_kept));
        if kept.len() == all.len() {
            return Ok(self);
        }
        let mask: SmallVec<[bool; 8]> = all.iter().map(|label| !kept.contains(label)).collect();
        let mut sums = cx.allocate(self.tensor.dtype(), &self.axes.shape(&kept))?;
        Reduction::new(cx, &self.to_tensor(cx, &all)?, &mask)?.sum(cx, &mut sums)?;
        Ok(Self::new(sums, &kept))
    }
}
