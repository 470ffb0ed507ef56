//! `cargo bench --bench text`: `opt --mlir-print-op-generic` on large modules, beside `mlir-opt` in the same run.
//!
//! It needs `mlir-opt` (set `MLIR_OPT` if it is not Debian's version 22) and GNU `time`, for peak memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const TENSOR: &str = "!tfrt_fallback.tf_tensor";
const ROUNDS: usize = 3;

/// One function of `count` `executeop`s in the generic form, each reading some of the last sixteen results.
fn write_module(path: &Path, count: usize) -> io::Result<()> {
    let kinds = [
        ("tf.AddV2", 2, r#"["T", f32]"#),
        ("tf.Mul", 2, r#"["T", f32]"#),
        ("tf.Relu", 1, r#"["T", f32]"#),
        ("tf.MatMul", 2, r#"["T", f32], ["transpose_a", false], ["transpose_b", true]"#),
    ];
    let (mut out, mut rng) = (BufWriter::new(File::create(path)?), fastrand::Rng::with_seed(1));
    writeln!(out, "func.func @main(%v0: {TENSOR}) -> {TENSOR} {{")?;
    for key in 1..=count {
        let ((name, arity, attributes), cost) = (kinds[rng.usize(..kinds.len())], rng.u32(1..1000));
        let operands: Vec<String> =
            (0..arity).map(|_| format!("%v{}", rng.usize(key.saturating_sub(16)..key))).collect();
        write!(
            out,
            "  %v{key} = \"tfrt_fallback_async.executeop\"({}) {{_tfrt_cost = {cost} : i64, ",
            operands.join(", ")
        )?;
        write!(
            out,
            "device = \"/device:CPU:0\", op_attrs = [{attributes}], op_func_attrs = [], op_key = {key} : i64, "
        )?;
        writeln!(out, "op_name = \"{name}\"}} : ({}) -> {TENSOR}", vec![TENSOR; arity].join(", "))?;
    }
    writeln!(out, "  \"tfrt.return\"(%v{count}) : ({TENSOR}) -> ()\n}}")?;
    out.flush()
}

/// Seconds, and peak mebibytes.
fn measure(command: &[&str], file: &Path) -> io::Result<(f64, f64)> {
    let start = Instant::now();
    let flags = ["--allow-unregistered-dialect", "--mlir-print-op-generic", "-o", "/dev/null"];
    let finished = Command::new("time").args(["-f", "%M"]).args(command).arg(file).args(flags).output()?;
    let stderr = String::from_utf8_lossy(&finished.stderr);
    match stderr.trim().parse::<f64>() {
        Ok(kibibytes) if finished.status.success() => Ok((start.elapsed().as_secs_f64(), kibibytes / 1024.0)),
        _ => Err(io::Error::other(format!("{command:?} failed: {stderr}"))),
    }
}

fn main() -> io::Result<()> {
    let mlir_opt = std::env::var("MLIR_OPT").unwrap_or_else(|_| "/usr/lib/llvm-22/bin/mlir-opt".to_owned());
    let file = tempfile::NamedTempFile::new()?;
    println!("| ops | chainrt, s | mlir-opt, s | times as fast | chainrt, MiB | mlir-opt, MiB |");
    for count in [20_000, 200_000, 2_000_000] {
        write_module(file.path(), count)?;
        let mut best = [(f64::INFINITY, 0.0); 2];
        for _ in 0..ROUNDS {
            for (best, command) in best.iter_mut().zip([&[env!("CARGO_BIN_EXE_chainrt"), "opt"][..], &[&mlir_opt]]) {
                let (seconds, memory) = measure(command, file.path())?;
                *best = (best.0.min(seconds), memory);
            }
        }
        let [(ours, our_memory), (theirs, their_memory)] = best;
        println!("| {count} | {ours:.2} | {theirs:.2} | {:.1} | {our_memory:.0} | {their_memory:.0} |", theirs / ours);
    }
    Ok(())
}
