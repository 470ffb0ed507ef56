//! Going through one block, op by op.

use std::rc::Rc;

use chainrt_core::kernel::placement::Request;
use chainrt_core::kernel::{Dim, TensorType};
use chainrt_core::tensor::attribute::{tensor_of, tensor_type};
use chainrt_dialect::ops::Effects;
use chainrt_dialect::views::{CreateOp, ExecuteOp};
use chainrt_dialect::{AttrData, Block, Module, Op, Type, Value};
use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::Follower;
use super::capacity::Allocation;
use super::known::{Known, MAX_CONSTANT, Place, Resource};
use super::races::{self, Event};
use super::summary::{Problem, Site, Summary, Touch, Transfer};
use crate::{DType, Device, Tensor};

pub(super) struct Walk<'a, 'm> {
    pub follower: &'a mut Follower<'m>,
    pub module: &'m Module,
    pub summary: Summary,
    pub events: Vec<Event>,
    /// The values that an allocator with a capacity may have given.
    pub allocations: HashMap<Value, Rc<Allocation>>,
    nothing: Rc<Known>,
}

pub(super) fn block(follower: &mut Follower<'_>, block: Block, arguments: Vec<Known>, is_called: bool) -> Summary {
    let (module, given) =
        (follower.module, arguments.iter().flat_map(|known| known.handles.clone()).collect::<Vec<_>>());
    follower.spend(module[block].ops.len());
    let (summary, allocations) = (Summary::new(block), HashMap::default());
    let mut walk = Walk { follower, module, summary, events: Vec::new(), allocations, nothing: Rc::default() };
    walk.summary.values.extend(module[block].arguments.iter().copied().zip(arguments.into_iter().map(Rc::new)));
    module[block].ops.iter().for_each(|&op| walk.op(op));
    let Walk { mut summary, events, .. } = walk;
    races::examine(module, &events, is_called, &mut summary);
    if is_called {
        // A resource that has no name outside the block is another at each call.
        let passed: HashSet<_> =
            summary.results.iter().flat_map(|known| &known.handles).chain(&given).copied().collect();
        let is_local = |id| {
            !passed.contains(&id)
                && !follower.stored.holds(id)
                && matches!(
                    follower.resources[id],
                    Resource::AnonymousVariable(_) | Resource::Array { .. } | Resource::Behind(_)
                )
        };
        summary.accesses.retain(|access| !access.site.touch.resource().is_some_and(is_local));
        (summary.values, summary.devices) = Default::default();
    }
    summary
}

impl Walk<'_, '_> {
    pub fn known(&self, value: Value) -> Rc<Known> {
        Rc::clone(self.summary.values.get(&value).unwrap_or(&self.nothing))
    }

    pub fn define(&mut self, value: Value, known: impl Into<Rc<Known>>) {
        self.summary.values.insert(value, known.into());
    }

    /// Of the op itself, and not of a block that it runs.
    pub fn touch(&mut self, op: Op, touch: Touch) {
        self.summary.touches.push((op, touch));
        self.events.push(Event { site: Site { touch, op, through: op }, ends: None });
    }

    /// Notes the copy that `op` makes of `value`, if it is known to need one that the guard sees.
    pub fn bring(&mut self, op: Op, value: Value, to: Device, is_explicit: bool) -> Known {
        let known = self.known(value);
        if known.ty.as_ref().is_some_and(|ty| ty.dtype().size().is_none()) {
            return (*known).clone();
        }
        if let Some(Place { device: from, is_from_constants: false }) = known.place.filter(|place| place.device != to) {
            let transfer = Transfer { op, value, ty: known.ty.clone(), from, to, is_explicit };
            self.summary.problems.push(Problem::Transfer(transfer));
        }
        let is_from_constants = known.place.is_some_and(|place| place.is_from_constants);
        Known { place: Some(Place { device: to, is_from_constants }), ..(*known).clone() }
    }

    /// Nothing is known of what the op gives.
    pub fn define_opaque(&mut self, op: Op) {
        for result in self.module[op].results.iter() {
            let known = self.follower.opaque(result);
            self.define(result, known);
        }
    }

    fn op(&mut self, op: Op) {
        let module = self.module;
        let Some(def) = module[op].def else {
            self.summary.touches.push((op, Touch::Unknown));
            return self.define_opaque(op);
        };
        if let Some(execute) = ExecuteOp::of(module, op) {
            self.execute(execute);
        } else if let Some(create) = CreateOp::of(module, op) {
            self.create(create);
        } else if let Some(control) = self.follower.functions.control(module, op) {
            self.control(op, &control);
        } else {
            self.plain(op, &def.name, def.effects);
        }
        self.check_capacity(op);
    }

    fn plain(&mut self, op: Op, name: &str, effects: Effects) {
        let module = self.module;
        let (operands, results) = (&module[op].operands, module[op].results);
        let integer = |name| module.attr(op, name).and_then(|attr| module.as_integer(attr));
        match (name.trim_start_matches("tfrt_fallback_async."), &operands[..]) {
            ("tfrt.return", _) => self.summary.results = operands.iter().map(|&it| (*self.known(it)).clone()).collect(),
            ("const_dense_tensor" | "corert.const_dense_tensor", _) => {
                self.define(results.at(0), dense_constant(module, op))
            }
            ("const_string_tensor" | "corert.const_string_tensor", _) => {
                let sizes = module.attr(op, "shape").and_then(|shape| module.as_array(shape)).unwrap_or_default();
                let dims = sizes.iter().filter_map(|&size| module.as_integer(size)).map(Dim::from_signed);
                self.define(results.at(0), Known::of_constant_type(Some(TensorType::new(DType::String, dims))));
            }
            ("const_tensor_proto", _) => self.define(results.at(0), Known::of_constant_type(None)),
            ("tfrt.constant.i1", _) => {
                self.define(results.at(0), Known::of_constant(Tensor::scalar(integer("value") != Some(0))));
            }
            ("predicate", &[tensor]) => {
                if self.known(tensor).ty.as_ref().and_then(TensorType::dims).is_none_or(<[Dim]>::is_empty) {
                    let on_host = self.bring(op, tensor, Device::HOST, false);
                    self.define(results.at(0), on_host);
                }
            }
            ("copy_if_small", &[value]) | ("tfrt.alias.value", &[_, value, ..]) => {
                results.iter().for_each(|result| self.define(result, self.known(value)));
            }
            ("corert_tensorhandle_to_fallback_tensor" | "fallback_tensor_to_corert_tensorhandle", _) => {
                for (&operand, result) in operands.iter().zip(results.iter()) {
                    let on_host = self.bring(op, operand, Device::HOST, false);
                    self.define(result, on_host);
                }
            }
            ("chainrt.device_put" | "chainrt.device_get", &[tensor]) => {
                let to = self.follower.policy.resolve(&request(module, op)).device;
                let copy = self.bring(op, tensor, to, (to == Device::HOST) == name.ends_with("get"));
                self.summary.devices.insert(op, to);
                self.define(results.at(0), copy);
            }
            ("chainrt.allocator", _) => {
                self.define(results.at(0), Known { allocator: integer("capacity").map(|_| op), ..Known::default() });
            }
            ("set_resource", &[_, tensor]) => self.set_slot(op, integer("index").unwrap_or(0), tensor),
            ("get_resource", _) => {
                let indices = module.attr(op, "indices").and_then(|list| module.as_array(list)).unwrap_or_default();
                let indices = indices.iter().filter_map(|&index| module.as_integer(index));
                indices.zip(results.iter().skip(1)).for_each(|(index, result)| self.get_slot(op, index, result));
            }
            (name, _) if effects == Effects::Prints => {
                if let ("print_tensor", Some(&tensor)) = (name, operands.first()) {
                    self.bring(op, tensor, Device::HOST, false);
                }
                let output = self.follower.resource(Resource::Output);
                self.touch(op, Touch::Write(output));
            }
            _ => {
                let is_unknown = matches!(effects, Effects::Unknown | Effects::RunsBodies);
                if is_unknown && module.result_types(op).any(|ty| ty == Type::CHAIN) {
                    self.touch(op, Touch::Unknown);
                } else if is_unknown {
                    self.summary.touches.push((op, Touch::Unknown));
                }
                self.define_opaque(op);
            }
        }
    }

    fn set_slot(&mut self, op: Op, index: i64, tensor: Value) {
        let (slot, new) = (self.follower.resource(Resource::Slot(index)), self.known(tensor));
        self.touch(op, Touch::Write(slot));
        self.follower.stored.store(slot, &new.handles);
        let (known, setter) = self.follower.slots.entry(index).or_insert_with(|| ((*new).clone(), Some(op)));
        (*known, *setter) = (known.or(&new), setter.filter(|&first| first == op));
    }

    fn get_slot(&mut self, op: Op, index: i64, result: Value) {
        let slot = self.follower.resource(Resource::Slot(index));
        self.touch(op, Touch::Read(slot));
        let known = match self.follower.slots.get(&index) {
            Some((known, Some(_))) => known.clone(),
            Some((known, None)) => known.without_type(),
            None => {
                // An earlier pass may have seen an op further on that fills the slot.
                let handles: SmallVec<_> = self.follower.stored.load(slot).collect();
                if handles.is_empty() {
                    Known::handle(self.follower.resource(Resource::InSlot(index)))
                } else {
                    Known { handles, was_stored: true, ..Known::default() }
                }
            }
        };
        self.define(result, known);
    }
}

/// The host, for an op that names no device.
pub(super) fn request(module: &Module, op: Op) -> Request {
    let name = module.attr(op, "device").and_then(|name| module.as_name(name));
    Request::new(&name.map_or("CPU:0".into(), |name| module.text(name)))
}

/// A large one is not read.
fn dense_constant(module: &Module, op: Op) -> Known {
    let Some(value) = module.attr(op, "value") else { return Known::default() };
    let (AttrData::Dense { ty, .. } | AttrData::DenseResource { ty, .. }) = module[value] else {
        return Known::of_constant_type(None);
    };
    let ty = tensor_type(module, ty);
    let len = ty.as_ref().and_then(|ty| Dim::product(ty.dims()?).get());
    let tensor = len.filter(|&len| len <= MAX_CONSTANT).and_then(|_| tensor_of(module, value).ok());
    tensor.map_or_else(|| Known::of_constant_type(ty), Known::of_constant)
}
