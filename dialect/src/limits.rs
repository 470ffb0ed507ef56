//! The limits past which input is refused. All lie far above real use; `docs/limits.md` lists them.

/// The deepest nesting of regions, or of attributes and types. It bounds every recursion over the IR.
pub const MAX_NESTING: usize = 256;
/// The most results that one op may have.
pub const MAX_RESULTS: usize = 1 << 16;
/// How many values a file may define beyond one for each of its bytes: `: 65536` is short, but costs memory.
pub const MAX_EXTRA_VALUES: usize = 1 << 22;
/// How many bytes the uses of aliases may add to a file, beyond 16 times its size.
pub const MAX_ALIAS_EXPANSION: usize = 1 << 28;
/// The most bits that an integer type may have.
pub const MAX_INTEGER_WIDTH: u32 = 1 << 16;
/// The most dimensions that a tensor may have, which is TensorFlow's own limit.
pub const MAX_RANK: usize = 254;
/// The most calls that may be in progress, each inside the last.
pub const MAX_CALL_DEPTH: u32 = 200_000;
/// The most errors that one file or one run reports.
pub const MAX_ERRORS: usize = 100;
/// The deepest nesting of calls, branches and loops in a model that is imported.
pub const MAX_MODEL_NESTING: usize = 100;
/// The most nodes that a model may have once its calls are inlined.
pub const MAX_IMPORTED_NODES: usize = 1 << 22;
/// The deepest nesting of calls, branches and loops that the lints follow. Deeper ones are checked on their own.
pub const MAX_FOLLOWED_DEPTH: usize = 100;
/// The most events that a profile or a trace keeps. Later ones are dropped.
pub const MAX_EVENTS: usize = 4_000_000;
/// The most callbacks that may run at once in a process, since each takes a thread.
pub const MAX_CALLBACKS: usize = 512;
/// The most bytes in a message of the RPC ops, or in its tensors, which is protobuf's own limit.
pub const MAX_RPC_BYTES: usize = i32::MAX as usize;
/// The deepest nesting of arrays and objects in a JSON request.
pub const MAX_JSON_DEPTH: usize = 64;
