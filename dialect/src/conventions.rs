//! The names and attributes by which a program says how it is to be called.

use crate::{Module, Op, ops};

/// The functions that TensorFlow's compiler emits for a session to run first: before, and after, the initializers.
pub const KERNEL_INIT: &str = "_tfrt_fallback_init";
pub const RESOURCE_INIT: &str = "_tfrt_resource_init";

/// The attribute of a function that a session runs between those two.
pub const INITIALIZER_MARK: &str = "chainrt.initializer";

/// The place of `function` in the order in which a session runs its initializers, if it is one.
pub fn initialization_rank(module: &Module, function: Op) -> Option<u8> {
    match &*module.text(module.symbol_name(function)?) {
        KERNEL_INIT => Some(0),
        RESOURCE_INIT => Some(2),
        _ => module.attr(function, INITIALIZER_MARK).map(|_| 1),
    }
}

pub const DEFAULT_SIGNATURE: &str = "serving_default";

/// The attributes that give an argument or a result its name, and the type that a `tf_tensor` does not state.
pub const INDEX_PATH: &str = "tf_saved_model.index_path";
pub const STATED_TYPE: &str = "chainrt.type";

/// The attribute of an argument that a caller may leave out, and the op that gives its default in that case.
pub const OPTIONAL_MARK: &str = "chainrt.optional";
pub const INPUT_OR_DEFAULT: &str = "chainrt.InputOrDefault";

/// The attribute of an op that reads a predicate or a branch's index, and must refuse a tensor that is no scalar.
pub const SCALAR_MARK: &str = "chainrt.requires_scalar";

/// The op that stands for a signature which could not be imported, and its attribute that says why. It has no kernel.
pub const UNSUPPORTED: &str = "chainrt.Unsupported";
pub const UNSUPPORTED_REASON: &str = "reason";

/// The `func.func`s that have a body, in the order of the text. Lowering gives them the first ids.
pub fn defined_functions(module: &Module) -> impl Iterator<Item = Op> {
    module.children(module.root).filter(|&op| module.is(op, ops::FUNC) && module.body(op).is_some())
}

/// Marks a matmul in a loop, of a list's item and a weight, that is done for many items at once.
pub const LOOK_AHEAD_MARK: &str = "chainrt.look_ahead";

/// The start of the op that an imported custom call of StableHLO becomes. Its target follows.
pub const CUSTOM_CALL_PREFIX: &str = "custom_call.";
