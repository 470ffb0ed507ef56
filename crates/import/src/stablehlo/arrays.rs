//! Tensors that are not broadcast until something needs all their elements.

use chainrt_core::kernel::{AttrValue, KernelResult, ensure};
use chainrt_core::tensor::{DType, DTypes};

use super::graph::{Graph, NewAttrs, axes};
use super::sizes::{Size, known};
use super::view::Leaf;
use crate::graph::Port;

#[derive(Clone)]
pub(super) struct Array {
    /// The tensor that is stored. It has only the array's `axes`, and is repeated along the others.
    pub port: Port,
    pub dtype: DType,
    pub dims: Vec<Size>,
    /// The axis of the array that each axis of the stored tensor is, in ascending order.
    pub axes: Vec<usize>,
}

impl Array {
    /// An array that is stored whole.
    pub fn new(port: Port, dtype: DType, dims: Vec<Size>) -> Self {
        Self { port, dtype, axes: (0..dims.len()).collect(), dims }
    }

    pub fn scalar(port: Port, dtype: DType) -> Self {
        Self::splat(port, dtype, Vec::new())
    }

    /// A scalar, everywhere.
    pub fn splat(port: Port, dtype: DType, dims: Vec<Size>) -> Self {
        Self { port, dtype, dims, axes: Vec::new() }
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn is(&self, dtypes: DTypes) -> bool {
        dtypes.contains(self.dtype)
    }

    pub fn dims_at(&self, axes: &[usize]) -> Vec<Size> {
        axes.iter().map(|&axis| self.dims[axis]).collect()
    }

    pub fn stored_dims(&self) -> Vec<Size> {
        self.dims_at(&self.axes)
    }

    /// The axes that are not among some.
    pub fn axes_but(&self, axes: &[usize]) -> Vec<usize> {
        (0..self.rank()).filter(|axis| !axes.contains(axis)).collect()
    }

    /// Another tensor in the place of the stored one, whose shape it has.
    pub fn with(&self, port: Port, dtype: DType) -> Self {
        Self { port, dtype, ..self.clone() }
    }

    /// The same array, with the sizes that its type states.
    pub fn refined(mut self, ty: &Leaf) -> Self {
        self.dims.iter_mut().zip(&ty.dims).for_each(|(size, stated)| *size = stated.unwrap_or(*size));
        self
    }
}

/// Checks that arrays can have the same shape.
pub(super) fn check_same_shapes(arrays: &[Array]) -> KernelResult<()> {
    for pair in arrays.windows(2) {
        let [a, b] = [&pair[0], &pair[1]];
        let agree = a.rank() == b.rank() && a.dims.iter().zip(&b.dims).all(|(a, &b)| a.may_be(b));
        ensure!(agree, "its operands {} and {} must have the same shape", Leaf::of(a), Leaf::of(b));
    }
    Ok(())
}

impl Graph {
    /// An array that is stored whole. The sizes that are not given are measured.
    pub fn array(&mut self, port: Port, dtype: DType, dims: impl IntoIterator<Item = Option<Size>>) -> Array {
        let size = |(axis, size): (usize, Option<Size>)| size.unwrap_or_else(|| self.measure(port, axis));
        Array::new(port, dtype, dims.into_iter().enumerate().map(size).collect())
    }

    /// The results of a node, with these types.
    pub fn results(&mut self, first: Port, types: &[Leaf]) -> Vec<Array> {
        let result =
            |(index, ty): (usize, &Leaf)| self.array(Port { index, ..first }, ty.dtype, ty.dims.iter().copied());
        types.iter().enumerate().map(result).collect()
    }

    /// A number in the dtype and the shape of an array.
    pub fn like(&mut self, array: &Array, value: f64) -> Array {
        Array::splat(self.number(array.dtype, value), array.dtype, array.dims.clone())
    }

    pub fn integer_like(&mut self, array: &Array, value: i64) -> Array {
        Array::splat(self.integer(array.dtype, value), array.dtype, array.dims.clone())
    }

    /// The tensor with all the elements of an array.
    pub fn full(&mut self, array: &Array) -> Port {
        self.spread(array, &array.axes_but(&[]))
    }

    pub fn all_full(&mut self, arrays: &[Array]) -> Vec<Port> {
        arrays.iter().map(|array| self.full(array)).collect()
    }

    /// The stored tensor, repeated so that it has `axes`, which include its own.
    pub fn spread(&mut self, array: &Array, axes: &[usize]) -> Port {
        let is_there = |axis: &usize| array.axes.contains(axis) || array.dims[*axis] == Size::ONE;
        if axes.iter().all(is_there) {
            return self.with_unit_axes(array, axes);
        }
        let source = self.aligned(array, axes);
        let shape = self.shape(&array.dims_at(axes));
        self.op("BroadcastTo", &[source, shape])
    }

    /// The stored tensor, in a shape that broadcasts to `axes`.
    fn aligned(&mut self, array: &Array, axes: &[usize]) -> Port {
        let leading = axes.iter().take_while(|axis| !array.axes.contains(axis)).count();
        self.with_unit_axes(array, &axes[leading..])
    }

    /// The stored tensor, with the size 1 along those of `axes` that it lacks.
    fn with_unit_axes(&mut self, array: &Array, axes: &[usize]) -> Port {
        let size = |axis: &usize| if array.axes.contains(axis) { array.dims[*axis] } else { Size::ONE };
        let dims: Vec<Size> = axes.iter().map(size).collect();
        if known(&dims).is_some() {
            return self.reshaped(array.port, &array.stored_dims(), &dims);
        }
        let missing = (0..axes.len()).filter(|&position| !array.axes.contains(&axes[position]));
        missing.fold(array.port, |port, position| {
            let position = self.axis(position);
            self.op("ExpandDims", &[port, position])
        })
    }

    /// The same array, stored without its axes of size 1.
    pub fn squeezed(&mut self, array: &Array) -> Array {
        let stored = array.stored_dims();
        let units: Vec<usize> = (0..stored.len()).filter(|&position| stored[position] == Size::ONE).collect();
        let kept: Vec<usize> = array.axes.iter().copied().filter(|&axis| array.dims[axis] != Size::ONE).collect();
        let port = if units.is_empty() || known(&stored).is_some() {
            self.reshaped(array.port, &stored, &array.dims_at(&kept))
        } else {
            self.node("Squeeze", &[array.port], &[("squeeze_dims", axes(&units))])
        };
        Array { port, axes: kept, ..array.clone() }
    }

    /// The tensor that `port` is a reshape of, or else itself, with its sizes.
    pub fn before_reshapes(&self, port: Port, dims: &[Size]) -> (Port, Vec<Size>) {
        match (self.operands_of("Reshape", port), self.operand_dims(port)) {
            (Some([source, _]), Some(source_dims)) => (source, source_dims.to_vec()),
            _ => (port, dims.to_vec()),
        }
    }

    fn reshaped(&mut self, port: Port, from: &[Size], to: &[Size]) -> Port {
        if from == to {
            return port;
        }
        let (source, source_dims) = self.before_reshapes(port, from);
        if source_dims == to {
            return source;
        }
        let shape: Option<Vec<usize>> = to.iter().map(|size| size.get()?.try_into().ok()).collect();
        if let Some(constant) =
            self.value_of(source).zip(shape).and_then(|(value, shape)| value.clone().reshaped(&shape).ok())
        {
            return self.constant(constant);
        }
        let shape = self.shape(to);
        let reshaped = self.op("Reshape", &[source, shape]);
        self.note_operand_dims(reshaped, &source_dims);
        reshaped
    }

    pub fn reshape(&mut self, array: &Array, dims: &[Size]) -> Array {
        if array.dims == dims {
            return array.clone();
        }
        if array.axes.is_empty() {
            return Array::splat(array.port, array.dtype, dims.to_vec());
        }
        let long_axes = |dims: &[Size]| (0..dims.len()).filter(|&axis| dims[axis] != Size::ONE).collect::<Vec<_>>();
        let [from, to] = [long_axes(&array.dims), long_axes(dims)];
        let result = Array::new(array.port, array.dtype, dims.to_vec());
        if array.dims_at(&from) == result.dims_at(&to) {
            let Array { port, axes, .. } = self.squeezed(array);
            let axes = from.iter().zip(to).filter(|pair| axes.contains(pair.0)).map(|pair| pair.1).collect();
            return Array { port, axes, ..result };
        }
        let full = self.full(array);
        Array { port: self.reshaped(full, &array.dims, dims), ..result }
    }

    /// Axis `i` of the result is axis `order[i]` of the array.
    pub fn transpose(&mut self, array: &Array, order: &[usize]) -> Array {
        let mut targets = vec![0; order.len()];
        order.iter().enumerate().for_each(|(target, &source)| targets[source] = target);
        self.moved(array, &targets, array.dims_at(order))
    }

    /// An array of the shape `dims`, in which each stored axis `a` of this one lies along `targets[a]`.
    pub fn moved(&mut self, array: &Array, targets: &[usize], dims: Vec<Size>) -> Array {
        let mut order: Vec<usize> = (0..array.axes.len()).collect();
        order.sort_by_key(|&position| targets[array.axes[position]]);
        let axes = order.iter().map(|&position| targets[array.axes[position]]).collect();
        let mut source = array.port;
        if let Some([inner, first]) = self.operands_of("Transpose", source).filter(|_| !order.is_sorted())
            && let Some(first) = self.value_of(first)
        {
            order = order.iter().map(|&position| first.values::<i32>()[position] as usize).collect();
            source = inner;
        }
        if !order.is_sorted() {
            let order = self.axes(&order);
            source = self.op("Transpose", &[source, order]);
        }
        Array { port: source, dtype: array.dtype, dims, axes }
    }

    /// An op on each element of arrays of one shape. Its result repeats along the axes along which they all do.
    pub fn map_with(&mut self, op: &str, operands: &[&Array], attrs: NewAttrs<'_>, dtype: DType) -> Array {
        let is_stored = |axis: &usize| operands.iter().any(|operand| operand.axes.contains(axis));
        let axes: Vec<usize> = (0..operands[0].rank()).filter(is_stored).collect();
        // Of sizes that are equal, the earliest is the one that most others are expressed in.
        let age = |size: &Size| if let Size::Dynamic(port) = size { Some(*port) } else { None };
        let size = |axis: usize| operands.iter().map(|operand| operand.dims[axis]).min_by_key(age);
        let dims = (0..operands[0].rank()).filter_map(size).collect();
        let inputs: Vec<Port> = operands.iter().map(|operand| self.aligned(operand, &axes)).collect();
        Array { port: self.node(op, &inputs, attrs), dtype, dims, axes }
    }

    /// As [`Self::map_with`], for an op whose result has the dtype of its last operand.
    pub fn map(&mut self, op: &str, operands: &[&Array]) -> Array {
        self.map_with(op, operands, &[], operands[operands.len() - 1].dtype)
    }

    pub fn test(&mut self, op: &str, operands: &[&Array]) -> Array {
        self.map_with(op, operands, &[], DType::Bool)
    }

    pub fn select(&mut self, condition: &Array, if_true: &Array, if_false: &Array) -> Array {
        self.map("SelectV2", &[condition, if_true, if_false])
    }

    pub fn cast_port(&mut self, port: Port, from: DType, to: DType) -> Port {
        if from == to {
            return port;
        }
        if let Some(constant) = self.value_of(port).and_then(|value| value.cast(to).ok()) {
            return self.constant(constant);
        }
        // With 64-bit types, JAX widens each size and then narrows it again.
        if let Some([narrow]) = self.operands_of("Cast", port).filter(|_| (from, to) == (DType::I64, DType::I32))
            && self.producer(port).attrs.get::<DType>("SrcT").is_ok_and(|source| source == to)
        {
            return narrow;
        }
        self.node("Cast", &[port], &[("DstT", AttrValue::Type(to)), ("SrcT", AttrValue::Type(from))])
    }

    pub fn cast(&mut self, array: &Array, dtype: DType) -> Array {
        array.with(self.cast_port(array.port, array.dtype, dtype), dtype)
    }

    /// The same bits, as a dtype of the same width.
    pub fn bitcast(&mut self, array: &Array, dtype: DType) -> Array {
        if array.dtype == dtype {
            return array.clone();
        }
        self.map_with("Bitcast", &[array], &[("type", AttrValue::Type(dtype))], dtype)
    }
}
