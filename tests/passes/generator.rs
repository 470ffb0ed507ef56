//! Random programs in which every two effects that conflict are in order, by a chain, a value or a call.
//!
//! The generator knows which effects each value comes after. It picks an op's operands at random, and then routes
//! only the orders that are still missing, each in a random way. So most orders hang on a single path.

use std::fmt::Write;

use fastrand::Rng;

const VARIABLES: usize = 3;
const HELPERS: usize = 3;

/// The pieces of state, as bits. The variables come first, and each function has a table and a random stream.
type States = u64;
const SHARED_TABLE: States = 1 << VARIABLES;
const OUTPUT: States = SHARED_TABLE << 1;
/// Each call makes its own tensor array, so callers do not see this state.
const ARRAY: States = OUTPUT << 1;

/// The effects of one function, as bits.
type Effects = u64;

/// The types of every generated function. Its last argument is a handle of the variable `v0`.
const SIGNATURE: &str = "(!C, !T, !T, !T) -> (!C, !T, !T)";
const HEADER: &str = "(%c: !C, %x: !T, %y: !T, %h: !T) -> (!C, !T, !T)";
const TABLE_TYPES: &str = "key_dtype = i32, value_dtype = i32";
const SEEDS: &str = "{seed = 1 : i64, seed2 = 2 : i64}";

/// What a program has besides its ordered effects.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Some assertions fail, and their errors stop other effects.
    pub has_failures: bool,
    /// Some orders are left out.
    pub has_races: bool,
}

#[derive(Clone, Copy, Default)]
struct Footprint {
    reads: States,
    writes: States,
}

impl Footprint {
    fn reading(reads: States) -> Self {
        Self { reads, writes: 0 }
    }

    fn writing(writes: States) -> Self {
        Self { reads: 0, writes }
    }

    fn and(self, other: Self) -> Self {
        Self { reads: self.reads | other.reads, writes: self.writes | other.writes }
    }

    fn conflicts_with(self, other: Self) -> bool {
        self.writes & (other.reads | other.writes) != 0 || self.reads & other.writes != 0
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Chain,
    /// A scalar of `i32`.
    Number,
    /// A handle or a flow value.
    Other,
}

#[derive(Clone)]
struct Value {
    name: String,
    kind: Kind,
    after: Effects,
}

impl Value {
    fn ready(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind, after: 0 }
    }

    fn ty(&self) -> &'static str {
        if self.kind == Kind::Chain { "!C" } else { "!T" }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

#[derive(Clone)]
struct Callee {
    name: String,
    footprint: Footprint,
    /// The result that comes after all the function's effects.
    done: usize,
}

/// The operands of an effect, which between them come after all that it conflicts with.
struct Ordered {
    chain: Value,
    tensor: Value,
    /// What the effect's results come after, which includes the effect.
    after: Effects,
}

/// One function as it is written.
struct Body<'a> {
    rng: &'a mut Rng,
    options: Options,
    index: usize,
    callees: &'a [Callee],
    text: String,
    names: usize,
    values: Vec<Value>,
    footprints: Vec<Footprint>,
    cells: usize,
}

impl Body<'_> {
    fn fresh(&mut self, kind: Kind, after: Effects) -> Value {
        self.names += 1;
        Value { name: format!("%{}", self.names), kind, after }
    }

    fn define(&mut self, kind: Kind, after: Effects, op: &str) -> Value {
        let value = self.fresh(kind, after);
        writeln!(self.text, "{value} = {op}").unwrap();
        value
    }

    /// Writes an op whose results later ops may use.
    fn emit(&mut self, kinds: &[Kind], after: Effects, op: &str) {
        let results: Vec<Value> = kinds.iter().map(|&kind| self.fresh(kind, after)).collect();
        let names: Vec<&str> = results.iter().map(|result| &*result.name).collect();
        writeln!(self.text, "{} = {op}", names.join(", ")).unwrap();
        self.values.extend(results);
    }

    fn constant(&mut self, number: usize) -> Value {
        self.define(Kind::Number, 0, &format!("const dense<{number}> : tensor<i32>"))
    }

    /// The newest value is the likeliest, so that long chains form.
    fn pick(&mut self, kind: Kind) -> Value {
        let mut candidates: Vec<&Value> = self.values.iter().filter(|value| value.kind == kind).collect();
        if self.rng.u8(..4) == 0 {
            self.rng.shuffle(&mut candidates);
        }
        candidates[candidates.len() - 1].clone()
    }

    fn chain_of(&mut self, value: &Value) -> Value {
        if value.kind == Kind::Chain {
            return value.clone();
        }
        self.define(Kind::Chain, value.after, &format!("tfrt.merge.chains {value} : !T"))
    }

    /// A value of the kind of `value` that also comes after `source`.
    fn route(&mut self, source: &Value, value: &Value) -> Value {
        let after = source.after | value.after;
        let op = match (value.kind, source.kind, self.rng.u8(..4)) {
            (Kind::Chain, _, 0) => format!("tfrt.call @first({value}, {}) : (!C, !C) -> !C", self.chain_of(source)),
            (Kind::Chain, ..) => format!("tfrt.merge.chains {value}, {source} : !C, {}", source.ty()),
            (Kind::Number, Kind::Number, 0) => {
                format!("exec \"tf.AddV2\"({value}, {}) : 1", self.constant_after(source))
            }
            (Kind::Number, Kind::Number, _) => format!("exec \"tf.AddV2\"({value}, {source}) : 1"),
            (.., 0 | 1) => format!("tfrt.call @after({}, {value}) : (!C, !T) -> !T", self.chain_of(source)),
            _ => format!("\"tfrt.alias.value\"({}, {value}) : (!C, !T) -> !T", self.chain_of(source)),
        };
        self.define(value.kind, after, &op)
    }

    /// A constant that waits for `source` only because one op converts them both.
    fn constant_after(&mut self, source: &Value) -> Value {
        let convert = |from: &str, to: &str| format!("tfrt_fallback_async.{from}_to_{to}");
        let device = "{device = \"CPU:0\"}";
        let to_handle = convert("fallback_tensor", "corert_tensorhandle");
        let to_tensor = convert("corert_tensorhandle", "fallback_tensor");
        let handle = self.define(Kind::Other, 0, &format!("{to_handle} {source} {device} : (!T) -> (!H)"));
        let one = self.define(Kind::Other, 0, "corert.const_dense_tensor dense<1> : tensor<i32>");
        let result = self.fresh(Kind::Number, source.after);
        let unused = self.fresh(Kind::Other, 0);
        writeln!(self.text, "{unused}, {result} = {to_tensor} {handle}, {one} {device} : (!H, !H) -> (!T, !T)")
            .unwrap();
        result
    }

    /// A value that comes after one of the effects in `wanted`.
    fn source_of(&mut self, wanted: Effects) -> Value {
        let newest = 1 << wanted.ilog2();
        let sources: Vec<&Value> = self.values.iter().filter(|value| value.after & newest != 0).collect();
        sources[self.rng.usize(..sources.len())].clone()
    }

    /// Records an effect, and routes the orders that it needs into `chain` or into `tensor`. An op that takes no chain
    /// gets them all through the tensor.
    fn order(&mut self, footprint: Footprint, takes_chain: bool, mut tensor: Value) -> Ordered {
        let mut chain = if takes_chain { self.pick(Kind::Chain) } else { Value::ready("%c", Kind::Chain) };
        let conflicting = self.footprints.iter().enumerate().filter(|earlier| earlier.1.conflicts_with(footprint));
        let mut needed: Effects = conflicting.map(|earlier| 1 << earlier.0).sum();
        if self.options.has_races && self.rng.bool() {
            needed = 0;
        }
        while needed & !(chain.after | tensor.after) != 0 {
            let source = self.source_of(needed & !(chain.after | tensor.after));
            if takes_chain && self.rng.u8(..3) == 0 {
                chain = self.route(&source, &chain);
            } else {
                tensor = self.route(&source, &tensor);
            }
        }
        let after = chain.after | tensor.after | 1 << self.footprints.len();
        self.footprints.push(footprint);
        Ordered { chain, tensor, after }
    }

    /// Each variable has a second way to its handle: an argument, another variable, or a slot.
    fn handle(&mut self, variable: usize) -> Value {
        let op = match (variable, self.rng.u8(..4)) {
            (0, 0) => return Value::ready("%h", Kind::Other),
            (1, 0) => "exec.seq(%start) \"tf.ReadVariableOp\"(%box) {dtype = !corert.resource} : 1",
            (2, 0) => "tfrt_fallback_async.get_resource %start {device = \"CPU:0\", indices = [0]} : (!C) -> (!C, !T)",
            _ => return Value::ready(&format!("%v{variable}"), Kind::Other),
        };
        let chain = self.fresh(Kind::Chain, 0);
        let handle = self.fresh(Kind::Other, 0);
        writeln!(self.text, "{chain}, {handle} = {op}").unwrap();
        handle
    }

    fn variable(&mut self) {
        let variable = self.rng.usize(..VARIABLES);
        let handle = self.handle(variable);
        if self.rng.bool() {
            let Ordered { chain, tensor, after } = self.order(Footprint::reading(1 << variable), true, handle);
            let read = format!("exec.seq({chain}) \"tf.ReadVariableOp\"({tensor}) {{dtype = i32}} : 1");
            self.emit(&[Kind::Chain, Kind::Number], after, &read);
        } else {
            let value = self.pick(Kind::Number);
            let Ordered { chain, tensor, after } = self.order(Footprint::writing(1 << variable), true, value);
            let op = if self.rng.bool() { "AssignVariableOp" } else { "AssignAddVariableOp" };
            self.emit(&[Kind::Chain], after, &format!("exec.seq({chain}) \"tf.{op}\"({handle}, {tensor})"));
        }
    }

    fn table(&mut self) {
        let (table, state) =
            if self.rng.bool() { ("%shared", SHARED_TABLE) } else { ("%own", ARRAY << (1 + 2 * self.index)) };
        let key = self.rng.usize(..2);
        let key = self.constant(key);
        let value = self.pick(Kind::Number);
        // The value is found and then replaced, so each call sees what the one before it has left.
        let Ordered { chain, tensor, after } = self.order(Footprint::reading(state), true, value);
        let find = format!("exec.seq({chain}) \"tf.LookupTableFindV2\"({table}, {key}, {tensor}) : 1");
        self.emit(&[Kind::Chain, Kind::Number], after, &find);
        self.arithmetic();
        let value = self.pick(Kind::Number);
        let Ordered { chain, tensor, after } = self.order(Footprint::writing(state), true, value);
        let insert = format!("exec.seq({chain}) \"tf.LookupTableInsertV2\"({table}, {key}, {tensor})");
        self.emit(&[Kind::Chain], after, &insert);
    }

    fn print(&mut self) {
        let value = self.pick(Kind::Number);
        let Ordered { chain, tensor, after } = self.order(Footprint::writing(OUTPUT), true, value);
        let op = if self.rng.bool() {
            format!("\"tfrt_fallback_async.print_tensor\"({tensor}, {chain}) : (!T, !C) -> !C")
        } else {
            let text = self.define(Kind::Other, 0, &format!("exec \"tf.AsString\"({tensor}) : 1"));
            format!("exec.seq({chain}) \"tf.PrintV2\"({text})")
        };
        self.emit(&[Kind::Chain], after, &op);
    }

    /// All the draws of a function have one key, and so one stream.
    fn draw(&mut self) {
        let stream = Footprint::writing(ARRAY << (2 + 2 * self.index));
        let takes_chain = self.rng.u8(..4) != 0;
        let Ordered { chain, tensor, after } = self.order(stream, takes_chain, Value::ready("%no_axes", Kind::Other));
        let op = format!("{}({tensor}, %zero, %million) {SEEDS} : 1", draw_kernel(self.index, "cost(1) "));
        if takes_chain {
            self.emit(&[Kind::Chain, Kind::Number], after, &format!("tfrt_fallback_async.executeop.seq({chain}) {op}"));
        } else {
            self.emit(&[Kind::Number], after, &format!("tfrt_fallback_async.executeop {op}"));
        }
    }

    fn array(&mut self) {
        let flow = Value::ready("%flow", Kind::Other);
        if self.cells == 0 || self.rng.bool() {
            let index = self.constant(self.cells);
            self.cells += 1;
            let value = self.pick(Kind::Number);
            let Ordered { tensor, after, .. } = self.order(Footprint::writing(ARRAY), false, value);
            let write = format!("exec \"tf.TensorArrayWriteV3\"(%array, {index}, {tensor}, {flow}) : 1");
            return self.emit(&[Kind::Other], after, &write);
        }
        let Ordered { tensor, after, .. } = self.order(Footprint::reading(ARRAY), false, flow);
        let op = if self.rng.bool() {
            format!("exec \"tf.TensorArraySizeV3\"(%array, {tensor}) : 1")
        } else {
            format!("exec \"tf.TensorArrayReadV3\"(%array, %zero, {tensor}) {{dtype = i32}} : 1")
        };
        self.emit(&[Kind::Number], after, &op);
    }

    /// Two ops that are spelled the same make two arrays, so each array's first cell can be written.
    fn twin_arrays(&mut self) {
        let create = "tfrt_fallback_async.executeop key(200000) cost(1) device(\"CPU:0\") \"tf.TensorArrayV3\"(%one)";
        for name in ["%left", "%right"] {
            writeln!(self.text, "{name}:2 = {create} {{dtype = i32}} : 2").unwrap();
            self.define(Kind::Other, 0, &format!("exec \"tf.TensorArrayWriteV3\"({name}#0, %zero, %x, {name}#1) : 1"));
        }
    }

    fn arithmetic(&mut self) {
        let a = self.pick(Kind::Number);
        let b = self.pick(Kind::Number);
        let scaled = self.define(Kind::Number, a.after, &format!("exec \"tf.Mul\"({a}, %million) : 1"));
        self.emit(&[Kind::Number], a.after | b.after, &format!("exec \"tf.Sub\"({scaled}, {b}) : 1"));
    }

    /// The error reaches later ops as a chain or as a number.
    fn fail(&mut self) {
        let no = self.define(Kind::Other, 0, "const dense<false> : tensor<i1>");
        let error = self.define(Kind::Chain, 0, &format!("exec.seq(%c) \"tf.Assert\"({no}, %zero)"));
        let value = if self.rng.bool() { error } else { self.route(&error, &Value::ready("%zero", Kind::Number)) };
        self.values.push(value);
    }

    fn call(&mut self) {
        let callee = self.callees[self.rng.usize(..self.callees.len())].clone();
        let other = self.callees[self.rng.usize(..self.callees.len())].clone();
        let is_branch = callee.done == other.done && self.rng.bool();
        let footprint = if is_branch { callee.footprint.and(other.footprint) } else { callee.footprint };
        let [x, y] = [(); 2].map(|()| self.pick(Kind::Number));
        let Ordered { chain, tensor, after } = self.order(footprint, true, y);
        let op = if is_branch {
            let low_bit = self.define(Kind::Number, 0, &format!("exec \"tf.BitwiseAnd\"({x}, %one) : 1"));
            let is_odd = self.define(Kind::Other, 0, &format!("tfrt_fallback_async.predicate {low_bit}"));
            format!("tfrt.cond {is_odd} @{} @{}", callee.name, other.name)
        } else {
            format!("tfrt.call @{}", callee.name)
        };
        let effect = 1 << (self.footprints.len() - 1);
        let op = format!("{op}({chain}, {x}, {tensor}, %v0) : {SIGNATURE}");
        self.emit(&[Kind::Chain, Kind::Number, Kind::Number], (after | x.after) & !effect, &op);
        let done = self.values.len() - 3 + callee.done;
        self.values[done].after |= effect;
    }

    fn step(&mut self) {
        match self.rng.u8(..16) {
            0 if self.options.has_failures => self.fail(),
            0 | 1 => self.arithmetic(),
            2 => self.table(),
            3 => self.print(),
            4 => self.draw(),
            5 => self.array(),
            6..10 if !self.callees.is_empty() => self.call(),
            _ => self.variable(),
        }
    }

    /// Writes the return, whose result `done` comes after every effect.
    fn finish(&mut self, done: usize) {
        let mut results = [Kind::Chain, Kind::Number, Kind::Number].map(|kind| self.pick(kind));
        let all: Effects = (1 << self.footprints.len()) - 1;
        while results[done].after != all {
            let source = self.source_of(all & !results[done].after);
            results[done] = self.route(&source, &results[done]);
        }
        let [chain, x, y] = results;
        writeln!(self.text, "tfrt.return {chain}, {x}, {y} : !C, !T, !T").unwrap();
    }
}

/// What a draw and its `createop` have in common.
fn draw_kernel(function: usize, cost: &str) -> String {
    format!("key({}) {cost}device(\"CPU:0\") \"tf.RandomUniformInt\"", 100_000 + function)
}

/// The values that every function starts with.
fn prologue() -> String {
    let mut text = String::new();
    for name in ["v0", "v1", "v2", "box", "count"] {
        writeln!(text, "%{name} = exec \"tf.VarHandleOp\"() {{shared_name = \"{name}\"}} : 1").unwrap();
    }
    text + &format!(
        r#"%start = tfrt.new.chain
        %zero = const dense<0> : tensor<i32>
        %one = const dense<1> : tensor<i32>
        %million = const dense<1000003> : tensor<i32>
        %no_axes = const dense<> : tensor<0xi32>
        %shared = exec "tf.MutableHashTableV2"() {{{TABLE_TYPES}, shared_name = "shared"}} : 1
        %own = exec "tf.MutableHashTableV2"() {{{TABLE_TYPES}}} : 1
        %array, %flow = exec "tf.TensorArrayV3"(%zero) {{dtype = i32, dynamic_size = true, clear_after_read = false}} : 2
        "#
    )
}

/// A function that runs `callee` twice, in one of the two kinds of loop.
fn in_a_loop(name: &str, callee: &str, is_while: bool) -> String {
    let call = format!("%next:3 = tfrt.call @{callee}(%c, %x, %y, %h) : {SIGNATURE}");
    if !is_while {
        return format!(
            "func.func private @{name}{HEADER} {{
               %two = tfrt.constant.i32 2
               %last:4 = tfrt.repeat.i32 %two, %c, %x, %y, %h : !C, !T, !T, !T {{
                 {call}
                 tfrt.return %next#0, %next#1, %next#2, %h : !C, !T, !T, !T
               }}
               tfrt.return %last#0, %last#1, %last#2 : !C, !T, !T
             }}\n"
        );
    }
    let carried = "!C, !T, !T, !T, i1";
    format!(
        "func.func private @{name}{HEADER} {{
           %yes = tfrt.constant.i1 true
           %last:5 = tfrt.while %yes @{name}_body(%c, %x, %y, %h, %yes) parallel_iterations(1) : ({carried}) -> ({carried})
           tfrt.return %last#0, %last#1, %last#2 : !C, !T, !T
         }}
         func.func private @{name}_body(%c: !C, %x: !T, %y: !T, %h: !T, %again: i1) -> ({carried}, i1) {{
           %no = tfrt.constant.i1 false
           {call}
           tfrt.return %next#0, %next#1, %next#2, %h, %no, %again : {carried}, i1
         }}\n"
    )
}

/// The initializers, which are private, and `@observe`, which gives the state that `@main` has left.
fn fixed_functions(creates_kernels: bool) -> String {
    let prologue = prologue();
    let mut createops = String::new();
    for function in (0..=HELPERS).filter(|_| creates_kernels) {
        let kernel = draw_kernel(function, "");
        writeln!(createops, "%{function} = tfrt_fallback_async.createop(%c) {kernel}() {SEEDS} num_args(3)").unwrap();
    }
    format!(
        r#"func.func private @first(%a: !C, %b: !C) -> !C {{
          tfrt.return %a : !C
        }}
        func.func private @after(%c: !C, %x: !T) -> !T {{
          tfrt.return %x : !T
        }}
        func.func private @_tfrt_fallback_init(%c: !C) {{
          {createops}
          tfrt.return
        }}
        func.func private @initialize(%c: !C) attributes {{chainrt.initializer}} {{
          {prologue}
          %0 = exec.seq(%c) "tf.AssignVariableOp"(%v0, %zero)
          %1 = exec.seq(%c) "tf.AssignVariableOp"(%v1, %one)
          %2 = exec.seq(%c) "tf.AssignVariableOp"(%v2, %million)
          %3 = exec.seq(%c) "tf.AssignVariableOp"(%box, %v1)
          %4 = exec.seq(%c) "tf.AssignVariableOp"(%count, %zero)
          tfrt.return
        }}
        func.func private @_tfrt_resource_init(%c: !C) -> !C {{
          %v2 = exec "tf.VarHandleOp"() {{shared_name = "v2"}} : 1
          %0 = tfrt_fallback_async.set_resource %c, %v2 {{device = "CPU:0", index = 0 : i64}}
          tfrt.return %0 : !C
        }}
        func.func @observe(%c: !C) -> (!T, !T, !T, !T, !T) {{
          {prologue}
          %keys = const dense<[0, 1]> : tensor<2xi32>
          %0:2 = exec.seq(%c) "tf.ReadVariableOp"(%v0) {{dtype = i32}} : 1
          %1:2 = exec.seq(%c) "tf.ReadVariableOp"(%v1) {{dtype = i32}} : 1
          %2:2 = exec.seq(%c) "tf.ReadVariableOp"(%v2) {{dtype = i32}} : 1
          %3:2 = exec.seq(%c) "tf.ReadVariableOp"(%count) {{dtype = i32}} : 1
          %4:2 = exec.seq(%c) "tf.LookupTableFindV2"(%shared, %keys, %zero) : 1
          tfrt.return %0#1, %1#1, %2#1, %3#1, %4#1 : !T, !T, !T, !T, !T
        }}
        "#
    )
}

/// A program in the shorthand of `common::expand`. Its `@main` takes two scalars of `i32`.
pub fn program(rng: &mut Rng, options: Options) -> String {
    let mut text = format!("!H = !corert.tensorhandle\n{}", fixed_functions(rng.u8(..3) == 0));
    let mut callees = Vec::<Callee>::new();
    for index in 0..=HELPERS {
        let is_main = index == HELPERS;
        let step_count = if is_main { 20 } else { rng.usize(1..7) };
        let done = usize::from(rng.u8(..3) == 0);
        let arguments = [("%c", Kind::Chain), ("%y", Kind::Number), ("%x", Kind::Number)];
        let mut body = Body {
            rng,
            options,
            index,
            callees: &callees,
            text: prologue(),
            names: 0,
            values: arguments.map(|(name, kind)| Value::ready(name, kind)).into(),
            footprints: Vec::new(),
            cells: 0,
        };
        if is_main {
            // Nothing waits for this effect, and it has no result, but it must still happen.
            body.text += "%h = exec \"tf.Identity\"(%v0) : 1\n exec \"tf.AssignAddVariableOp\"(%count, %one)\n";
            body.twin_arrays();
        }
        (0..step_count).for_each(|_| body.step());
        body.finish(done);
        if is_main {
            writeln!(text, "func.func @main(%c: !C, %x: !T, %y: !T) -> (!C, !T, !T) {{\n{}}}", body.text).unwrap();
            break;
        }
        let name = format!("helper{index}");
        writeln!(text, "func.func private @{name}{HEADER} {{\n{}}}", body.text).unwrap();
        let all = body.footprints.iter().copied().fold(Footprint::default(), Footprint::and);
        let footprint = Footprint { reads: all.reads & !ARRAY, writes: all.writes & !ARRAY };
        if rng.bool() {
            let looped = format!("loop{index}");
            text += &in_a_loop(&looped, &name, rng.bool());
            callees.push(Callee { name: looped, footprint, done });
        }
        callees.push(Callee { name, footprint, done });
    }
    text
}
