//! `cargo bench --bench dispatch`: the time of each form of `executeop`, of a call, and of a loop iteration.
//!
//! Each case is a chain of equal links, lowered as with `-O0` so that nothing is fused or folded.

use std::fmt::Write;
use std::time::Instant;

use chainrt::{LoadOptions, Module, ParseOptions, Program, Session, Source, Tensor};

const LINKS: usize = 2000;
const CALLS: usize = 301;

/// The functions that the links call.
const HELPERS: &str = r#"
func.func private @negate(%c: !C, %x: !T) -> (!C, !T) {
  %y = tfrt_fallback_async.executeop key(0) cost(1) device("CPU:0") "tf.Neg"(%x) : 1
  tfrt.return %c, %y : !C, !T
}
func.func private @count_down(%c: !C, %n: !T, %x: !T) -> (!C, !T, !T, i1) {
  %one = tfrt_fallback_async.const_dense_tensor dense<1> : tensor<i32>
  %left = tfrt_fallback_async.executeop key(1) cost(1) device("CPU:0") "tf.Sub"(%n, %one) : 1
  %more = tfrt_fallback_async.predicate %left
  tfrt.return %c, %left, %x, %more : !C, !T, !T, i1
}"#;

/// What every link may use. The first link takes `%c0` and `%x0`.
const PROLOGUE: &str = r#"
func.func @main(%start: !C, %x0: !T) -> (!C, !T) {
  %pool = "chainrt.allocator"() {kind = "pool"} : () -> !tfrt_fallback.tf_allocator
  %v = tfrt_fallback_async.executeop key(2) cost(1) device("CPU:0") "tf.VarHandleOp"() {shared_name = "v"} : 1
  %c0 = tfrt_fallback_async.executeop.seq(%start) key(3) cost(1) device("CPU:0") "tf.AssignVariableOp"(%v, %x0)"#;

/// One link. In its text, `@` is its number, `^` that of the link before, `$` the head of an op, and `&` an at sign.
struct Case {
    name: &'static str,
    link: &'static str,
    gives_chain: bool,
    gives_tensor: bool,
}

const fn pure(name: &'static str, link: &'static str) -> Case {
    Case { name, link, gives_chain: false, gives_tensor: true }
}

const fn chained(name: &'static str, link: &'static str) -> Case {
    Case { name, link, gives_chain: true, gives_tensor: true }
}

const CASES: [Case; 7] = [
    pure("`executeop`", r#"%x@ = tfrt_fallback_async.executeop $ "tf.Neg"(%x^) : 1"#),
    chained("`executeop.seq`", r#"%c@, %x@ = tfrt_fallback_async.executeop.seq(%c^) $ "tf.Neg"(%x^) : 1"#),
    pure("`executeop.allocator`", r#"%x@ = tfrt_fallback_async.executeop.allocator(%pool) $ "tf.Neg"(%x^) : 1"#),
    chained(
        "`executeop.seq.allocator`",
        r#"%c@, %x@ = tfrt_fallback_async.executeop.seq.allocator(%c^, %pool) $ "tf.Neg"(%x^) : 1"#,
    ),
    chained(
        "reading a variable",
        r#"%c@, %x@ = tfrt_fallback_async.executeop.seq(%c^) $ "tf.ReadVariableOp"(%v) {dtype = f32} : 1"#,
    ),
    Case {
        gives_tensor: false,
        ..chained(
            "adding to a variable",
            r#"%c@ = tfrt_fallback_async.executeop.seq(%c^) $ "tf.AssignAddVariableOp"(%v, %x0)"#,
        )
    },
    chained("`tfrt.call` of one op", "%c@, %x@ = tfrt.call &negate(%c^, %x^) : (!C, !T) -> (!C, !T)"),
];

fn chain_of(case: &Case) -> String {
    let mut text = String::new();
    for index in 1..=LINKS {
        let head = format!("key({}) cost(1) device(\"CPU:0\")", index + 10);
        let link = case.link.replace('@', &index.to_string()).replace('^', &(index - 1).to_string());
        let _ = writeln!(text, "{}", link.replace('$', &head).replace('&', "@"));
    }
    let [chain, tensor] = [case.gives_chain, case.gives_tensor].map(|gives| if gives { LINKS } else { 0 });
    text + &format!("tfrt.return %c{chain}, %x{tensor} : !C, !T")
}

fn counted_loop() -> String {
    format!(
        "%count = tfrt_fallback_async.const_dense_tensor dense<{LINKS}> : tensor<i32>
         %yes = tfrt.constant.i1 true
         %end:3 = tfrt.while %yes @count_down(%c0, %count, %x0) parallel_iterations(1) : (!C, !T, !T) -> (!C, !T, !T)
         tfrt.return %end#0, %end#2 : !C, !T"
    )
}

/// The median nanoseconds of one link of `body`, on a vector of `len` floats.
fn measure(body: &str, len: usize) -> chainrt::Result<f64> {
    let text = format!("!C = !tfrt.chain\n!T = !tfrt_fallback.tf_tensor\n{HELPERS}{PROLOGUE}\n{body}\n}}");
    let module = Module::parse(Source::new("dispatch.mlir", text), &ParseOptions::default())?;
    let mut options = LoadOptions::default();
    options.as_written = true;
    let session = Session::new(&Program::new(module, &options)?)?;
    let input = Tensor::new(&[len], &vec![1.0_f32; len])?;
    let mut seconds = Vec::with_capacity(CALLS);
    for _ in 0..CALLS {
        let start = Instant::now();
        session.call("main", [input.clone()])?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[CALLS / 2] * 1e9 / LINKS as f64)
}

fn main() -> chainrt::Result<()> {
    println!("| link | 1 float, ns | 17 floats, ns | 64 floats, ns |");
    let chains = CASES.iter().map(|case| (case.name, chain_of(case)));
    for (name, body) in chains.chain([("`tfrt.while` iteration with its counter", counted_loop())]) {
        println!("| {name} | {:.0} | {:.0} | {:.0} |", measure(&body, 1)?, measure(&body, 17)?, measure(&body, 64)?);
    }
    Ok(())
}
