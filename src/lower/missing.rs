//! The ops that have no kernel, and the functions that cannot run for want of one.

use std::sync::OnceLock;

use chainrt_core::error::{Code, Diagnostic, Diagnostics, KernelError};
use chainrt_dialect::conventions::{KERNEL_INIT, defined_functions};
use chainrt_dialect::limits::MAX_ERRORS;
use chainrt_dialect::names::node_name;
use chainrt_dialect::ops::CREATE_OP;
use chainrt_dialect::views::KernelOp;
use chainrt_dialect::{Module, Op};
use foldhash::HashMap;
use indexmap::IndexMap;

use crate::analysis::calls::CallGraph;
use crate::program::fetch::function_named;
use crate::runtime::code::FunctionId;

/// For each op whose kernel is absent, or cannot be created from its attributes, why that is.
pub(crate) type Reasons = IndexMap<Op, String>;

#[derive(Default)]
pub(crate) struct MissingKernels {
    /// Why each op has no kernel. A `createop` of `_tfrt_fallback_init` is left out for the ops that use its key.
    reasons: Reasons,
    /// The functions that hold such an op, or can call one that does. Their errors are made when they are wanted.
    blocked: HashMap<FunctionId, OnceLock<Diagnostics>>,
}

impl MissingKernels {
    pub fn new(module: &Module, mut reasons: Reasons) -> Self {
        if reasons.is_empty() {
            return Self::default();
        }
        let key = |op: Op| KernelOp::of(module, op)?.key();
        let is_creation = |&op: &Op| module.is(op, CREATE_OP);
        let mut by_key = HashMap::default();
        for op in function_named(module, KERNEL_INIT).into_iter().flat_map(|init| module.walk(init)).filter(is_creation)
        {
            by_key.extend(key(op).zip(reasons.swap_remove(&op)));
        }
        let with_reason = |op: Op| {
            let inherited = key(op).filter(|_| !is_creation(&op)).and_then(|key| by_key.get(&key));
            Some((op, reasons.get(&op).or(inherited)?.clone()))
        };
        let reasons: Reasons = module.walk(module.root).filter_map(with_reason).collect();
        let holds_one = |function| module.walk(function).any(|op| reasons.contains_key(&op));
        let blocked = CallGraph::of(module, module.root).reaching(holds_one);
        let blocked = defined_functions(module).enumerate().filter(|(_, function)| blocked.contains(function));
        Self { blocked: blocked.map(|(index, _)| (FunctionId(index), OnceLock::new())).collect(), reasons }
    }

    pub fn is_empty(&self) -> bool {
        self.reasons.is_empty()
    }

    pub fn blocks(&self, function: FunctionId) -> bool {
        self.blocked.contains_key(&function)
    }

    /// The errors of the whole program.
    pub fn all(&self, module: &crate::Module) -> Diagnostics {
        self.describe(module, self.reasons.keys().copied())
    }

    /// The errors of a function and of all that it can call, unless it has none.
    #[inline]
    pub fn of(&self, module: &crate::Module, function: FunctionId) -> Option<&Diagnostics> {
        let describe = || {
            let ir = &module.ir;
            let root = defined_functions(ir).nth(function.0);
            let reached = CallGraph::of(ir, ir.root).reachable(|op| Some(op) == root);
            let callees = defined_functions(ir).filter(|callee| reached.contains(callee));
            self.describe(module, callees.flat_map(|callee| ir.walk(callee)))
        };
        Some(self.blocked.get(&function)?.get_or_init(describe))
    }

    /// One error for each reason among `ops`, at the first op that has it.
    fn describe(&self, module: &crate::Module, ops: impl Iterator<Item = Op>) -> Diagnostics {
        let ir = &module.ir;
        let mut by_reason = IndexMap::<&str, Vec<Op>>::new();
        for op in ops {
            if let Some(reason) = self.reasons.get(&op) {
                by_reason.entry(reason).or_default().push(op);
            }
        }
        let diagnostic = |(reason, ops): (&str, Vec<Op>)| {
            let position = ir[ops[0]].location.position;
            let uses = if ops.len() > 1 { format!(" (used {} times)", ops.len()) } else { String::new() };
            let origin = node_name(ir, ops[0]).map(|name| (position, format!("the op comes from loc({name:?})")));
            let cause = KernelError::new(reason).with_code(Code::Unimplemented);
            Diagnostic::error(&ir.source_name, position, format!("{reason}{uses}"))
                .with_notes(origin)
                .caused_by(cause.cause())
        };
        module.text.annotate(by_reason.into_iter().take(MAX_ERRORS).map(diagnostic).collect())
    }
}
