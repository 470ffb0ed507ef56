//! Which value each result of `get_resource` is, where a single `set_resource` fills its slot.

use chainrt_dialect::{Module, Op, Value};
use foldhash::HashMap;

pub(crate) const GET: &str = "tfrt_fallback_async.get_resource";
pub(crate) const SET: &str = "tfrt_fallback_async.set_resource";

pub(crate) struct Slots(HashMap<Value, Value>);

impl Slots {
    pub fn of(module: &Module) -> Self {
        let named = |name: &'static str| module.walk(module.root).filter(move |&op| module.is(op, name));
        let mut filled = HashMap::<i64, Option<Value>>::default();
        for setter in named(SET) {
            if let Some(index) = module.integer(setter, "index") {
                let value = module[setter].operands.get(1).copied();
                filled.entry(index).and_modify(|only| *only = None).or_insert(value);
            }
        }
        let stored = |(index, result): (i64, Value)| Some((result, (*filled.get(&index)?)?));
        Self(named(GET).flat_map(|getter| reads(module, getter)).filter_map(stored).collect())
    }

    pub fn stored(&self, result: Value) -> Option<Value> {
        self.0.get(&result).copied()
    }

    /// Each result of a `get_resource`, with the value that was stored.
    pub fn iter(&self) -> impl Iterator<Item = (Value, Value)> {
        self.0.iter().map(|(&result, &stored)| (result, stored))
    }
}

/// The index of each slot that a `get_resource` reads, and its result for that.
pub(crate) fn reads(module: &Module, getter: Op) -> impl Iterator<Item = (i64, Value)> {
    let pairs = module.array_items(getter, "indices").iter().zip(module[getter].results.iter().skip(1));
    pairs.filter_map(|(&index, result)| Some((module.as_integer(index)?, result)))
}
