//! The types of what lists and variables hold, and names for the sizes that no polynomial gives.

use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::kernel::{Dim, Dims, Instance, ListOp, PartialInts, Primitive, TensorType};
use foldhash::HashMap;

use super::Analyzer;
use super::kernels::Execution;
use super::known::{Known, KnownList, Resource, ResourceId, join_types};
use super::walk::Walk;
use crate::analysis::shapes::{Inference, Operand, sizes_follow_from_shapes};
use crate::{DType, Device};

/// The types that the program gives its variables.
#[derive(Clone, Default, PartialEq)]
pub(super) struct VariableTypes {
    /// For each variable, a type that admits every value that it is given.
    by_variable: HashMap<ResourceId, Option<TensorType>>,
    /// Whether some op assigns through a handle that may be any variable's.
    has_unknown_store: bool,
}

/// An op with operands of some types, on which alone the sizes of its results depend.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SizedOp {
    kernel: usize,
    operands: Vec<SizedOperand>,
}

#[derive(PartialEq, Eq, Hash)]
struct SizedOperand {
    ty: TensorType,
    bytes: Option<Vec<u8>>,
    ints: Option<PartialInts>,
}

/// The most passes that may confirm a guess at the types of the variables.
const MAX_CONFIRMING_PASSES: usize = 3;

impl Analyzer<'_> {
    /// Finds types that the variables have whenever they are read. A guess is right if every store keeps to it while all
    /// the reads do.
    pub(super) fn settle_variable_types(&mut self) {
        for _ in 0..MAX_CONFIRMING_PASSES {
            let guess = self.stores.clone();
            let is_idle = guess.by_variable.is_empty() || guess.has_unknown_store;
            self.variable_types = Some(guess);
            if is_idle {
                return;
            }
            self.run_pass(Device::HOST, |_| false);
            if self.variable_types.as_ref() == Some(&self.stores) {
                return;
            }
        }
        self.variable_types = None;
    }

    /// Gives a symbol to each unknown size of a result that follows from the shapes. Equal ops get equal symbols.
    pub(super) fn name_sizes(&mut self, kernel: &Arc<Instance>, operands: &[Operand<'_>], inference: &mut Inference) {
        let has_unknown =
            inference.results.iter().any(|it| it.ty.dims().is_some_and(|dims| dims.contains(&Dim::UNKNOWN)));
        let has_text = operands.iter().any(|operand| operand.constant.is_some() && operand.ty.dtype() == DType::String);
        if !has_unknown
            || has_text
            || !operands.iter().any(Operand::is_symbolic)
            || !sizes_follow_from_shapes(kernel, operands, inference)
        {
            return;
        }
        let sized = |operand: &Operand<'_>| SizedOperand {
            ty: operand.ty.clone(),
            bytes: operand.constant.as_ref().map(|constant| constant.bytes().to_vec()),
            ints: operand.ints.clone(),
        };
        let op = SizedOp { kernel: Arc::as_ptr(kernel).addr(), operands: operands.iter().map(sized).collect() };
        let symbols = self.named_sizes.entry(op).or_default();
        let dims = inference.results.iter_mut().filter_map(|result| result.ty.dims.as_mut()).flatten();
        for (index, dim) in dims.filter(|dim| **dim == Dim::UNKNOWN).enumerate() {
            if index == symbols.len() {
                symbols.push(self.sizes.fresh());
            }
            *dim = symbols[index];
        }
    }

    /// The type of the variable behind a handle, once a whole pass has seen every store.
    fn variable_type(&self, handle: &Known) -> Option<&TensorType> {
        let types = self.variable_types.as_ref().filter(|types| !types.has_unknown_store && !handle.was_stored)?;
        let [variable] = handle.handles[..] else { return None };
        types.by_variable.get(&variable)?.as_ref()
    }

    fn note_store(&mut self, handle: &Known, value: &Known) {
        let stores = &mut self.stores;
        let is_variable =
            |&id: &ResourceId| matches!(self.resources[id], Resource::Variable { .. } | Resource::AnonymousVariable(_));
        stores.has_unknown_store |=
            handle.was_stored || handle.handles.is_empty() || !handle.handles.iter().all(is_variable);
        let ty = value.without_symbols().ty;
        // A first guess leaves out the values whose shapes depend on what variables hold.
        if self.variable_types.is_none() && ty.as_ref().is_none_or(|ty| ty.dims().is_none()) {
            return;
        }
        for &variable in &handle.handles {
            let known = stores.by_variable.entry(variable).or_insert_with(|| ty.clone());
            *known = known.as_ref().zip(ty.as_ref()).and_then(|(a, b)| join_types(a, b));
        }
    }
}

impl Walk<'_, '_> {
    /// Adds to the results of an op on a list or a variable what is known of the tensors in that.
    pub(super) fn follow_contents(
        &mut self,
        execution: &Execution<'_>,
        primitive: &Primitive,
        results: &mut [Known],
    ) -> Option<()> {
        let operands = &execution.operands;
        let dims = |index: usize| operands[index].ty.as_ref()?.dims();
        let held: Dims = match *primitive {
            Primitive::Store => {
                self.analyzer.note_store(&operands[0], &operands[1]);
                return None;
            }
            Primitive::Load => self.analyzer.variable_type(&operands[0])?.dims()?.into(),
            Primitive::Gather { .. } if execution.dtype(0) == Some(DType::Resource) => {
                let row = self.analyzer.variable_type(&operands[0])?.dims()?.get(1..)?;
                dims(1)?.iter().chain(row).copied().collect()
            }
            Primitive::List(ListOp::Item) => operands[0].list.as_ref()?.item.as_ref()?.dims()?.into(),
            Primitive::List(ListOp::Stack) => {
                let list = operands[0].list.as_ref()?;
                let stated = || results[0].ty.as_ref()?.dims()?.get(1..);
                [list.len]
                    .iter()
                    .chain(list.item.as_ref().and_then(TensorType::dims).or_else(stated)?)
                    .copied()
                    .collect()
            }
            Primitive::List(op) => {
                results[0].list = made_list(op, operands).map(Box::new);
                return None;
            }
            Primitive::Identity => {
                results.iter_mut().zip(operands).for_each(|(result, operand)| result.list.clone_from(&operand.list));
                return None;
            }
            _ => return None,
        };
        let ty = results[0].ty.as_mut()?;
        ty.dims = Some(ty.dims().map_or(Some(held.clone()), |stated| Dim::merge_all(stated, &held))?);
        Some(())
    }
}

fn made_list(op: ListOp, operands: &[Rc<Known>]) -> Option<KnownList> {
    match op {
        ListOp::FromTensor => {
            let whole = operands[0].ty.as_ref()?;
            let (&len, item) = whole.dims()?.split_first()?;
            Some(KnownList { len, item: Some(TensorType::new(whole.dtype(), item.iter().copied())) })
        }
        ListOp::Reserve => {
            Some(KnownList { len: operands[1].as_int().map_or(Dim::UNKNOWN, |len| len.to_dim()), item: None })
        }
        ListOp::SetItem => {
            let list = operands[0].list.as_ref()?;
            let item = operands[2].ty.clone().unwrap_or(TensorType::unranked(DType::Variant));
            Some(list.join(&KnownList { len: list.len, item: Some(item) }))
        }
        ListOp::Item | ListOp::Stack => None,
    }
}
