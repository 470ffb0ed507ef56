//! Showing tensors and shapes to people.

use std::fmt;

use super::{ByteString, DType, Tensor, with_castable};

/// A list as messages show a shape: `[2,3]`.
pub struct Bracketed<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Bracketed<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 32;
        f.write_str("[")?;
        for (index, item) in self.0.iter().take(MAX_SHOWN).enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { "," })?;
        }
        f.write_str(if self.0.len() > MAX_SHOWN { ",...]" } else { "]" })
    }
}

/// A tensor with more elements than this shows only the ends of its long axes.
const MAX_SHOWN: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;

impl Tensor {
    fn write_element(&self, f: &mut fmt::Formatter<'_>, index: usize) -> fmt::Result {
        match self.dtype() {
            DType::String => write!(f, "{:?}", self.values::<ByteString>()[index]),
            // `Debug` switches to an exponent for very large and very small floats.
            DType::F32 => write!(f, "{:?}", self.values::<f32>()[index]),
            DType::F64 => write!(f, "{:?}", self.values::<f64>()[index]),
            dtype => {
                with_castable!(dtype.stored_as(), T => write!(f, "{}", self.values::<T>()[index]), else write!(f, "<{dtype}>"))
            }
        }
    }

    /// Writes the part that starts at element `start` and spans the axes from `axis` on, out of a `budget` of elements.
    fn write_part(&self, f: &mut fmt::Formatter<'_>, axis: usize, start: usize, budget: &mut usize) -> fmt::Result {
        let Some(&size) = self.shape().get(axis) else {
            *budget -= 1;
            return self.write_element(f, start);
        };
        let stride: usize = self.shape()[axis + 1..].iter().product();
        let ends = SHOWN_AT_EACH_END;
        let skipped = if self.len() > MAX_SHOWN && size > 2 * ends { ends..size - ends } else { 0..0 };
        f.write_str("[")?;
        for index in (0..skipped.start).chain(skipped.end..size) {
            if *budget == 0 {
                return f.write_str(", ...]");
            }
            f.write_str(if index == 0 {
                ""
            } else if index == skipped.end {
                ", ..., "
            } else {
                ", "
            })?;
            self.write_part(f, axis + 1, start + index * stride, budget)?;
        }
        f.write_str("]")
    }
}

impl fmt::Display for Tensor {
    /// The elements as nested lists, such as `[[1, 2], [3, 4]]`, with the middle of a large tensor left out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.on_gpu().is_some() {
            write!(f, "<on {}>", self.device())
        } else if self.is_empty() {
            f.write_str("[]")
        } else {
            self.write_part(f, 0, 0, &mut { MAX_SHOWN })
        }
    }
}

impl fmt::Debug for Tensor {
    /// The dtype and the shape, then the elements: `i32[2] [1, 2]`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{} {self}", self.dtype(), Bracketed(self.shape()))
    }
}
