//! Doing the work that is the same on every iteration of a `tfrt.while` on its first iteration alone.
//!
//! The body is lowered twice. The first form also returns the invariant values, and the second takes and returns them
//! in place of the ops. Nothing runs before the loop, so one of no iterations does no work, and errors flow as they did.

use chainrt_dialect::{Block, Module, Op, Value};
use foldhash::{HashMap, HashSet};

use super::has_kernel;

/// The ops of a loop's body that give the same on every iteration.
pub(super) struct Invariants {
    pub ops: HashSet<Op>,
    /// Their results that the rest of the body reads.
    pub values: Vec<Value>,
    /// Each `MatMul` of an invariant list's item and an invariant weight, with the list and the index.
    pub item_products: HashMap<Op, [Value; 2]>,
}

impl Invariants {
    /// `None` if there are none but those on constants, which plans fold.
    pub fn of(module: &Module, body: Block, mut is_pure_kernel: impl FnMut(Op) -> bool) -> Option<Self> {
        let (&terminator, all) = module[body].ops.split_last()?;
        let carried = module[body].arguments.iter().zip(&module[terminator].operands);
        let mut unchanged: HashSet<Value> = carried.filter(|pair| pair.0 == pair.1).map(|pair| *pair.0).collect();
        let (mut constants, mut ops) = (HashSet::default(), HashSet::default());
        let (mut items, mut item_products) = (HashMap::default(), HashMap::default());
        for &op in all {
            let (operands, results) = (&module[op].operands, module[op].results);
            let is_constant =
                ["tfrt.new.chain", "tfrt_fallback_async.const_dense_tensor"].iter().any(|it| module.is(op, it));
            let is_kernel = is_pure_kernel(op);
            let is_function = is_kernel || module.is(op, "tfrt_fallback_async.get_resource");
            if is_constant || is_function && operands.iter().all(|operand| constants.contains(operand)) {
                constants.extend(results.iter());
            } else if is_kernel && operands.iter().all(|it| constants.contains(it) || unchanged.contains(it)) {
                unchanged.extend(results.iter());
                ops.insert(op);
            } else if is_kernel && results.len() == 1 {
                let is_invariant = |value: &Value| constants.contains(value) || unchanged.contains(value);
                match operands[..] {
                    [list, index, _] if has_kernel(module, op, "TensorListGetItem") && is_invariant(&list) => {
                        items.insert(results.at(0), [list, index]);
                    }
                    [item, weight] if has_kernel(module, op, "MatMul") && is_invariant(&weight) => {
                        item_products.extend(items.get(&item).map(|&source| (op, source)));
                    }
                    _ => {}
                }
            }
        }
        let others = module[body].ops.iter().filter(|op| !ops.contains(op));
        let read: HashSet<Value> = others.flat_map(|&op| &module[op].operands).copied().collect();
        let results = all.iter().filter(|op| ops.contains(op)).flat_map(|&op| module[op].results.iter());
        let values: Vec<Value> = results.filter(|value| read.contains(value)).collect();
        (!values.is_empty() || !item_products.is_empty()).then_some(Self { ops, values, item_products })
    }
}
