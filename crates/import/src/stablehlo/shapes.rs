//! Constants, and the ops that only arrange elements.

use chainrt_core::kernel::{KernelError, KernelResult, bail, ensure};
use chainrt_core::tensor::attribute::tensor_of;
use chainrt_core::tensor::{DType, DTypes, Tensor};
use chainrt_dialect::AttrData;

use super::arrays::Array;
use super::graph::{Graph, SMALL, int};
use super::sizes::{Size, element_count};
use super::view::HloOp;
use super::{Arrays, Rule, Translator, exactly};
use crate::graph::Port;

pub(super) fn rule_for(kind: &str) -> Option<Rule> {
    Some(match kind {
        "constant" | "chlo.constant" | "sdy.constant" | "arith.constant" => constant,
        "iota" | "dynamic_iota" => iota,
        "broadcast" | "broadcast_in_dim" | "dynamic_broadcast_in_dim" => broadcast,
        "reshape" | "dynamic_reshape" => reshape,
        "transpose" => transpose,
        "reverse" => reverse,
        "concatenate" => concatenate,
        "get_dimension_size" => dimension_size,
        _ => return None,
    })
}

impl Translator<'_> {
    /// The sizes of an op's result: those of its type, and else those that an operand states.
    pub(super) fn stated_dims(&mut self, op: HloOp<'_>, shape: Option<&Array>) -> KernelResult<Vec<Size>> {
        let dims = op.result()?.dims;
        if let Some(dims) = dims.iter().copied().collect() {
            return Ok(dims);
        }
        let Some(shape) = shape else { bail!("its result must have a static shape") };
        Ok(self
            .graph
            .sizes_in(shape, dims.len())?
            .into_iter()
            .zip(dims)
            .map(|(stated, own)| own.unwrap_or(stated))
            .collect())
    }
}

fn constant<'m>(this: &mut Translator<'m>, op: HloOp<'m>, _: &[Array]) -> Arrays {
    let Some(value) = op.attr("value") else { bail!("it has no value") };
    let dtype = op.result()?.dtype;
    let dims = this.stated_dims(op, None)?;
    if let AttrData::Dense { ty, data } = &op.module[value]
        && Some(data.len()) == dtype.size()
        && op.module.result_types(op.op).eq([*ty])
    {
        return Ok(vec![Array::splat(this.graph.constant(Tensor::from_blob(dtype, &[], data)?), dtype, dims)]);
    }
    let tensor = tensor_of(op.module, value).map_err(|error| KernelError::new(error.to_string()))?;
    let dims = tensor.shape().iter().map(|&size| Size::Known(size as i64)).collect();
    let dtype = tensor.dtype();
    let port = if tensor.len() <= SMALL && dtype.size().is_some() {
        this.graph.constant(tensor)
    } else {
        this.graph.large_constant(this.constants.entry(value).or_insert_with(|| tensor.into()).clone())
    };
    Ok(vec![Array::new(port, dtype, dims)])
}

impl Graph {
    /// The array whose elements are their own index along an axis.
    pub fn iota(&mut self, dtype: DType, dims: &[Size], axis: usize) -> Array {
        let bounds = [Size::ZERO, dims[axis], Size::ONE].map(|bound| self.size_port(bound));
        let range = self.op("Range", &bounds);
        Array { port: self.cast_port(range, DType::I32, dtype), dtype, dims: dims.to_vec(), axes: vec![axis] }
    }

    pub fn reverse(&mut self, array: &Array, axes: &[usize]) -> Array {
        let stored: Vec<usize> =
            (0..array.axes.len()).filter(|&position| axes.contains(&array.axes[position])).collect();
        if stored.is_empty() {
            return array.clone();
        }
        let stored = self.axes(&stored);
        array.with(self.op("ReverseV2", &[array.port, stored]), array.dtype)
    }

    /// The array of these scalars, in row-major order.
    pub fn of_elements(&mut self, elements: &[Port], dtype: DType, dims: &[Size]) -> Array {
        let vector = Array::new(self.vector(elements, dtype), dtype, vec![Size::Known(elements.len() as i64)]);
        self.reshape(&vector, dims)
    }
}

fn iota<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let dims = this.stated_dims(op, operands.first())?;
    let axis = op.axis("iota_dimension", dims.len())?;
    ensure!(dims[axis].get().is_none_or(|size| size <= i32::MAX.into()), "its axis is too long");
    Ok(vec![this.graph.iota(op.result()?.dtype, &dims, axis)])
}

fn broadcast<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let Some(array) = operands.first() else { bail!("it has no operand") };
    let dims = this.stated_dims(op, operands.get(1))?;
    let targets = match op.kind() {
        "broadcast" => (dims.len().saturating_sub(array.rank())..dims.len()).collect(),
        _ => op.axes(&["broadcast_dimensions"], dims.len())?,
    };
    ensure!(targets.len() == array.rank(), "it must place each of its operand's {} axes", array.rank());
    let fits = |(&size, &target): (&Size, &usize)| size == Size::ONE || size.may_be(dims[target]);
    ensure!(array.dims.iter().zip(&targets).all(fits), "its operand does not broadcast to its result");
    let differs = |axis: &usize| array.dims[*axis] != dims[targets[*axis]];
    let stretches = array.axes.iter().any(|axis| differs(axis) && array.dims[*axis] == Size::ONE);
    let array = if stretches { this.graph.squeezed(array) } else { array.clone() };
    let mut result = this.graph.moved(&array, &targets, dims.clone());
    // A dynamic size that is not known to be the result's may turn out to be 1.
    if array.axes.iter().any(differs) {
        let shape = this.graph.shape(&result.stored_dims());
        result.port = this.graph.op("BroadcastTo", &[result.port, shape]);
    }
    Ok(vec![result])
}

fn reshape<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let Some(array) = operands.first() else { bail!("it has no operand") };
    let dims = this.stated_dims(op, operands.get(1))?;
    if let Some((from, to)) = element_count(&array.dims).zip(element_count(&dims)) {
        ensure!(from == to, "its operand has {from} elements, but its result {to}");
    }
    Ok(vec![this.graph.reshape(array, &dims)])
}

fn transpose<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [array] = exactly(operands)?;
    let order = op.axes(&["permutation"], array.rank())?;
    ensure!(order.len() == array.rank(), "its permutation must have each of {} axes", array.rank());
    Ok(vec![this.graph.transpose(array, &order)])
}

fn reverse<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [array] = exactly(operands)?;
    Ok(vec![this.graph.reverse(array, &op.axes(&["dimensions"], array.rank())?)])
}

fn concatenate<'m>(this: &mut Translator<'m>, op: HloOp<'m>, parts: &[Array]) -> Arrays {
    let Some(first) = parts.first() else { bail!("it has no operand") };
    let axis = op.axis("dimension", first.rank())?;
    let suits = |part: &Array| {
        let agrees = |&other: &usize| part.dims[other].may_be(first.dims[other]);
        part.dtype == first.dtype && part.rank() == first.rank() && first.axes_but(&[axis]).iter().all(agrees)
    };
    ensure!(parts.iter().all(suits), "its operands must differ only along axis {axis}");
    let graph = &mut this.graph;
    let mut dims = first.dims.clone();
    dims[axis] = parts.iter().fold(Size::ZERO, |total, part| graph.plus(total, part.dims[axis]));
    if parts.len() == 1 {
        return Ok(vec![first.clone()]);
    }
    if axis == 0
        && first.is(DTypes::INDICES)
        && let Some(elements) = parts.iter().map(|part| graph.known_elements(part)).collect::<Option<Vec<_>>>()
    {
        return Ok(vec![graph.of_elements(&elements.concat(), first.dtype, &dims)]);
    }
    let inputs = [graph.all_full(parts), vec![graph.axis(axis)]].concat();
    Ok(vec![Array::new(graph.node("ConcatV2", &inputs, &[("N", int(parts.len()))]), first.dtype, dims)])
}

fn dimension_size<'m>(this: &mut Translator<'m>, op: HloOp<'m>, operands: &[Array]) -> Arrays {
    let [array] = exactly(operands)?;
    let size = array.dims[op.axis("dimension", array.rank())?];
    Ok(vec![Array::scalar(this.graph.size_port(size), DType::I32)])
}
