//! Which `createop` a key means, and which ops share a kernel.
//!
//! A `createop` stores a kernel under its key, and an `executeop` runs the kernel under its key if there is one, or else
//! the kernel that it names itself. A key names one kernel, with one state, however often its op is copied. But a test
//! driver starts a new session for each function that has no arguments, so one key may have `createop`s that disagree.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::conventions::initialization_rank;
use crate::views::{CreateOp, FuncOp, KernelOp, KernelSpec};
use crate::{Module, Name, Op};

/// All that an op says of the kernel that it wants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct PlacedSpec {
    kernel: KernelSpec,
    device: Option<Name>,
}

impl PlacedSpec {
    fn of(op: &KernelOp<'_>) -> Self {
        Self { kernel: op.spec(), device: op.device() }
    }
}

/// The first of some `createop`s, and whether the others say the same.
#[derive(Clone, Copy)]
struct Agreement<T> {
    first: Op,
    said: T,
    is_unanimous: bool,
}

impl<T: Copy + PartialEq> Agreement<T> {
    fn add(agreement: &mut Option<Self>, op: Op, said: T) {
        let agreement = agreement.get_or_insert(Self { first: op, said, is_unanimous: true });
        agreement.is_unanimous &= agreement.said == said;
    }
}

/// The `createop`s of one key.
#[derive(Default)]
struct Creators {
    all: Vec<Op>,
    first_by_function: HashMap<Op, Op>,
    /// Whether all of them agree on the kernel and the device.
    overall: Option<Agreement<PlacedSpec>>,
    /// Whether those that can run in the session of another function agree on the kernel.
    across_functions: Option<Agreement<KernelSpec>>,
}

/// The `createop`s of a module, by key. It does not borrow the module, so a pass can ask it while it rewrites.
pub struct KeyTable(IndexMap<i64, Creators, RandomState>);

impl KeyTable {
    /// Collects the `createop`s within `scope`, which is a `builtin.module`.
    pub fn of(module: &Module, scope: Op) -> Self {
        let mut by_key = IndexMap::<i64, Creators, RandomState>::default();
        for function in module.children(scope) {
            let has_arguments = FuncOp::of(module, function).is_some_and(|it| !it.argument_types().is_empty());
            let serves_others = has_arguments || initialization_rank(module, function).is_some();
            for create in module.walk(function).filter_map(|op| CreateOp::of(module, op)) {
                let Some(key) = create.key() else { continue };
                let creators = by_key.entry(key).or_default();
                creators.all.push(create.op());
                creators.first_by_function.entry(function).or_insert(create.op());
                Agreement::add(&mut creators.overall, create.op(), PlacedSpec::of(&create));
                if serves_others {
                    Agreement::add(&mut creators.across_functions, create.op(), create.spec());
                }
            }
        }
        Self(by_key)
    }

    /// Each key that has a `createop`, in the order of the text.
    pub fn keys(&self) -> impl Iterator<Item = i64> {
        self.0.keys().copied()
    }

    /// Every `createop` of `key`, in the order of the text.
    pub fn creators(&self, key: i64) -> &[Op] {
        self.0.get(&key).map_or(&[], |creators| &creators.all)
    }

    /// Whether `op` runs the kernel that it names, on the device that it names, whichever `createop`s have run.
    pub fn is_settled(&self, op: &KernelOp<'_>) -> bool {
        match self.creators_for(op).and_then(|creators| creators.overall) {
            Some(created) => created.is_unanimous && created.said == PlacedSpec::of(op),
            None => true,
        }
    }

    /// The `createop` whose kernel `op` runs in a call of the function `entry`, if that can be told.
    ///
    /// It is the first one in `entry` itself. Failing that, it is the first one in an initializer or in a function with
    /// arguments, provided that all such agree on the kernel.
    pub fn resolve(&self, op: &KernelOp<'_>, entry: Op) -> Option<Op> {
        let creators = self.creators_for(op)?;
        if let Some(&own) = creators.first_by_function.get(&entry) {
            return Some(own);
        }
        let shared = creators.across_functions?;
        shared.is_unanimous.then_some(shared.first)
    }

    fn creators_for(&self, op: &KernelOp<'_>) -> Option<&Creators> {
        self.0.get(&op.key()?)
    }
}

/// Chooses one op to hold the kernel, and its state, for all the ops that have the same key, kernel and device.
#[derive(Default)]
pub struct KernelOwners(HashMap<(i64, PlacedSpec), Op>);

impl KernelOwners {
    /// The op that holds the kernel of `op`: the first of its group to be asked about. An op without a key holds its own.
    pub fn owner(&mut self, op: &KernelOp<'_>) -> Op {
        let Some(key) = op.key() else { return op.op() };
        *self.0.entry((key, PlacedSpec::of(op))).or_insert(op.op())
    }
}
