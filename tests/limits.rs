//! Input that is huge, deep or endless gets an answer or a located error.

mod common;

use std::fmt::Write;
use std::time::Duration;

use chainrt::{Error, RunOptions, Tensor};
use common::{chainrt, program, session};

fn refuses(text: &str, message: &str) {
    let finished = chainrt(&["opt", "--allow-unregistered-dialect"], text);
    finished.assert_fails(1, message);
    assert!(finished.stderr.starts_with("<stdin>:") && finished.stderr.len() < 100_000, "{}", finished.stderr.len());
}

fn with_attribute(attribute: &str) -> String {
    format!("\"a.b\"() {{x = {attribute}}} : () -> ()")
}

#[test]
fn deep_nesting_is_refused() {
    for depth in [300, 100_000] {
        let nested =
            |open: &str, inner: &str, close: &str| format!("{}{inner}{}", open.repeat(depth), close.repeat(depth));
        for attribute in [
            nested("[", "1", "]"),
            nested("{a = ", "1", "}"),
            nested("tuple<", "i1", ">"),
            nested("(", "i1", ") -> i1"),
            format!("loc({})", nested("\"n\"(", "unknown", ")")),
            format!("dense<{}> : tensor<i1>", nested("[", "1", "]")),
        ] {
            refuses(&with_attribute(&attribute), "nesting is deeper than the limit of 256");
        }
        refuses(&nested("\"a.b\"() ({", "", "}) : () -> ()"), "nesting is deeper than the limit of 256");
    }
    refuses(&with_attribute(&format!("affine_map<(a) -> ({}a)>", "a + ".repeat(100_000))), "too long");
}

#[test]
fn aliases_cannot_multiply_or_nest_without_bound() {
    let aliases = |count, uses: fn(usize) -> String| {
        (0..count).fold("#a0 = 1\n".to_owned(), |text, index| text + &format!("#a{} = [{}]\n", index + 1, uses(index)))
    };
    refuses(&aliases(60, |last| format!("#a{last}, #a{last}")), "expand to more than the limit");
    refuses(&aliases(300, |last| format!("#a{last}")), "nesting is deeper");
}

#[test]
fn counts_and_sizes_are_bounded() {
    let in_function = |op: &str| format!("func.func @f() {{\n {op}\n tfrt.return }}");
    refuses(
        &in_function("tfrt_fallback_async.executeop key(0) cost(1) device(\"\") \"a\"() : 4000000000"),
        "at most 65536 results",
    );
    refuses(&with_attribute("1 : i99999999"), "limited to 65536 bits");
    let constant = |shape: &str| {
        chainrt(
            &["run", "-"],
            in_function(&format!("tfrt_fallback_async.const_dense_tensor dense<1> : tensor<{shape}i32>")),
        )
    };
    constant("1000000x1000000x1000x").assert_fails(1, "<stdin>:2:2: error: out of memory");
    constant(&"9999999999x".repeat(3)).assert_fails(1, "more elements than can be counted");
    constant(&"1x".repeat(300)).assert_fails(1, "rank 300 is beyond the limit");
}

#[test]
fn long_chains_and_wide_merges_are_ordinary() {
    const COUNT: usize = 30_000;
    let mut text = "func.func @main(%v0: i32) -> (!C, i32) {\n %one = tfrt.constant.i32 1\n".to_owned();
    (0..COUNT).for_each(|index| writeln!(text, "%v{} = tfrt.add.i32 %v{index}, %one", index + 1).unwrap());
    let all: Vec<String> = (0..COUNT).map(|index| format!("%v{index}")).collect();
    write!(
        text,
        "%all = tfrt.merge.chains {} : {}\n tfrt.return %all, %v{COUNT} : !C, i32 }}",
        all.join(", "),
        ["i32"; COUNT].join(", ")
    )
    .unwrap();
    assert_eq!(
        session(&program(&text), 2).call("main", [Tensor::scalar(5)]).unwrap(),
        [Tensor::scalar(COUNT as i32 + 5)]
    );
}

const DESCEND: &str = "
func.func @stop(%n: i32) -> i32 { tfrt.return %n : i32 }
func.func @main(%n: i32) -> i32 {
  %one = tfrt.constant.i32 1
  %less = \"tfrt.minus.i32\"(%n, %one) : (i32, i32) -> i32
  %more = \"tfrt.lessequal.i32\"(%one, %less) : (i32, i32) -> i1
  %r = tfrt.cond %more @main @stop(%less) : (i32) -> (i32)
  tfrt.return %r : i32
}";

#[test]
fn recursion_uses_no_stack_and_ends_at_its_limit() {
    let session = session(&program(DESCEND), 2);
    assert_eq!(session.call("main", [Tensor::scalar(150_000)]).unwrap(), [Tensor::scalar(0)]);
    let error = session.call("main", [Tensor::scalar(i32::MAX)]).unwrap_err().to_string();
    assert!(
        error.contains("test.mlir:7:8: error: runtime error: calls are nested deeper than the limit of 200000"),
        "{error}"
    );
}

#[test]
fn a_once_that_would_wait_for_itself_is_refused() {
    chainrt(&["run", "-"], "func.func @f() {\n tfrt.once @f() : () -> ()\n tfrt.return }")
        .assert_fails(1, "would wait for itself");
}

#[test]
fn a_timeout_ends_whatever_would_go_on_for_ever() {
    let program = program(
        r#"func.func @always() -> i1 {
          %yes = tfrt.constant.i1 true
          tfrt.return %yes : i1
        }
        func.func @loop() {
          %yes = tfrt.constant.i1 true
          tfrt.while %yes @always() parallel_iterations(1) : () -> ()
          tfrt.return
        }
        func.func @sleep() {
          %long = tfrt.constant.i32 2000000000
          "tfrt_test.usleep"(%long) : (i32) -> ()
          tfrt.return
        }
        func.func @same(%ch: !C, %x: !T) -> (!C, !T) { tfrt.return %ch, %x : !C, !T }
        func.func @batch() {
          %x = const dense<1> : tensor<1xi32>
          %y = tfrt_fallback_async.batch_function device("") @same (%x) {max_batch_size = 2, batch_timeout_micros = 9000000000} : 1
          tfrt.return
        }"#,
    );
    let mut options = RunOptions::default();
    options.timeout = Some(Duration::from_millis(20));
    for (threads, function) in
        [1, 2].into_iter().flat_map(|threads| ["loop", "sleep", "batch"].map(|function| (threads, function)))
    {
        assert!(
            matches!(session(&program, threads).call_with(function, [], &options), Err(Error::TimedOut(_))),
            "{function}"
        );
    }
}
