//! Random programs hold the race lint, the shuffled runs and the two chain passes to each other.

mod common;

use std::collections::BTreeSet;
use std::fmt::Write;

use chainrt::{LintOptions, LoadOptions, Module, ParseOptions, Pass, Program, Session, SessionOptions, Source, Tensor};
use fastrand::Rng;

const VARIABLES: usize = 3;
const SEEDS: u64 = 40;

const HELPERS: &str = r#"
func.func private @write(%ch: !C, %v: !T, %x: !T) -> !C {
  %done = exec.seq(%ch) "tf.AssignVariableOp"(%v, %x)
  tfrt.return %done : !C
}
func.func private @read(%ch: !C, %v: !T) -> (!C, !T) {
  %done, %x = exec.seq(%ch) "tf.ReadVariableOp"(%v) {dtype = i32} : 1
  tfrt.return %done, %x : !C, !T
}"#;

/// A read or a write of one variable.
#[derive(Clone)]
struct Access {
    variable: usize,
    is_write: bool,
    /// Directly, or within a call, a branch or a loop.
    form: u8,
    /// The earlier read whose value a write builds on.
    source: Option<usize>,
    awaited: BTreeSet<usize>,
}

/// Each write follows the reads since the last one, and each read the last write.
fn generate(seed: u64) -> Vec<Access> {
    let (mut rng, mut accesses) = (Rng::with_seed(seed), Vec::<Access>::new());
    for index in 0..16 {
        let (variable, is_write) = if index < VARIABLES { (index, true) } else { (rng.usize(..VARIABLES), rng.bool()) };
        let own = || (0..index).rev().filter(|&earlier| accesses[earlier].variable == variable);
        let reads: BTreeSet<_> = own().take_while(|&earlier| is_write && !accesses[earlier].is_write).collect();
        let awaited =
            if reads.is_empty() { own().filter(|&it| accesses[it].is_write).take(1).collect() } else { reads };
        let source = rng.choice((0..index).filter(|&it| is_write && !accesses[it].is_write).collect::<Vec<_>>());
        accesses.push(Access { variable, is_write, form: rng.u8(..6), source, awaited });
    }
    accesses
}

/// Worked out apart from the lint.
fn has_race(accesses: &[Access]) -> bool {
    let mut before: Vec<BTreeSet<usize>> = Vec::new();
    for access in accesses {
        let direct = access.awaited.iter().chain(&access.source);
        before.push(direct.flat_map(|&it| before[it].iter().copied().chain([it])).collect());
    }
    let conflict = |a: &Access, b: &Access| a.variable == b.variable && (a.is_write || b.is_write);
    (0..accesses.len()).any(|b| (0..b).any(|a| conflict(&accesses[a], &accesses[b]) && !before[b].contains(&a)))
}

fn merge(name: &str, chains: impl IntoIterator<Item = usize>) -> String {
    let chains: Vec<_> = chains.into_iter().map(|index| format!("%c{index}")).collect();
    match chains.len() {
        0 => format!("{name} = tfrt.merge.chains %ch : !C\n"),
        count => format!("{name} = tfrt.merge.chains {} : {}\n", chains.join(", "), vec!["!C"; count].join(", ")),
    }
}

/// `last` are the accesses that the returned chain waits for.
fn module(accesses: &[Access], last: std::ops::Range<usize>) -> Module {
    let mut body = String::from("%two = tfrt.constant.i32 2\n");
    for index in 0..VARIABLES {
        writeln!(body, "%v{index} = exec \"tf.VarHandleOp\"() {{shared_name = \"v{index}\"}} : 1").unwrap();
    }
    for (i, access) in accesses.iter().enumerate() {
        let (v, source) =
            (format!("%v{}", access.variable), access.source.map_or(format!("%k{i}"), |it| format!("%x{it}")));
        body += &merge(&format!("%in{i}"), access.awaited.iter().copied());
        writeln!(body, "%k{i} = const dense<{}> : tensor<i32>", 1 << i).unwrap();
        writeln!(body, "%y{i} = exec \"tf.AddV2\"(%k{i}, {source}) : 1").unwrap();
        body += &match (access.is_write, access.form) {
            (false, 0) => format!("%c{i}, %x{i} = tfrt.call @read(%in{i}, {v}) : (!C, !T) -> (!C, !T)\n"),
            (false, 1) => format!("%c{i}, %x{i} = tfrt.cond %flag @read @read(%in{i}, {v}) : (!C, !T) -> (!C, !T)\n"),
            (false, _) => format!("%c{i}, %x{i} = exec.seq(%in{i}) \"tf.ReadVariableOp\"({v}) {{dtype = i32}} : 1\n"),
            (true, 0) => format!("%c{i} = tfrt.call @write(%in{i}, {v}, %y{i}) : (!C, !T, !T) -> !C\n"),
            (true, 1) => format!("%c{i} = tfrt.cond %flag @write @write(%in{i}, {v}, %y{i}) : (!C, !T, !T) -> (!C)\n"),
            (true, 2) => format!(
                "%c{i}, %v_{i}, %y_{i} = tfrt.repeat.i32 %two, %in{i}, {v}, %y{i} : !C, !T, !T {{
                   %next = exec.seq(%in{i}) \"tf.AssignVariableOp\"({v}, %y{i})
                   tfrt.return %next, {v}, %y{i} : !C, !T, !T\n}}\n"
            ),
            (true, _) => format!("%c{i} = exec.seq(%in{i}) \"tf.AssignVariableOp\"({v}, %y{i})\n"),
        };
    }
    let reads: Vec<_> = (0..accesses.len()).filter(|&index| !accesses[index].is_write).collect();
    let (values, types) = (reads.iter().map(|it| format!(", %x{it}")).collect::<String>(), ", !T".repeat(reads.len()));
    let end = merge("%done", last);
    let text = format!(
        "func.func @main(%ch: !C, %flag: i1) -> (!C{types}) {{\n{body}{end}tfrt.return %done{values} : !C{types}\n}}{HELPERS}"
    );
    Module::parse(Source::new("test.mlir", common::expand(&text)), &ParseOptions::default()).unwrap()
}

fn warnings(module: &Module) -> Vec<String> {
    module.lint(&LintOptions::default()).iter().map(|warning| warning.message().to_owned()).collect()
}

/// The results and the variables, for each of some orders.
fn outcomes(module: &Module, orders: u64) -> BTreeSet<String> {
    let program = Program::new(module.clone(), &LoadOptions::default()).unwrap();
    let outcome = |seed| {
        let mut options = SessionOptions::default();
        options.shuffle = Some(seed);
        let session = Session::with_options(&program, &options).unwrap();
        format!("{:?} {:?}", session.call("main", [Tensor::scalar(true)]).ok(), session.variables().ok())
    };
    (0..orders).map(outcome).collect()
}

#[test]
fn the_lint_finds_every_deleted_edge_that_was_needed_and_the_repair_puts_it_back() {
    let (mut needed, mut spare, mut shown) = (0, 0, 0);
    for seed in 0..SEEDS {
        let whole = generate(seed);
        let correct = module(&whole, 0..whole.len());
        let wanted = outcomes(&correct, 6);
        assert!(warnings(&correct).is_empty() && wanted.len() == 1, "seed {seed}: {:?}", warnings(&correct));
        for (later, earlier) in
            whole.iter().enumerate().flat_map(|(index, it)| it.awaited.iter().map(move |it| (index, it)))
        {
            let mut accesses = whole.clone();
            accesses[later].awaited.remove(earlier);
            let mut damaged = module(&accesses, 0..accesses.len());
            let is_flagged = warnings(&damaged).iter().any(|warning| warning.ends_with("[race]"));
            assert_eq!(is_flagged, has_race(&accesses), "seed {seed}, without {earlier} -> {later}");
            if is_flagged {
                needed += 1;
                shown += usize::from(outcomes(&damaged, 6).len() > 1);
                damaged.run_pass(Pass::RepairChains);
                assert_eq!(warnings(&damaged), [""; 0], "seed {seed}, without {earlier} -> {later}");
            } else {
                spare += 1;
            }
            assert_eq!(outcomes(&damaged, 6), wanted, "seed {seed}, without {earlier} -> {later}");
        }
    }
    assert!(
        needed > 300 && spare > 20 && shown > needed / 4,
        "{needed} needed, {spare} spare, {shown} shown by a shuffle"
    );
}

#[test]
fn the_passes_keep_the_results_of_programs_without_races() {
    let mut relaxed_count = 0;
    for seed in 0..SEEDS {
        let mut accesses = generate(seed);
        let (correct, len) = (module(&accesses, 0..accesses.len()), accesses.len());
        let (wanted, mut repaired) = (outcomes(&correct, 1), correct.clone());
        repaired.run_pass(Pass::RepairChains);
        assert_eq!(outcomes(&repaired, 8), wanted, "seed {seed}");

        accesses.iter_mut().enumerate().for_each(|(index, it)| it.awaited = index.checked_sub(1).into_iter().collect());
        let mut relaxed = module(&accesses, len - 1..len);
        let serial = relaxed.to_string();
        relaxed.run_pass(Pass::RelaxChains);
        relaxed_count += u64::from(relaxed.to_string() != serial);
        assert_eq!((warnings(&relaxed), outcomes(&relaxed, 8)), (vec![], wanted.clone()), "seed {seed}");

        accesses.iter_mut().for_each(|access| access.awaited.clear());
        let mut unchained = module(&accesses, 0..0);
        unchained.run_pass(Pass::RepairChains);
        assert_eq!((warnings(&unchained), outcomes(&unchained, 8)), (vec![], wanted), "seed {seed}");
    }
    assert_eq!(relaxed_count, SEEDS);
}
