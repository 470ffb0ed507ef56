//! Following the ops that run neither a kernel nor a block: constants, conversions, copies, slots and prints.

use chainrt_core::kernel::{Dim, TensorType};
use chainrt_core::tensor::attribute::{tensor_of, tensor_type};
use chainrt_dialect::ops::{Effects, OpDef};
use chainrt_dialect::{AttrData, Module, Op, Type, Value};
use smallvec::SmallVec;

use super::known::{Known, Resource, is_small};
use super::summary::Touch;
use super::walk::{Walk, requested_device};
use crate::{DType, Device, Tensor};

/// What is known of the tensor in one of the session's slots.
pub(super) struct SlotContents {
    known: Known,
    /// The `set_resource` that fills the slot, or `None` if there are several.
    only_setter: Option<Op>,
}

impl Walk<'_, '_> {
    pub(super) fn follow_dialect_op(&mut self, op: Op, def: &OpDef) {
        let module = self.module;
        let operands = &module[op].operands[..];
        let results = module[op].results;
        let name = def.name.trim_start_matches("tfrt_fallback_async.");
        match (name, operands) {
            ("tfrt.return", _) => {
                self.summary.results = operands.iter().map(|&operand| Known::clone(&self.known(operand))).collect();
            }
            ("const_dense_tensor" | "corert.const_dense_tensor", _) => {
                self.define(results.at(0), dense_constant(module, op));
            }
            ("const_string_tensor" | "corert.const_string_tensor", _) => {
                self.define(results.at(0), string_constant(module, op));
            }
            ("const_tensor_proto", _) => self.define(results.at(0), Known::of_constant_type(None)),
            ("tfrt.constant.i1", _) => {
                let value = module.integer(op, "value") != Some(0);
                self.define(results.at(0), Known::of_constant(Tensor::scalar(value)));
            }
            ("predicate", &[tensor]) => self.follow_predicate(op, tensor),
            ("copy_if_small", &[value]) | ("tfrt.alias.value", &[_, value, ..]) => {
                for result in results.iter() {
                    self.define(result, self.known(value));
                }
            }
            ("corert_tensorhandle_to_fallback_tensor" | "fallback_tensor_to_corert_tensorhandle", _) => {
                for (&operand, result) in operands.iter().zip(results.iter()) {
                    let on_host = self.read_on_host(op, operand);
                    self.define(result, on_host);
                }
            }
            ("chainrt.device_put" | "chainrt.device_get", &[tensor]) => self.follow_device_copy(op, tensor),
            ("chainrt.allocator", _) => {
                let has_capacity = module.integer(op, "capacity").is_some();
                self.define(results.at(0), Known { allocator: has_capacity.then_some(op), ..Known::default() });
            }
            ("set_resource", &[_, tensor]) => self.set_slot(op, module.integer(op, "index").unwrap_or(0), tensor),
            ("get_resource", _) => {
                let indices = module.array_items(op, "indices").iter().filter_map(|&index| module.as_integer(index));
                for (index, result) in indices.zip(results.iter().skip(1)) {
                    self.get_slot(op, index, result);
                }
            }
            ("print_tensor", &[tensor, ..]) => {
                self.read_on_host(op, tensor);
                self.print(op);
            }
            _ if def.effects == Effects::Prints => self.print(op),
            _ => {
                if matches!(def.effects, Effects::Unknown | Effects::RunsBodies) {
                    self.touch_anything(op, module.result_types(op).any(|ty| ty == Type::CHAIN));
                }
                self.define_opaque(op);
            }
        }
    }

    /// A predicate reads the element of a scalar, on the host. At any other rank it looks only at the shape.
    fn follow_predicate(&mut self, op: Op, tensor: Value) {
        let known = self.known(tensor);
        let may_be_scalar = known.ty.as_ref().and_then(TensorType::dims).is_none_or(<[Dim]>::is_empty);
        if may_be_scalar {
            let on_host = self.read_on_host(op, tensor);
            self.define(self.module[op].results.at(0), on_host);
        }
    }

    /// The guard takes a copy for explicit if it is a `device_get` to the host, or a `device_put` to another device.
    fn follow_device_copy(&mut self, op: Op, tensor: Value) {
        let to = self.analyzer.policy.resolve(&requested_device(self.module, op)).device;
        let is_get = self.module.is(op, "chainrt.device_get");
        let is_explicit = if to == Device::HOST { is_get } else { !is_get };
        let copy = self.transfer(op, tensor, to, is_explicit);
        self.summary.devices.insert(op, to);
        self.define(self.module[op].results.at(0), copy);
    }

    fn print(&mut self, op: Op) {
        let output = self.analyzer.resource_id(Resource::Output);
        self.touch(op, Touch::Write(output));
    }

    fn set_slot(&mut self, op: Op, index: i64, tensor: Value) {
        let slot = self.analyzer.resource_id(Resource::Slot(index));
        let stored = self.known(tensor).without_symbols();
        self.touch(op, Touch::Write(slot));
        self.analyzer.stored.store(slot, &stored.handles);
        let first_contents = || SlotContents { known: stored.clone(), only_setter: Some(op) };
        let contents = self.analyzer.slots.entry(index).or_insert_with(first_contents);
        contents.known = contents.known.join(&stored);
        if contents.only_setter != Some(op) {
            contents.only_setter = None;
        }
    }

    fn get_slot(&mut self, op: Op, index: i64, result: Value) {
        let slot = self.analyzer.resource_id(Resource::Slot(index));
        self.touch(op, Touch::Read(slot));
        let known = match self.analyzer.slots.get(&index) {
            Some(SlotContents { known, only_setter: Some(_) }) => known.clone(),
            Some(SlotContents { known, only_setter: None }) => known.without_type(),
            None => {
                // An earlier pass may have seen an op further on that fills the slot.
                let handles: SmallVec<_> = self.analyzer.stored.load(slot).collect();
                if handles.is_empty() {
                    Known::handle(self.analyzer.resource_id(Resource::InSlot(index)))
                } else {
                    Known { handles, was_stored: true, ..Known::default() }
                }
            }
        };
        self.define(result, known);
    }
}

/// The type of a `const_dense_tensor`, and its elements too if they are few.
fn dense_constant(module: &Module, op: Op) -> Known {
    let Some(value) = module.attr(op, "value") else { return Known::default() };
    let (AttrData::Dense { ty, .. } | AttrData::DenseResource { ty, .. }) = module[value] else {
        return Known::of_constant_type(None);
    };
    let ty = tensor_type(module, ty);
    if ty.as_ref().is_some_and(is_small)
        && let Ok(tensor) = tensor_of(module, value)
    {
        return Known::of_constant(tensor);
    }
    Known::of_constant_type(ty)
}

fn string_constant(module: &Module, op: Op) -> Known {
    let sizes = module.array_items(op, "shape").iter().filter_map(|&size| module.as_integer(size));
    Known::of_constant_type(Some(TensorType::new(DType::String, sizes.map(Dim::from_signed))))
}
