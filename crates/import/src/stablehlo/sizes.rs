//! Sizes that may be dynamic, and the arithmetic on small vectors of integers by which a model computes its shapes.
//!
//! Such a vector is kept as a `Pack` of scalars, so that each element stays known. Two sizes that compare equal are equal.

use chainrt_core::kernel::{AttrValue, KernelResult, bail, ensure};
use chainrt_core::tensor::{DType, DTypes, Tensor};

use super::arrays::Array;
use super::graph::{Graph, SMALL, int};
use crate::graph::Port;

/// A size, an offset or a stride.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Size {
    Known(i64),
    /// A scalar of `i32`.
    Dynamic(Port),
}

impl Size {
    pub const ZERO: Self = Self::Known(0);
    pub const ONE: Self = Self::Known(1);

    pub fn get(self) -> Option<i64> {
        if let Self::Known(size) = self { Some(size) } else { None }
    }

    pub fn may_be(self, other: Self) -> bool {
        self.get().zip(other.get()).is_none_or(|(a, b)| a == b)
    }
}

/// The values of sizes that are all known.
pub(super) fn known(sizes: &[Size]) -> Option<Vec<i64>> {
    sizes.iter().map(|size| size.get()).collect()
}

/// The number of elements of a static shape.
pub(super) fn element_count(dims: &[Size]) -> Option<i64> {
    dims.iter().try_fold(1_i64, |count, size| count.checked_mul(size.get()?))
}

impl Graph {
    pub fn size_port(&mut self, size: Size) -> Port {
        match size {
            Size::Known(size) => self.integer(DType::I32, size.clamp(i32::MIN.into(), i32::MAX.into())),
            Size::Dynamic(port) => port,
        }
    }

    /// The size that a scalar of an integer dtype is.
    pub fn size_of(&mut self, port: Port, dtype: DType) -> Size {
        match self.value_of(port).and_then(|value| value.cast(DType::I64).ok()) {
            Some(value) => Size::Known(value.values()[0]),
            None => Size::Dynamic(self.cast_port(port, dtype, DType::I32)),
        }
    }

    /// A vector of `i32`, or of `i64` if a constant needs that.
    pub fn shape(&mut self, sizes: &[Size]) -> Port {
        if let Some(values) = known(sizes).filter(|values| values.iter().any(|&it| i32::try_from(it).is_err())) {
            return self.constant(Tensor::new(&[values.len()], &values).expect("a shape is short"));
        }
        let elements: Vec<Port> = sizes.iter().map(|&size| self.size_port(size)).collect();
        self.vector(&elements, DType::I32)
    }

    pub fn axes(&mut self, axes: &[usize]) -> Port {
        self.shape(&axes.iter().map(|&axis| Size::Known(axis as i64)).collect::<Vec<_>>())
    }

    /// The vector of some scalars of an integer dtype.
    pub fn vector(&mut self, elements: &[Port], dtype: DType) -> Port {
        let value = |&port: &Port| Some(self.value_of(port)?.cast(DType::I64).ok()?.values::<i64>()[0]);
        match elements.iter().map(value).collect::<Option<Vec<i64>>>() {
            Some(values) => {
                let wide = Tensor::new(&[values.len()], &values).expect("a shape is short");
                self.constant(wide.cast(dtype).expect("an integer has every numeric dtype"))
            }
            None => self.node("Pack", elements, &[("N", int(elements.len()))]),
        }
    }

    /// The size of one axis of a tensor, when it runs.
    pub fn measure(&mut self, port: Port, axis: usize) -> Size {
        let shape = self.op("Shape", &[port]);
        Size::Dynamic(self.element(shape, axis))
    }

    fn element(&mut self, vector: Port, index: usize) -> Port {
        let [begin, end, stride] = [index, index + 1, 1].map(|bound| self.axes(&[bound]));
        self.node("StridedSlice", &[vector, begin, end, stride], &[("shrink_axis_mask", AttrValue::Int(1))])
    }

    /// Each element of a small array of indices, if it was made of scalars or is a constant.
    pub fn known_elements(&mut self, array: &Array) -> Option<Vec<Port>> {
        let count = element_count(&array.dims).filter(|&count| (0..=SMALL as i64).contains(&count))? as usize;
        if !DTypes::INDICES.contains(array.dtype) {
            return None;
        }
        if array.axes.is_empty() {
            return Some(vec![array.port; count]);
        }
        let (port, _) = self.before_reshapes(array.port, &array.stored_dims());
        let elements = match self.value_of(port).and_then(|value| value.cast(DType::I64).ok()) {
            Some(values) => values.values().iter().map(|&value| self.integer(array.dtype, value)).collect(),
            None => Some(self.producer(port)).filter(|node| node.op == "Pack")?.inputs.clone(),
        };
        (elements.len() == count).then_some(elements)
    }

    /// The elements of an operand that states `count` sizes or offsets.
    pub fn sizes_in(&mut self, array: &Array, count: usize) -> KernelResult<Vec<Size>> {
        ensure!(DTypes::INTEGERS.contains(array.dtype), "sizes must be integers, not {}", array.dtype);
        if element_count(&array.dims) != Some(count as i64) {
            bail!("an operand must state {count} sizes or offsets")
        }
        let elements = self.known_elements(array).unwrap_or_else(|| {
            let flat = self.reshape(array, &[Size::Known(count as i64)]);
            let flat = self.full(&flat);
            (0..count).map(|index| self.element(flat, index)).collect()
        });
        Ok(elements.into_iter().map(|element| self.size_of(element, array.dtype)).collect())
    }

    pub fn plus(&mut self, a: Size, b: Size) -> Size {
        self.combine("AddV2", a, b, i64::saturating_add)
    }

    pub fn minus(&mut self, a: Size, b: Size) -> Size {
        self.combine("Sub", a, b, i64::saturating_sub)
    }

    pub fn times(&mut self, a: Size, b: Size) -> Size {
        self.combine("Mul", a, b, i64::saturating_mul)
    }

    /// `divisor` is positive.
    pub fn over(&mut self, size: Size, divisor: i64) -> Size {
        self.combine("FloorDiv", size, Size::Known(divisor), i64::div_euclid)
    }

    fn combine(&mut self, op: &str, a: Size, b: Size, of_known: fn(i64, i64) -> i64) -> Size {
        if let (Size::Known(a), Size::Known(b)) = (a, b) {
            return Size::Known(of_known(a, b));
        }
        let [a, b] = [a, b].map(|size| self.size_port(size));
        let port = self.scalar_arithmetic(op, a, b, DType::I32);
        self.size_of(port, DType::I32)
    }

    /// A function of two scalars of `i32` or `i64`, in the simplest form that is exact even where it wraps.
    pub fn scalar_arithmetic(&mut self, op: &str, a: Port, b: Port, dtype: DType) -> Port {
        let [x, y] =
            [a, b].map(|port| self.value_of(port).and_then(|it| Some(it.cast(DType::I64).ok()?.values::<i64>()[0])));
        match (op, x, y) {
            ("AddV2", Some(x), Some(y)) => self.integer(dtype, x.wrapping_add(y)),
            ("Mul", Some(x), Some(y)) => self.integer(dtype, x.wrapping_mul(y)),
            ("Maximum", Some(x), Some(y)) => self.integer(dtype, x.max(y)),
            ("Minimum", Some(x), Some(y)) => self.integer(dtype, x.min(y)),
            ("AddV2" | "Mul", Some(_), None) => self.scalar_arithmetic(op, b, a, dtype),
            ("AddV2", _, Some(0)) | ("Mul" | "FloorDiv", _, Some(1)) => a,
            ("Sub", _, _) if a == b => self.integer(dtype, 0),
            ("Sub", _, _) if let Some([left, right]) = self.operands_of("AddV2", a).filter(|sum| sum.contains(&b)) => {
                if left == b {
                    right
                } else {
                    left
                }
            }
            ("Sub", _, Some(y)) => {
                let negated = self.integer(dtype, y.wrapping_neg());
                self.scalar_arithmetic("AddV2", a, negated, dtype)
            }
            _ => self.op(op, &[a, b]),
        }
    }
}
