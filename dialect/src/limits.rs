//! The limits past which input is refused. All lie far above real use; `docs/limits.md` lists them.

/// Of regions, and of attributes and types. It bounds every recursion over the IR.
pub const MAX_NESTING: usize = 256;
/// Of one op.
pub const MAX_RESULTS: usize = 1 << 16;
/// How many values a file may define beyond one for each of its bytes: `: 65536` is short, but costs memory.
pub const MAX_EXTRA_VALUES: usize = 1 << 22;
/// How many bytes the uses of aliases may add to a file, beyond 16 times its size.
pub const MAX_ALIAS_EXPANSION: usize = 1 << 28;
/// Of an integer type, in bits.
pub const MAX_INTEGER_WIDTH: u32 = 1 << 16;
/// TensorFlow's own limit.
pub const MAX_RANK: usize = 254;
/// Of calls in progress, each inside the last.
pub const MAX_CALL_DEPTH: u32 = 200_000;
/// How many errors one file or one run reports.
pub const MAX_ERRORS: usize = 100;
/// Of the calls, branches and loops in a model.
pub const MAX_MODEL_NESTING: usize = 100;
/// Of a model whose calls have been inlined.
pub const MAX_IMPORTED_NODES: usize = 1 << 22;
/// Of the calls, branches and loops that the lints follow, each inside the last.
pub const MAX_FOLLOWED_DEPTH: usize = 100;
/// Of a profile or a trace.
pub const MAX_EVENTS: usize = 4_000_000;
/// That are running at once in a process, each on a thread.
pub const MAX_CALLBACKS: usize = 512;
/// Of a message of the RPC ops, and of the tensors in it: protobuf's own limit.
pub const MAX_RPC_BYTES: usize = i32::MAX as usize;
/// Of a request in JSON.
pub const MAX_JSON_DEPTH: usize = 64;
