//! The first values of a graph, which are the inputs of its region.

use chainrt_core::kernel::{Dim, Int, PartialInts, TensorType};
use chainrt_core::tensor::Tensor;

use crate::Device;
use crate::analysis::shapes::{Sizes, constant_of, ints_of};
use crate::plan::assumptions::{Assumptions, InputPattern};
use crate::plan::graph::{BackEnd, Graph, Value};
use crate::plan::{Region, Variation};

impl Value {
    /// A value of which the type is known, and perhaps some of the elements.
    pub fn with_ints(ty: TensorType, ints: Option<PartialInts>) -> Self {
        if let Some(constant) = ints.as_ref().and_then(|ints| constant_of(&ty, ints.iter().map(|int| int.get()))) {
            return Self::of_constant(constant);
        }
        // Elements that are all known but make no constant have overflowed.
        let ints = ints.filter(|ints| ints.iter().any(|int| int.get().is_none()));
        let is_per_shape = ints.as_ref().is_some_and(|ints| !ints.contains(&Int::Open(Dim::UNKNOWN)));
        Self { ints, is_per_shape, ..Self::of_type(Some(ty)) }
    }
}

impl Graph {
    fn of_inputs(values: Vec<Value>, assumptions: Assumptions) -> Self {
        Self { values, nodes: Vec::new(), outputs: Vec::new(), assumptions, back_end: BackEnd::Cpu }
    }

    /// Begins the graph for inputs like these: of the same dtypes and ranks, and with their sizes of 0 and 1.
    pub fn for_call(region: &Region, inputs: &[&Tensor]) -> Self {
        let mut assumptions = Assumptions::for_call();
        let mut values = Vec::with_capacity(inputs.len());
        for (input, (&tensor, variation)) in inputs.iter().zip(&region.inputs).enumerate() {
            let (ty, ints) = match variation.of(tensor) {
                Variation::None => {
                    values.push(Value::of_constant(on_host(tensor)));
                    continue;
                }
                Variation::WithShapes => {
                    let elements = ints_of(tensor).into_iter().flatten().filter_map(Int::get);
                    (
                        TensorType::of(tensor),
                        Some(elements.map(|it| assumptions.symbol_for(it)).collect::<PartialInts>()),
                    )
                }
                Variation::Any => {
                    let stated = region.stated_types[input].as_ref().and_then(TensorType::dims).unwrap_or_default();
                    let dims = tensor.shape().iter().enumerate().map(|(axis, &size)| match stated.get(axis) {
                        Some(&fixed) if fixed == size.into() => fixed,
                        _ => assumptions.symbol_for(size as i64).to_dim(),
                    });
                    (TensorType::new(tensor.dtype(), dims), None)
                }
            };
            assumptions.inputs.push(InputPattern { input, ty: ty.clone(), ints: ints.clone().unwrap_or_default() });
            values.push(Value::with_ints(ty, ints));
        }
        Self::of_inputs(values, assumptions)
    }

    /// Begins the graph for inputs that an analysis has found, with its `sizes`. A size that it does not know is still
    /// known when the region runs, and so becomes a symbol.
    pub fn for_types(mut inputs: Vec<Value>, sizes: Sizes) -> Self {
        let dims = inputs.iter_mut().filter_map(|input| input.ty.as_mut()?.dims.as_mut()).flatten();
        dims.for_each(|dim| *dim = if *dim == Dim::UNKNOWN { sizes.fresh() } else { sizes.resolve(*dim) });
        Self::of_inputs(inputs, Assumptions::without_call(sizes))
    }
}

/// A tensor of some CPU device, as kernels on the host take it. A handle is where its resource is, and stays as it is.
pub(in crate::plan) fn on_host(tensor: &Tensor) -> Tensor {
    if tensor.dtype().size().is_none() {
        return tensor.clone();
    }
    tensor.clone().with_residence(Device::HOST, tensor.is_from_constants())
}
