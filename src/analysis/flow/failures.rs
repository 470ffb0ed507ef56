//! Proving that every call of an entry fails, whatever its inputs.
//!
//! It does if an op that it always runs is invalid, or needs a variable, a table or a slot that nothing can ever fill.
//! An op under a branch or a loop proves nothing, since it may never run.

use std::rc::Rc;

use chainrt_core::kernel::Attrs;
use chainrt_dialect::conventions::initialization_rank;
use chainrt_dialect::names::bare_name;
use chainrt_dialect::views::{FuncOp, KernelOp};
use chainrt_dialect::{Module, Op};
use foldhash::HashSet;

use super::{Analysis, Problem, Resource, ResourceId, Summary, Touch};
use crate::analysis::calls::CallGraph;
use crate::program::{Kernels, entry_functions};
use crate::{ByteString, Device, Diagnostic};

pub(crate) struct Failures<'a> {
    module: &'a Module,
    analysis: Analysis,
    /// The resources that something may fill, or `None` if something fills one that cannot be identified.
    filled: Option<HashSet<ResourceId>>,
    /// The shared names of the tables that are of no use until they are initialized.
    immutable_tables: HashSet<ByteString>,
}

impl<'a> Failures<'a> {
    /// `initializers` are the functions that a session runs first, beside those that the module marks.
    pub fn of(module: &'a Module, kernels: &Kernels, device: Device, initializers: &[String]) -> Self {
        let mut analysis = Analysis::of(module, module.root, kernels, device, None);
        let entries = entry_functions(module);
        let is_run = |op: Op| {
            let is_chosen = |name| initializers.iter().any(|chosen| *chosen == module.text(name));
            entries.contains(&op)
                || initialization_rank(module, op).is_some()
                || module.symbol_name(op).is_some_and(is_chosen)
        };
        let live = CallGraph::of(module, module.root).reachable(is_run);
        let dead = module.children(module.root).filter(|op| !live.contains(op));
        let dead_bodies: HashSet<_> = dead.filter_map(|op| FuncOp::of(module, op)?.runnable_body()).collect();
        analysis.roots.retain(|root| !dead_bodies.contains(&root.block));

        let touches = analysis.visits().flat_map(|visit| &visit.summary.touches);
        let written = touches.filter_map(|&(op, touch)| match touch {
            Touch::Write(id) if !needs_a_value(module, op, &analysis.resources[id]) => Some(id),
            _ => None,
        });
        let filled = written.map(|id| analysis.resources[id].is_distinct().then_some(id)).collect();
        let tables = module.walk(module.root).filter(|&op| makes_immutable_table(module, op));
        let shared_name = |op| Attrs::from_ir(module, [KernelOp::of(module, op)?.spec().attrs]).get("shared_name").ok();
        Self { module, filled, immutable_tables: tables.filter_map(shared_name).collect(), analysis }
    }

    /// Why every call of the entry `function` fails, if that can be proved.
    pub fn of_every_call(&self, function: Op) -> Option<Diagnostic> {
        let body = FuncOp::of(self.module, function)?.runnable_body()?;
        let mut stack = vec![self.analysis.roots.iter().find(|root| root.block == body)?];
        let mut seen = HashSet::default();
        while let Some(summary) = stack.pop() {
            if let Some((op, message)) = self.first_failure(summary) {
                return Some(Diagnostic::error(&self.module.source_name, self.module[op].location.position, message));
            }
            let calls = summary.callees.iter().filter(|callee| self.module.is(callee.op, "tfrt.call"));
            stack.extend(calls.map(|callee| &callee.summary).filter(|callee| seen.insert(Rc::as_ptr(callee))));
        }
        None
    }

    /// The first of a block's own ops that is sure to fail, and why.
    fn first_failure(&self, summary: &Summary) -> Option<(Op, String)> {
        for problem in &summary.problems {
            if let Problem::Invalid(op, why) | Problem::NoKernel(op, why) = problem {
                return Some((*op, why.clone()));
            }
        }
        summary.touches.chunk_by(|a, b| a.0 == b.0).find_map(|touches| {
            let op = touches[0].0;
            // A handle may refer to one of several resources, and then they must all be empty.
            let empty = touches.iter().map(|(_, touch)| touch.resource().filter(|&id| self.fails_on(op, id)));
            let resource = &self.analysis.resources[empty.collect::<Option<Vec<_>>>()?[0]];
            Some((op, format!("this op needs {}, which nothing initializes", resource.describe(self.module))))
        })
    }

    fn fails_on(&self, op: Op, id: ResourceId) -> bool {
        let resource = &self.analysis.resources[id];
        let starts_empty = match resource {
            Resource::Table(_, name) => self.immutable_tables.contains(name),
            Resource::UnnamedTable(maker) => makes_immutable_table(self.module, *maker),
            _ => true,
        };
        let stays_empty = self.filled.as_ref().is_some_and(|filled| !filled.contains(&id));
        starts_empty && stays_empty && needs_a_value(self.module, op, resource)
    }
}

fn runs_any_of(module: &Module, op: Op, names: &[&str]) -> bool {
    KernelOp::of(module, op).is_some_and(|kernel| names.contains(&bare_name(&kernel.name())))
}

fn makes_immutable_table(module: &Module, op: Op) -> bool {
    runs_any_of(module, op, &["HashTable", "HashTableV2"])
}

/// Whether `op` is known to fail if it finds `resource` uninitialized. Such an op does not initialize it either.
fn needs_a_value(module: &Module, op: Op, resource: &Resource) -> bool {
    const USES_OF_VARIABLES: &[&str] =
        &["ReadVariableOp", "ResourceGather", "ResourceGatherNd", "AssignAddVariableOp", "AssignSubVariableOp"];
    match resource {
        Resource::Variable(..) | Resource::AnonymousVariable(_) => runs_any_of(module, op, USES_OF_VARIABLES),
        Resource::Table(..) | Resource::UnnamedTable(_) => {
            runs_any_of(module, op, &["LookupTableFind", "LookupTableFindV2"])
        }
        Resource::Slot(_) => module.is(op, "tfrt_fallback_async.get_resource"),
        _ => false,
    }
}
