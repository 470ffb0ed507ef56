//! Doing once the work that is the same on every iteration of a `tfrt.while`.
//!
//! The invariant ops move to a preheader, which a `chainrt.while` calls only if there is a first iteration. Their errors
//! then reach the body as values, as they did. The body is copied, since a session can call any function by its name.

use chainrt_core::kernel::{Effect, ListOp, Primitive};
use chainrt_dialect::conventions::LOOK_AHEAD_MARK;
use chainrt_dialect::views::{ExecuteOp, FuncOp};
use chainrt_dialect::{Attr, AttrData, Block, Module, Name, Op, TypeData, Value, ops};
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::pure_kernels::PureKernels;
use super::rewrite::{copy_ops, operands_within, shallow_copy};
use crate::Rewrite;
use crate::analysis::effects::EffectTable;
use crate::program::Kernels;

impl Rewrite {
    pub(crate) const HOIST_INVARIANTS: Self = Self::new(
        "hoist-invariants",
        "In a loop, pure ops on values that no iteration changes run once, before the first.",
    );
    pub(crate) const LOOK_AHEAD: Self = Self::new(
        "look-ahead",
        "In a loop, the matmul of a list's item and an unchanging weight, as at an RNN's input, is done for many items at \
         once.",
    );
}

/// Each function that is the body of some loops, with those.
fn loops_by_body(module: &Module) -> IndexMap<Op, Vec<Op>> {
    let runnable = |&op: &Op| FuncOp::of(module, op).and_then(|function| function.runnable_body()).is_some();
    let functions: HashMap<Name, Op> =
        module.children(module.root).filter(runnable).filter_map(|op| Some((module.symbol_name(op)?, op))).collect();
    let in_functions = module.children(module.root).filter(runnable).flat_map(|function| module.walk(function));
    let mut loops = IndexMap::<Op, Vec<Op>>::new();
    for op in in_functions.filter(|&op| module.is(op, "tfrt.while")) {
        if let Some(&body) = module.attr(op, "body_fn").and_then(|symbol| functions.get(&module.as_symbol(symbol)?)) {
            loops.entry(body).or_default().push(op);
        }
    }
    loops
}

/// What the iterations of a loop have in common.
#[derive(Default)]
struct Invariants {
    /// The values that are the same in every call. Plans fold the ops on these, so hoisting them gains nothing.
    constants: HashSet<Value>,
    /// The other values that are the same on every iteration.
    unchanged: HashSet<Value>,
    /// The ops that make those.
    ops: HashSet<Op>,
}

impl Invariants {
    fn of(module: &Module, body: Block, kernels: &mut PureKernels<'_>) -> Self {
        let mut found = Self::default();
        let Some((&terminator, ops)) = module[body].ops.split_last() else { return found };
        let carried = module[body].arguments.iter().zip(&module[terminator].operands);
        found.unchanged.extend(carried.filter(|(argument, returned)| argument == returned).map(|pair| *pair.0));
        for &op in ops {
            let operands = &module[op].operands;
            let is_constant =
                ["tfrt.new.chain", "tfrt_fallback_async.const_dense_tensor"].iter().any(|name| module.is(op, name));
            let is_pure = kernels.of(module, op).is_some();
            let is_function = is_pure || module.is(op, "tfrt_fallback_async.get_resource");
            if is_constant || is_function && operands.iter().all(|operand| found.constants.contains(operand)) {
                found.constants.extend(module[op].results.iter());
            } else if is_pure && operands.iter().all(|&operand| found.contains(operand)) {
                found.unchanged.extend(module[op].results.iter());
                found.ops.insert(op);
            }
        }
        found
    }

    fn contains(&self, value: Value) -> bool {
        self.constants.contains(&value) || self.unchanged.contains(&value)
    }
}

/// Marks each `matmul(item(list, index), weight)` whose list and weight are invariant, and which keeps rows apart.
pub(super) fn mark_look_aheads(module: &mut Module, kernels: &Kernels) {
    let mut kernels = PureKernels::new(module, kernels);
    for body in loops_by_body(module).into_keys().filter_map(|function| module.body(function)).collect::<Vec<_>>() {
        let invariants = Invariants::of(module, body, &mut kernels);
        let mut items = HashSet::default();
        for op in module[body].ops.clone().into_iter().filter(|op| !invariants.ops.contains(op)) {
            let operands = &module[op].operands[..];
            let Some(kernel) = kernels.of(module, op).filter(|_| module[op].results.len() == 1) else { continue };
            match (kernel.instance.fixed_primitive(operands.len()), operands) {
                (Some(Primitive::List(ListOp::Item)), &[list, ..]) if invariants.contains(list) => {
                    items.insert(module[op].results.at(0));
                }
                (Some(Primitive::Contraction(equation)), &[item, weight])
                    if equation.keeps_rows() && items.contains(&item) && invariants.contains(weight) =>
                {
                    module.set_attr(op, LOOK_AHEAD_MARK, Attr::UNIT);
                }
                _ => {}
            }
        }
    }
}

pub(super) fn run(module: &mut Module, kernels: &Kernels) {
    let effects = EffectTable::new(module, kernels);
    let mut kernels = PureKernels::new(module, kernels);
    let mut loops = loops_by_body(module);
    for index in 0..loops.len() {
        let function = *loops.get_index(index).expect("the index is in range").0;
        let body = module.body(function).expect("the function can run");
        let invariants = Invariants::of(module, body, &mut kernels);
        if invariants.ops.is_empty() || !module.children(function).all(|op| can_be_copied(module, op, &effects)) {
            continue;
        }
        let (names, copied_loops) = split(module, function, &invariants);
        // A loop inside the body now has a copy, which is rewritten with the original if that is still to come.
        for (original, copy) in copied_loops {
            loops.values_mut().filter(|ops| ops.contains(&original)).for_each(|ops| ops.push(copy));
        }
        for op in std::mem::take(&mut loops[index]) {
            module[op].name = module.intern_name(ops::HOISTED_WHILE);
            module[op].def = ops::find(ops::HOISTED_WHILE.as_bytes());
            for (attribute, name) in ["preheader_fn", "body_fn"].into_iter().zip(names) {
                let symbol = module.symbol_attr(name);
                module.set_attr(op, attribute, symbol);
            }
        }
    }
}

/// Copies of an `executeop` share a kernel by its key. The other ops that keep state would each get their own.
fn can_be_copied(module: &Module, op: Op, effects: &EffectTable<'_>) -> bool {
    module.walk(op).all(|op| {
        effects.of(module, op) != Effect::Unknown
            && !module.is(op, "chainrt.allocator")
            && !ExecuteOp::of(module, op).is_some_and(|execute| execute.is_corert())
    })
}

/// Adds the preheader and the new body. It gives their names, and each loop inside the body with its copy.
fn split(module: &mut Module, function: Op, invariants: &Invariants) -> ([Name; 2], Vec<(Op, Op)>) {
    let body = module.body(function).expect("the function can run");
    let all = module[body].ops.clone();
    let remaining: Vec<Op> = all.iter().copied().filter(|op| !invariants.ops.contains(op)).collect();
    let is_hoisted = |&value: &Value| module.defining_op(value).is_some_and(|op| invariants.ops.contains(&op));
    let passed: IndexSet<Value> =
        remaining.iter().flat_map(|&op| operands_within(module, op)).filter(is_hoisted).collect();

    // The preheader also needs the constants that the hoisted ops take.
    let mut needed = invariants.ops.clone();
    for &op in all.iter().rev() {
        if needed.contains(&op) {
            needed.extend(module[op].operands.iter().filter_map(|&operand| module.defining_op(operand)));
        }
    }
    let mut hoisted: Vec<Op> = all.iter().copied().filter(|op| needed.contains(op)).collect();
    let mut terminator = shallow_copy(module, all[all.len() - 1]);
    terminator.operands = passed.iter().copied().collect();
    hoisted.push(module.create_op(terminator));

    let arguments = module[body].arguments.clone();
    let preheader = add_function(module, function, "preheader", &arguments, &hoisted);
    let new_body =
        add_function(module, function, "hoisted", &[arguments, passed.into_iter().collect()].concat(), &remaining);
    let originals = remaining.iter().flat_map(|&op| module.walk(op));
    let copies = originals.zip(module.walk(new_body).skip(1)).filter(|&(op, _)| module.is(op, "tfrt.while")).collect();
    ([preheader, new_body].map(|op| module.symbol_name(op).expect("a function has a name")), copies)
}

/// Adds a private function that is named after `model`, and holds copies of `ops`.
fn add_function(module: &mut Module, model: Op, suffix: &str, arguments: &[Value], ops: &[Op]) -> Op {
    let location = module[model].location;
    let block = module.create_block();
    let mut copies: HashMap<Value, Value> =
        arguments.iter().map(|&value| (value, module.add_argument(block, module[value].ty, location))).collect();
    module[block].ops = copy_ops(module, ops, &mut copies);

    let mut name = format!("{}.{suffix}", module.text(module.symbol_name(model).expect("a function has a name")));
    while module.find_name(&name).is_some() {
        name.push('_');
    }
    let inputs = module.argument_types(block).collect();
    let results = module.operand_types(ops[ops.len() - 1]).collect();
    let ty = module.intern_type(TypeData::Function { inputs, results });
    let mut function = shallow_copy(module, model);
    function.attributes.retain(|&(name, _)| &module[name] == b"tfrt.cost_threshold");
    function.regions.push(module.create_region(vec![block]));
    let function = module.create_op(function);
    let attributes = [
        ("sym_name", module.string_attr(name)),
        ("sym_visibility", module.string_attr("private")),
        ("function_type", module.intern_attr(AttrData::Type(ty))),
    ];
    attributes.into_iter().for_each(|(name, value)| module.set_attr(function, name, value));
    let scope = module.body(module.root).expect("a module has a body");
    module[scope].ops.push(function);
    function
}
