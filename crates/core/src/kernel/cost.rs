//! How much work an op does, as profiles report it and the importer estimates it.

use crate::tensor::{Shape, Tensor};

/// How an op's work follows from the shapes of its operands and results.
#[derive(Clone, Copy, Debug)]
pub enum Cost {
    /// The op does about one operation for each element of its results, and reads all its operands.
    PerElement,
    /// As [`Self::PerElement`], but the op reads only as much of an operand as it writes.
    Gather,
    /// Each element of the first result is a sum of products. The function is given the shapes of the operands and of
    /// that result, and says how many products that is.
    Products(fn(&[&[usize]], &[usize]) -> usize),
}

/// The shape and the bytes of an operand or a result.
#[derive(Clone)]
pub struct Extent {
    pub shape: Shape,
    pub bytes: usize,
}

impl Extent {
    pub fn of(tensor: &Tensor) -> Self {
        Self { shape: tensor.shape().into(), bytes: tensor.len() * tensor.dtype().size().unwrap_or(0) }
    }
}

/// What one run of a kernel has done.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub flops: usize,
    /// The bytes that it has read and written.
    pub bytes: usize,
}

impl Cost {
    /// The work of a kernel that has succeeded.
    pub fn work(self, operands: &[Extent], results: &[Extent]) -> Work {
        let written: usize = results.iter().map(|result| result.shape.iter().product::<usize>()).sum();
        let flops_per_element = match (self, results.first()) {
            (Self::Products(count), Some(result)) if written > 0 => {
                let shapes: Vec<&[usize]> = operands.iter().map(|operand| &operand.shape[..]).collect();
                count(&shapes, &result.shape).saturating_mul(2).max(1)
            }
            _ => 1,
        };
        let max_moved = match self {
            Self::Gather => results.first().map_or(0, |result| result.bytes),
            _ => usize::MAX,
        };
        Work {
            flops: written.saturating_mul(flops_per_element),
            bytes: operands.iter().chain(results).map(|extent| extent.bytes.min(max_moved)).sum(),
        }
    }
}
