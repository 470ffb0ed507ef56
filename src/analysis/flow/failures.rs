//! Proving that every call of an entry fails, whatever its inputs.
//!
//! It does if an op that it always runs is invalid, or needs a variable, a table or a slot that nothing can ever fill.
//! An op under a branch or a loop proves nothing, since it may never run.

use std::rc::Rc;

use chainrt_core::kernel::{Attrs, KernelDef, ResourceKind};
use chainrt_dialect::conventions::initialization_rank;
use chainrt_dialect::ops::Effects;
use chainrt_dialect::views::{FuncOp, KernelOp};
use chainrt_dialect::{Block, Module, Op};
use foldhash::HashSet;

use super::{Analysis, Problem, Resource, ResourceId, Summary, Touch};
use crate::analysis::calls::CallGraph;
use crate::program::{Kernels, entry_functions};
use crate::{ByteString, Device, Diagnostic};

pub(crate) struct Failures<'a> {
    module: &'a Module,
    kernels: &'a Kernels,
    analysis: Analysis,
    /// The resources that something may fill, or `None` if something fills one that cannot be identified.
    filled: Option<HashSet<ResourceId>>,
    /// The shared names of the tables that are of no use until they are initialized.
    immutable_tables: HashSet<ByteString>,
}

impl<'a> Failures<'a> {
    /// `initializers` are the functions that a session runs first, beside those that the module marks.
    pub fn of(module: &'a Module, kernels: &'a Kernels, device: Device, initializers: &[String]) -> Self {
        let mut analysis = Analysis::of(module, module.root, kernels, device, None);
        // A function that never runs fills nothing.
        let dead = dead_bodies(module, initializers);
        analysis.roots.retain(|root| !dead.contains(&root.block));

        let mut failures = Self { module, kernels, analysis, filled: None, immutable_tables: HashSet::default() };
        failures.filled = failures.filled_resources();
        failures.immutable_tables = failures.immutable_table_names();
        failures
    }

    /// Why every call of the entry `function` fails, if that can be proved.
    pub fn of_every_call(&self, function: Op) -> Option<Diagnostic> {
        let body = FuncOp::of(self.module, function)?.runnable_body()?;
        let mut stack = vec![self.analysis.roots.iter().find(|root| root.block == body)?];
        let mut seen = HashSet::default();
        while let Some(summary) = stack.pop() {
            if let Some(failure) = self.first_failure(summary) {
                return Some(failure);
            }
            for callee in &summary.callees {
                let always_runs = self.module.is(callee.op, "tfrt.call");
                if always_runs && seen.insert(Rc::as_ptr(&callee.summary)) {
                    stack.push(&callee.summary);
                }
            }
        }
        None
    }

    /// The error of the first of a block's own ops that is sure to fail.
    fn first_failure(&self, summary: &Summary) -> Option<Diagnostic> {
        let module = self.module;
        let error = |op: Op, message| Diagnostic::error(&module.source_name, module[op].location.position, message);
        for problem in &summary.problems {
            if let Problem::Invalid(op, reason) | Problem::NoKernel(op, reason) = problem {
                return Some(error(*op, reason.clone()));
            }
        }
        for of_one_op in summary.touches.chunk_by(|(a, _), (b, _)| a == b) {
            let (op, first_touch) = of_one_op[0];
            // A handle may refer to one of several resources, and then the op must fail on all of them.
            let fails = |(_, touch): &(Op, Touch)| touch.resource().is_some_and(|id| self.fails_on(op, id));
            if of_one_op.iter().all(fails) {
                let resource = self.analysis.resources[first_touch.resource()?].describe(module);
                return Some(error(op, format!("this op needs {resource}, which nothing initializes")));
            }
        }
        None
    }

    /// Whether `op` needs the resource to be initialized, and it never is.
    fn fails_on(&self, op: Op, id: ResourceId) -> bool {
        let resource = &self.analysis.resources[id];
        let starts_empty = match resource {
            Resource::Table { name, .. } => self.immutable_tables.contains(name),
            Resource::UnnamedTable(maker) => self.names_immutable_table(*maker),
            _ => true,
        };
        let stays_empty = self.filled.as_ref().is_some_and(|filled| !filled.contains(&id));
        starts_empty && stays_empty && self.needs_initialized(op, resource)
    }

    fn filled_resources(&self) -> Option<HashSet<ResourceId>> {
        let mut filled = HashSet::default();
        for &(op, touch) in self.analysis.visits().flat_map(|visit| &visit.summary.touches) {
            let Touch::Write(id) = touch else { continue };
            let resource = &self.analysis.resources[id];
            if self.needs_initialized(op, resource) {
                continue;
            }
            if !resource.is_distinct() {
                return None;
            }
            filled.insert(id);
        }
        Some(filled)
    }

    fn immutable_table_names(&self) -> HashSet<ByteString> {
        let module = self.module;
        let shared_name = |op: Op| {
            let attrs = Attrs::from_ir(module, [KernelOp::of(module, op)?.spec().attrs]);
            attrs.get("shared_name").ok()
        };
        module.walk(module.root).filter(|&op| self.names_immutable_table(op)).filter_map(shared_name).collect()
    }

    fn names_immutable_table(&self, op: Op) -> bool {
        self.kernel_def(op).is_some_and(|def| def.named_resource == Some(ResourceKind::ImmutableTable))
    }

    /// Whether `op` is known to fail if it finds `resource` uninitialized. Such an op does not initialize it either.
    fn needs_initialized(&self, op: Op, resource: &Resource) -> bool {
        let kind = match resource {
            Resource::Variable { .. } | Resource::AnonymousVariable(_) => ResourceKind::Variable,
            Resource::Table { .. } | Resource::UnnamedTable(_) => ResourceKind::ImmutableTable,
            Resource::Slot(_) => return self.module[op].def.is_some_and(|def| def.effects == Effects::ReadsSlots),
            _ => return false,
        };
        self.kernel_def(op).is_some_and(|def| def.needs_initialized == Some(kind))
    }

    fn kernel_def(&self, op: Op) -> Option<&'static KernelDef> {
        self.kernels.get(&KernelOp::of(self.module, op)?.name())
    }
}

/// The bodies of the functions that no entry and no initializer leads to.
fn dead_bodies(module: &Module, initializers: &[String]) -> HashSet<Block> {
    let entries = entry_functions(module);
    let is_chosen = |name| initializers.iter().any(|chosen| *chosen == module.text(name));
    let is_run_by_session = |op: Op| {
        entries.contains(&op)
            || initialization_rank(module, op).is_some()
            || module.symbol_name(op).is_some_and(is_chosen)
    };
    let live = CallGraph::of(module, module.root).reachable(is_run_by_session);
    let dead = module.children(module.root).filter(|op| !live.contains(op));
    dead.filter_map(|op| FuncOp::of(module, op)?.runnable_body()).collect()
}
