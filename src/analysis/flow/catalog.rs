//! The kernel that each op stands for, and a place to try one out.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use chainrt_core::device::transfer::Transfers;
use chainrt_core::kernel::{Attrs, Entry, Environment, Instance, KernelResult, List, Resources};
use chainrt_core::memory::{Allocators, Metered, System};
use chainrt_dialect::{Attr, Module, NamedAttr, Op};
use chainrt_kernels::denormals::Flush;
use chainrt_kernels::{Cpu, Level};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::walk::request;
use crate::analysis::keys::{CREATE_OP, key};
use crate::program::Kernels;
use crate::{Device, Tensor};

pub(super) struct Described {
    pub name: String,
    pub entry: KernelResult<Entry>,
    pub instance: KernelResult<Instance>,
}

/// The `createop`s of one key.
#[derive(Default)]
struct Creators {
    by_function: HashMap<Op, Op>,
    /// The first in a function that has arguments, and whether the others agree. A test driver runs each function
    /// that has none with kernels of its own.
    general: Option<(Op, bool)>,
}

pub(super) struct Catalog<'a> {
    module: &'a Module,
    kernels: &'a Kernels,
    creators: HashMap<i64, Creators>,
    described: HashMap<[Option<Attr>; 3], Rc<Described>>,
    allocators: Allocators,
}

impl<'a> Catalog<'a> {
    pub fn new(module: &'a Module, scope: Op, kernels: &'a Kernels) -> Self {
        let mut creators = HashMap::<i64, Creators>::default();
        for function in module.children(scope) {
            let is_general = module.signature(function).is_some_and(|(arguments, _)| !arguments.is_empty())
                || chainrt_dialect::conventions::initialization_rank(module, function).is_some();
            for op in module.walk(function).filter(|&op| module.is(op, CREATE_OP)) {
                let own = creators.entry(key(module, op).unwrap_or_default()).or_default();
                own.by_function.entry(function).or_insert(op);
                if is_general {
                    let (first, agrees) = own.general.get_or_insert((op, true));
                    *agrees &= spelling(module, *first) == spelling(module, op);
                }
            }
        }
        Self {
            module,
            kernels,
            creators,
            described: HashMap::default(),
            allocators: Allocators::new(Arc::new(System), ""),
        }
    }

    /// The `createop` whose kernel an `executeop` runs when `root` has been called.
    pub fn creator(&self, op: Op, root: Op) -> Option<Op> {
        let own = self.creators.get(&key(self.module, op)?)?;
        own.by_function.get(&root).copied().or(own.general.filter(|found| found.1).map(|found| found.0))
    }

    /// The kernel that an op names itself.
    pub fn describe(&mut self, op: Op) -> Rc<Described> {
        let (module, spelling) = (self.module, spelling(self.module, op));
        let describe = || {
            let name =
                spelling[0].and_then(|name| module.as_name(name)).map(|name| module.text(name)).unwrap_or_default();
            let attrs = Attrs::from_ir(module, spelling[1..].iter().flatten().copied());
            let entry = self.kernels.for_op(&name, &attrs);
            let instance = entry.clone().and_then(|entry| entry.instantiate(&attrs));
            Rc::new(Described { name: name.into_owned(), entry, instance })
        };
        Rc::clone(self.described.entry(spelling).or_insert_with(describe))
    }

    /// The first thing that an `executeop` says otherwise than its `createop`. It may leave attributes out.
    pub fn difference(&mut self, op: Op, createop: Op, operand_count: usize) -> Option<String> {
        let (module, [own, created]) = (self.module, [op, createop].map(|op| self.describe(op)));
        if own.name.trim_start_matches("tf.") != created.name.trim_start_matches("tf.") {
            return Some(format!("it says {}, but runs {}", own.name, created.name));
        }
        let stated = module.attr(createop, "num_args").and_then(|count| module.as_integer(count))?;
        if stated != operand_count as i64 {
            return Some(format!("it has {operand_count} operands, but num_args is {stated}"));
        }
        let [own, created] = [op, createop].map(|op| request(module, op));
        if own != created {
            return Some(format!("it says the device {own}, but runs on {created}"));
        }
        let [own, created] = [op, createop].map(|op| {
            let lists = spelling(module, op).into_iter().skip(1).filter_map(|list| module.as_array(list?));
            lists.flatten().filter_map(|&pair| module.as_pair(pair)).collect::<Vec<NamedAttr>>()
        });
        let &(name, value) = own.iter().find(|entry| !created.contains(entry) && !module[entry.0].starts_with(b"_"))?;
        let spell = |value| chainrt_syntax::spell_attr(module, value);
        let actual = created
            .iter()
            .find(|entry| entry.0 == name)
            .map_or("without it".into(), |it| format!("with {}", spell(it.1)));
        Some(format!("it says {} = {}, but runs {actual}", module.text(name), spell(value)))
    }

    /// Runs a pure kernel on this thread.
    pub fn run(&self, kernel: &Instance, operands: &[Tensor], allocator: &Arc<Metered>) -> KernelResult<List<Tensor>> {
        let _flush = Flush::begin();
        let environment = Environment {
            cpu: Cpu::serial(Level::best()),
            device: Device::HOST,
            allocator,
            devices: &self.allocators,
            transfers: Transfers { levels: Default::default(), warn: &|_| () },
            resources: &Resources::default(),
            printer: &Mutex::new(std::io::sink()),
        };
        kernel.run(environment, operands.iter().map(Cow::Borrowed).collect())
    }
}

fn spelling(module: &Module, op: Op) -> [Option<Attr>; 3] {
    ["op_name", "op_attrs", "op_func_attrs"].map(|name| module.attr(op, name))
}
