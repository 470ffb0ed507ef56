//! The ops that run other blocks, in the few kinds that an analysis has to tell apart.

use chainrt_dialect::views::FuncOp;
use chainrt_dialect::{Attr, Block, Module, Name, Op, ops};
use foldhash::HashMap;
use smallvec::SmallVec;

/// How an op runs its bodies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// One of the bodies runs, and each of its results is the op's as soon as it is there.
    Choice,
    /// The body runs once in a session. It `is_shared` if another `tfrt.once` may be the one that runs it.
    Once { is_shared: bool },
    /// The last body is repeated, and gives its own next arguments.
    Loop { iterations_may_overlap: bool },
    /// The body runs many times side by side.
    Parallel,
    /// The body is given the operands of several calls, joined into a batch.
    Batch,
}

/// The blocks that an op runs, and how. The op's last operands are the last arguments of each body.
pub(crate) struct Control {
    pub kind: Kind,
    pub bodies: SmallVec<[Block; 2]>,
    /// Whether the first body of a loop runs once, and makes the last arguments of the other.
    pub has_preheader: bool,
}

/// The functions of one `builtin.module` that can run.
pub(crate) struct Functions {
    bodies: HashMap<Name, Block>,
    /// How many `tfrt.once` ops name each function.
    once_counts: HashMap<Attr, usize>,
}

impl Functions {
    pub fn of(module: &Module, scope: Op) -> Self {
        let body = |op: Op| Some((module.symbol_name(op)?, FuncOp::of(module, op)?.runnable_body()?));
        let mut once_counts = HashMap::default();
        for op in module.walk(scope).filter(|&op| module.is(op, "tfrt.once")) {
            if let Some(function) = module.attr(op, "function") {
                *once_counts.entry(function).or_default() += 1;
            }
        }
        Self { bodies: module.children(scope).filter_map(body).collect(), once_counts }
    }

    /// The blocks that `op` runs. It gives `None` if the op runs none, or names a function that cannot run.
    pub fn control(&self, module: &Module, op: Op) -> Option<Control> {
        let body = |symbol: Attr| self.bodies.get(&module.as_symbol(symbol)?).copied();
        let calling = |kind: Kind, attributes: &[&str]| {
            let bodies = attributes.iter().map(|name| body(module.attr(op, name)?)).collect::<Option<_>>()?;
            Some(Control { kind, bodies, has_preheader: module.is(op, ops::HOISTED_WHILE) })
        };
        let with_regions = |kind: Kind| {
            let bodies = module[op].regions.iter().map(|&region| module[region].first().copied());
            Some(Control { kind, bodies: bodies.collect::<Option<_>>()?, has_preheader: false })
        };
        let serial_loop = Kind::Loop { iterations_may_overlap: false };
        let while_loop = || {
            let iterations_may_overlap = module.integer(op, "parallel_iterations").is_some_and(|limit| limit > 1);
            Kind::Loop { iterations_may_overlap }
        };
        match &*module[op].def?.name {
            "tfrt.call" => calling(Kind::Choice, &["callee"]),
            "tfrt.cond" | "corert.cond" => calling(Kind::Choice, &["a_true_fn", "b_false_fn"]),
            "tfrt.case" => {
                let branches = module.as_array(module.attr(op, "branches")?)?;
                let bodies = branches.iter().copied().map(body).collect::<Option<_>>()?;
                Some(Control { kind: Kind::Choice, bodies, has_preheader: false })
            }
            "tfrt.if" | "tfrt_test.do.async" | ops::REGION => with_regions(Kind::Choice),
            "tfrt.once" => {
                let is_shared = self.once_counts[&module.attr(op, "function")?] > 1;
                calling(Kind::Once { is_shared }, &["function"])
            }
            "tfrt.while" => calling(while_loop(), &["body_fn"]),
            ops::HOISTED_WHILE => calling(while_loop(), &["preheader_fn", "body_fn"]),
            "tfrt.repeat.i32" => with_regions(serial_loop),
            "corert.while" => calling(serial_loop, &["a_cond_fn", "b_body_fn"]),
            "tfrt.parallel_for.i32" => with_regions(Kind::Parallel),
            "tfrt.parallel_call.i32" => calling(Kind::Parallel, &["callee"]),
            ops::BATCH_FUNCTION | ops::BATCH_FUNCTION_2021 => calling(Kind::Batch, &["f"]),
            _ => None,
        }
    }
}
