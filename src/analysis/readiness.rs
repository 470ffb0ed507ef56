//! The values that carry no order: they are there when their block starts, and they are never errors.
//!
//! Any other value may be what keeps an op after an effect, or keeps it from running after a failure. So a pass may
//! free an op from waiting for an operand only if that operand is ready in this sense.

use chainrt_dialect::ops::Effects;
use chainrt_dialect::{Block, Definition, Module, Value};
use foldhash::HashSet;

use super::calls::scopes;
use super::control::{Functions, Kind};

pub(crate) struct Readiness {
    /// The blocks whose arguments are not ready. A call waits for its operands and passes no error to its callee, but a
    /// loop carries errors from one iteration to the next.
    loop_bodies: HashSet<Block>,
}

impl Readiness {
    pub fn of(module: &Module) -> Self {
        let mut loop_bodies = HashSet::default();
        for scope in scopes(module) {
            let functions = Functions::of(module, scope);
            let controls = module.walk(scope).filter_map(|op| functions.control(module, op));
            let loops = controls.filter(|control| matches!(control.kind, Kind::Loop { .. }));
            loop_bodies.extend(loops.flat_map(|control| control.bodies));
        }
        Self { loop_bodies }
    }

    pub fn is_ready(&self, module: &Module, value: Value) -> bool {
        match module[value].definition {
            Definition::Argument(block) => !self.loop_bodies.contains(&block),
            Definition::Result(op) => {
                module[op].def.is_some_and(|def| def.effects == Effects::Constant)
                    || ["tfrt.new.chain", "tfrt_fallback_async.const_string_tensor", "corert.const_string_tensor"]
                        .iter()
                        .any(|name| module.is(op, name))
            }
            Definition::Placeholder => false,
        }
    }
}
