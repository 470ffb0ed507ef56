//! `cargo bench --bench lints`: the lints on large functions in which a tenth of the ops are effects.

use std::fmt::Write;
use std::time::Instant;

use chainrt::{LintOptions, Module, ParseOptions, Source};

/// With `is_ordered`, each variable has a chain of its own; without, every effect races.
fn module(count: usize, variables: usize, is_ordered: bool) -> chainrt::Result<Module> {
    let mut text = "!T = !tfrt_fallback.tf_tensor\n\
                    func.func @main(%start: !tfrt.chain, %x0: !T {chainrt.type = tensor<8xf32>}) -> !tfrt.chain {\n"
        .to_owned();
    let (mut rng, mut chains, mut key) = (fastrand::Rng::with_seed(1), vec!["%start".to_owned(); variables], 0);
    let mut op = |results: String, form: &str, call: String| {
        key += 1;
        let _ = writeln!(
            text,
            "{results} = tfrt_fallback_async.executeop{form} key({key}) cost(1) device(\"CPU:0\") {call}"
        );
    };
    for index in 0..variables {
        op(format!("%v{index}"), "", format!("\"tf.VarHandleOp\"() {{shared_name = \"v{index}\"}} : 1"));
    }
    for index in 1..=count * 9 / 10 {
        let [a, b] = [(); 2].map(|()| rng.usize(index.saturating_sub(16)..index));
        op(format!("%x{index}"), "", format!("\"tf.AddV2\"(%x{a}, %x{b}) : 1"));
        if index % 9 == 0 {
            let variable = rng.usize(..variables);
            let before = std::mem::replace(&mut chains[variable], format!("%c{index}"));
            let form = format!(".seq({})", if is_ordered { &before } else { "%start" });
            op(format!("%c{index}"), &form, format!("\"tf.AssignVariableOp\"(%v{variable}, %x{index})"));
        }
    }
    let types = vec!["!tfrt.chain"; variables].join(", ");
    let _ =
        writeln!(text, "%end = tfrt.merge.chains {} : {types}\ntfrt.return %end : !tfrt.chain }}", chains.join(", "));
    Module::parse(Source::new("large.mlir", text), &ParseOptions::default())
}

fn main() -> chainrt::Result<()> {
    println!("| ops | variables | chains | warnings | seconds |");
    for count in [100_000, 400_000] {
        for (variables, is_ordered) in [(1, true), (1000, true), (1000, false)] {
            let (module, chains) = (module(count, variables, is_ordered)?, if is_ordered { "right" } else { "none" });
            let start = Instant::now();
            let warnings = module.lint(&LintOptions::default()).len();
            println!("| {count} | {variables} | {chains} | {warnings} | {:.2} |", start.elapsed().as_secs_f64());
        }
    }
    Ok(())
}
