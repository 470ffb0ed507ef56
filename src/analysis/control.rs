//! The ops that run other blocks, in the few kinds that an analysis has to tell apart.

use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Attr, Block, Module, Name, Op, ops};
use foldhash::HashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// One of the bodies runs, and each of its results is the op's as soon as it is there.
    Choice,
    /// `is_shared` if another op may be the one that makes the call.
    Once { is_shared: bool },
    /// The last body is repeated, and gives its own next arguments.
    Loop { iterations_may_overlap: bool },
    /// The body runs many times side by side.
    Blocks,
    /// The body is given the operands of several calls.
    Batch,
}

/// The last operands of the op are the last arguments of each body.
pub(crate) struct Control {
    pub kind: Kind,
    pub bodies: SmallVec<[Block; 2]>,
}

/// The functions of one `builtin.module` that can run.
pub(crate) struct Functions {
    bodies: HashMap<Name, Block>,
    once_counts: HashMap<Attr, usize>,
}

impl Functions {
    pub fn of(module: &Module, scope: Op) -> Self {
        let body = |op: Op| Some((module.symbol_name(op)?, FuncOp::of(module, op)?.runnable_body()?));
        let mut once_counts = HashMap::default();
        for function in
            module.walk(scope).filter(|&op| module.is(op, "tfrt.once")).filter_map(|op| module.attr(op, "function"))
        {
            *once_counts.entry(function).or_default() += 1;
        }
        Self { bodies: module.children(scope).filter_map(body).collect(), once_counts }
    }

    /// `None` also if a body is missing.
    pub fn control(&self, module: &Module, op: Op) -> Option<Control> {
        let function = |symbol: Attr| self.bodies.get(&module.as_symbol(symbol)?).copied();
        let named = |names: &[&str]| names.iter().map(|name| function(module.attr(op, name)?)).collect::<Option<_>>();
        let regions =
            || module[op].regions.iter().map(|&region| module[region].first().copied()).collect::<Option<_>>();
        let iterations_may_overlap = false;
        let (kind, bodies) = match &*module[op].def?.name {
            "tfrt.call" => (Kind::Choice, named(&["callee"])),
            "tfrt.cond" | "corert.cond" => (Kind::Choice, named(&["a_true_fn", "b_false_fn"])),
            "tfrt.case" => {
                (Kind::Choice, module.as_array(module.attr(op, "branches")?)?.iter().copied().map(function).collect())
            }
            "tfrt.if" | "tfrt_test.do.async" => (Kind::Choice, regions()),
            "tfrt.once" => {
                (Kind::Once { is_shared: self.once_counts[&module.attr(op, "function")?] > 1 }, named(&["function"]))
            }
            "tfrt.while" => {
                let limit = module.attr(op, "parallel_iterations").and_then(|limit| module.as_integer(limit));
                (Kind::Loop { iterations_may_overlap: limit > Some(1) }, named(&["body_fn"]))
            }
            "tfrt.repeat.i32" => (Kind::Loop { iterations_may_overlap }, regions()),
            "corert.while" => (Kind::Loop { iterations_may_overlap }, named(&["a_cond_fn", "b_body_fn"])),
            "tfrt.parallel_for.i32" => (Kind::Blocks, regions()),
            "tfrt.parallel_call.i32" => (Kind::Blocks, named(&["callee"])),
            ops::BATCH_FUNCTION | ops::BATCH_FUNCTION_2021 => (Kind::Batch, named(&["f"])),
            _ => return None,
        };
        Some(Control { kind, bodies: bodies? })
    }
}
