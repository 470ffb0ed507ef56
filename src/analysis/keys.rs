//! Which ops run the same kernel. A key names one kernel, with one state, however often its op is copied.

use chainrt_dialect::{Attr, Module, Op};
use foldhash::HashMap;

pub(crate) const CREATE_OP: &str = "tfrt_fallback_async.createop";

/// The attributes that decide an op's kernel and its device.
pub(crate) type Spelling = [Option<Attr>; 4];

pub(crate) fn spelling(module: &Module, op: Op) -> Spelling {
    ["op_name", "op_attrs", "op_func_attrs", "device"].map(|name| module.attr(op, name))
}

/// An op of `corert` has no key.
pub(crate) fn key(module: &Module, op: Op) -> Option<i64> {
    module.as_integer(module.attr(op, "op_key")?)
}

/// Chooses one op to hold the kernel of all the ops that have the same key and the same spelling.
#[derive(Default)]
pub(crate) struct Owners(HashMap<(i64, Spelling), Op>);

impl Owners {
    /// The op that holds the kernel of `op`. An op without a key holds its own.
    pub fn of(&mut self, module: &Module, op: Op) -> Op {
        let Some(key) = key(module, op) else { return op };
        *self.0.entry((key, spelling(module, op))).or_insert(op)
    }
}
