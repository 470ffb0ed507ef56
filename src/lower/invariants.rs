//! Doing the work that is the same on every iteration of a `tfrt.while` on its first iteration alone.
//!
//! The body is lowered twice. The first form also returns the invariant values, and the second takes and returns them
//! in place of the ops. Nothing runs before the loop, so one of no iterations does no work, and errors flow as they did.

use std::sync::Arc;

use chainrt_core::kernel::{Instance, Primitive};
use chainrt_dialect::{Block, Module, Op, Value};
use foldhash::{HashMap, HashSet};

/// The ops of a loop's body that give the same on every iteration.
pub(super) struct Invariants {
    pub ops: HashSet<Op>,
    /// The results of those ops that the rest of the body reads.
    pub values: Vec<Value>,
    /// Each matmul of an invariant list's item and an invariant weight, with where the item comes from.
    pub item_matmuls: HashMap<Op, ListItem>,
}

#[derive(Clone, Copy)]
pub(super) struct ListItem {
    pub list: Value,
    pub index: Value,
}

/// What is known of a body's values, from its ops so far.
#[derive(Default)]
struct Search {
    /// The values that are the same in every call. Plans fold the ops on these, so hoisting them gains nothing.
    constants: HashSet<Value>,
    /// The other values that are the same on every iteration.
    unchanged: HashSet<Value>,
    items: HashMap<Value, ListItem>,
    hoisted: HashSet<Op>,
    item_matmuls: HashMap<Op, ListItem>,
}

impl Search {
    fn is_invariant(&self, value: &Value) -> bool {
        self.constants.contains(value) || self.unchanged.contains(value)
    }

    /// `kernel` is the op's, if the op is pure.
    fn visit(&mut self, module: &Module, op: Op, kernel: Option<&Instance>) {
        let operands = &module[op].operands;
        let results = module[op].results;
        let is_constant =
            ["tfrt.new.chain", "tfrt_fallback_async.const_dense_tensor"].iter().any(|name| module.is(op, name));
        let is_function = kernel.is_some() || module.is(op, "tfrt_fallback_async.get_resource");
        if is_constant || is_function && operands.iter().all(|operand| self.constants.contains(operand)) {
            return self.constants.extend(results.iter());
        }
        let Some(kernel) = kernel else { return };
        if operands.iter().all(|operand| self.is_invariant(operand)) {
            self.unchanged.extend(results.iter());
            self.hoisted.insert(op);
        } else if results.len() == 1 {
            match (kernel.fixed_primitive(operands.len()), &operands[..]) {
                (Some(Primitive::ListItem), &[list, index, ..]) if self.is_invariant(&list) => {
                    self.items.insert(results.at(0), ListItem { list, index });
                }
                (Some(Primitive::Contraction(equation)), [item, weight])
                    if equation.keeps_rows() && self.is_invariant(weight) =>
                {
                    self.item_matmuls.extend(self.items.get(item).map(|&item| (op, item)));
                }
                _ => {}
            }
        }
    }
}

impl Invariants {
    /// `None` if there is nothing to gain. `pure_kernel` gives the kernel of an op that is pure.
    pub fn of(module: &Module, body: Block, mut pure_kernel: impl FnMut(Op) -> Option<Arc<Instance>>) -> Option<Self> {
        let (&terminator, ops) = module[body].ops.split_last()?;
        let mut search = Search::default();
        for (&argument, &returned) in module[body].arguments.iter().zip(&module[terminator].operands) {
            if argument == returned {
                search.unchanged.insert(argument);
            }
        }
        for &op in ops {
            search.visit(module, op, pure_kernel(op).as_deref());
        }
        let Search { hoisted, item_matmuls, .. } = search;
        let remaining = module[body].ops.iter().filter(|op| !hoisted.contains(op));
        let read: HashSet<Value> = remaining.flat_map(|&op| &module[op].operands).copied().collect();
        let results = ops.iter().filter(|op| hoisted.contains(op)).flat_map(|&op| module[op].results.iter());
        let values: Vec<Value> = results.filter(|value| read.contains(value)).collect();
        (!values.is_empty() || !item_matmuls.is_empty()).then_some(Self { ops: hoisted, values, item_matmuls })
    }
}
