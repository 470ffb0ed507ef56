//! Lowering one body: from its ops to units, and from those to streams of steps.

use chainrt_core::kernel::Primitive;
use chainrt_dialect::{Module, Op, Value, ops};
use smallvec::SmallVec;

use super::registers::{Assembler, Interface};
use super::select::{self, Selected, Selection};
use super::streams::{self, Weight};
use super::{BodySource, DirectCalls, Lowering};
use crate::analysis::dependencies::{self, Dependencies};
use crate::runtime::code::Function;

/// The values of a function that are known at load time.
pub(super) type Constants = indexmap::IndexMap<Value, crate::runtime::Value, foldhash::fast::RandomState>;

/// An op that becomes a step.
pub(super) struct Unit {
    pub op: Op,
    pub operands: SmallVec<[Value; 4]>,
    pub results: SmallVec<[Value; 2]>,
    pub selected: Selected,
}

impl Unit {
    pub fn dependencies(units: &[Self]) -> Dependencies {
        dependencies::of(units.iter().map(|unit| (&unit.operands[..], unit.results.iter().copied())))
    }

    /// What the unit counts for when streams are cut.
    fn weight(&self, module: &Module, threshold: u64) -> Weight {
        let stated = |op: Op| module.integer(op, "_tfrt_cost").map_or(1, |cost| cost.max(1).unsigned_abs());
        let members = self.selected.instruction.ops();
        let ops = if members.is_empty() { std::slice::from_ref(&self.op) } else { &members };
        let mut cost = ops.iter().copied().map(stated).fold(self.selected.direct_calls.cost, u64::saturating_add);
        // A small numeric op takes less time than passing its operands to another thread, however many follow it. Plain
        // arithmetic is either such an op, or large enough to share itself out.
        if let Some(kernel) = self.selected.plannable()
            && (cost < threshold || matches!(kernel.fixed_primitive(self.operands.len()), Some(Primitive::Binary(_))))
        {
            cost = 0;
        }
        Weight { cost, may_wait: self.selected.may_wait }
    }
}

impl Lowering<'_> {
    /// The function, and what a call of it amounts to if it is direct. `None` once the program has any error.
    pub(super) fn lower_body(&mut self, body: BodySource) -> Option<(Function, Option<DirectCalls>)> {
        let module = self.module;
        let BodySource { name, block, cost_threshold, .. } = body;
        let (&terminator, ops) = module[block].ops.split_last()?;
        if !module.is(terminator, ops::RETURN) {
            self.refuse(terminator, "all functions need to have a tfrt.return".to_owned());
        }
        let (units, constants) = self.select_all(ops);
        if !self.errors.is_empty() {
            return None;
        }
        let interface =
            Interface { arguments: module[block].arguments.to_vec(), results: module[terminator].operands.to_vec() };
        let mut cut = if self.probes.shuffles {
            streams::one_each(units.len())
        } else {
            let weights: Vec<Weight> = units.iter().map(|unit| unit.weight(module, cost_threshold)).collect();
            streams::cut(&Unit::dependencies(&units), &weights, cost_threshold)
        };
        // A shuffle must be able to run a caller's ops between the callee's results.
        let is_direct = cut.len() <= 1 && !self.probes.shuffles && units.iter().all(|unit| !unit.selected.may_wait);
        let mut as_callee = None;
        if is_direct {
            cut.resize_with(1, Default::default);
            let inner_depth = units.iter().map(|unit| unit.selected.direct_calls.depth).max().unwrap_or(0);
            as_callee = Some(DirectCalls { cost: cut[0].cost, depth: inner_depth + 1 });
        }
        let first_stream_id = self.stream_count;
        self.stream_count += cut.len();
        let assembler = Assembler { interface, constants, is_direct, first_stream_id };
        Some((assembler.assemble(name, &cut, units), as_callee))
    }

    /// A unit for each op that is no constant, in the order of the text.
    fn select_all(&mut self, ops: &[Op]) -> (Vec<Unit>, Constants) {
        let module = self.module;
        let mut units = Vec::new();
        let mut constants = Constants::default();
        for &op in ops {
            match select::select(self, op) {
                Err(message) => self.refuse(op, message),
                Ok(Selection::Constant(value)) => drop(constants.insert(module[op].results.at(0), value)),
                Ok(Selection::Step(mut selected)) => {
                    let operands =
                        module[op].operands.iter().copied().chain(selected.extra_operands.drain(..)).collect();
                    let selected = self.probes.attach(module, op, selected);
                    units.push(Unit { op, operands, results: module[op].results.iter().collect(), selected });
                }
            }
        }
        (units, constants)
    }
}
