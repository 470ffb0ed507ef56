//! Whatever a program can give after a pass, it could give before. Random programs and shuffled runs hold the passes
//! and the race lint to that.

#[path = "../common/mod.rs"]
mod common;
mod generator;

use std::collections::BTreeSet;

use chainrt::{LintOptions, LoadOptions, Module, ParseOptions, Pass, Program, Session, SessionOptions, Source, Tensor};
use common::Captured;
use fastrand::Rng;
use generator::Options;

/// The passes that add no order and take none away, so that an error stops the same ops after them.
const MLIR_PASSES: [Pass; 4] = [Pass::Inline, Pass::Cse, Pass::Canonicalize, Pass::SymbolDce];
const CHAIN_PASSES: [Pass; 2] = [Pass::RelaxChains, Pass::RepairChains];

/// The seeds of a test. `CHAINRT_SEEDS` asks for more of them.
fn seeds(default_count: u64) -> std::ops::Range<u64> {
    0..std::env::var("CHAINRT_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}

fn parse(text: String) -> Module {
    Module::parse(Source::new("test.mlir", text), &ParseOptions::default()).unwrap_or_else(|error| panic!("{error}"))
}

fn generate(rng: &mut Rng, options: Options) -> Module {
    parse(common::expand(&generator::program(rng, options)))
}

fn races(module: &Module) -> Vec<String> {
    let warnings = module.lint(&LintOptions::default());
    warnings.iter().map(|warning| warning.message().to_owned()).filter(|text| text.ends_with("[race]")).collect()
}

/// The results, the state and the printed lines of a run: optimised, and in each of some shuffled orders.
fn outcomes(module: &Module, orders: u64) -> BTreeSet<String> {
    let program = Program::new(module.clone(), &LoadOptions::default()).unwrap_or_else(|error| panic!("{error}"));
    let outcome = |shuffle| {
        let printed = Captured::default();
        let mut options = SessionOptions::default();
        options.shuffle = shuffle;
        options.threads = Some(1);
        let session = Session::with_options(&program, options.print_to(printed.clone())).unwrap();
        let results = session.call("main", [Tensor::scalar(5_i32), Tensor::scalar(8_i32)]).ok();
        format!("{results:?}\n{:?}\n{}", session.call("observe", []).ok(), printed.take())
    };
    (0..orders).map(Some).chain([None]).map(outcome).collect()
}

/// Runs the passes, and holds the program to the one outcome that it had.
fn assert_survives(seed: u64, mut module: Module, passes: &[Pass], wanted: &BTreeSet<String>) -> Module {
    passes.iter().for_each(|&pass| module.run_pass(pass));
    assert_eq!(&outcomes(&module, 6), wanted, "seed {seed}, after {passes:?}");
    // The lint sees a lost order that these few shuffles may miss.
    assert_eq!(races(&module), [""; 0], "seed {seed}, after {passes:?}");
    module
}

fn sequence(rng: &mut Rng, choices: &[Pass]) -> Vec<Pass> {
    (0..rng.usize(2..6)).map(|_| choices[rng.usize(..choices.len())]).collect()
}

#[test]
fn any_sequence_of_passes_keeps_the_one_outcome_of_a_program_without_races() {
    let all_passes = [&MLIR_PASSES[..], &CHAIN_PASSES].concat();
    let mut relaxed_count = 0;
    for seed in seeds(40) {
        let mut rng = Rng::with_seed(seed);
        let module = generate(&mut rng, Options::default());
        let wanted = outcomes(&module, 2);
        assert_eq!(races(&module), [""; 0], "seed {seed}");
        assert!(wanted.len() == 1 && wanted.iter().all(|it| !it.contains("None")), "seed {seed}: {wanted:#?}");

        let relaxed = assert_survives(seed, module.clone(), &[Pass::RelaxChains], &wanted);
        relaxed_count += u64::from(relaxed.to_string() != module.to_string());
        let inlined = assert_survives(seed, module.clone(), &[Pass::Inline, Pass::Cse, Pass::RelaxChains], &wanted);
        // Parsing verifies what the passes have left.
        assert!(!parse(inlined.to_string()).to_string().contains("tfrt.call"), "seed {seed}");
        assert_survives(seed, module, &sequence(&mut rng, &all_passes), &wanted);
    }
    assert!(relaxed_count > seeds(40).end / 2, "only {relaxed_count} programs were relaxed");
}

#[test]
fn an_error_stops_the_same_effects_after_the_passes() {
    let mut failed_count = 0;
    for seed in seeds(30) {
        let mut rng = Rng::with_seed(seed);
        let module = generate(&mut rng, Options { has_failures: true, ..Options::default() });
        let wanted = outcomes(&module, 1);
        assert_eq!(wanted.len(), 1, "seed {seed}: {wanted:#?}");
        failed_count += u64::from(wanted.iter().any(|outcome| outcome.starts_with("None")));
        let passes = [sequence(&mut rng, &MLIR_PASSES), vec![Pass::Inline]].concat();
        assert_survives(seed, module, &passes, &wanted);
    }
    assert!(failed_count > seeds(30).end / 2, "only {failed_count} programs failed");
}

#[test]
fn a_gradient_passes_through_what_keeps_the_order_of_an_inlined_call() {
    let mut module = parse(common::expand(
        r#"func.func private @square(%a: !T, %ignored: !T) -> !T {
             %b = exec "tf.Square"(%a) : 1
             tfrt.return %b : !T
           }
           func.func @main(%x: !T {chainrt.type = tensor<f32>}) -> !T {
             %other = exec "tf.Neg"(%x) : 1
             %y = tfrt.call @square(%x, %other) : (!T, !T) -> !T
             tfrt.return %y : !T
           }"#,
    ));
    module.run_pass(Pass::Inline);
    module.add_gradient("main").unwrap();
    let session = common::session(&Program::new(module, &LoadOptions::default()).unwrap(), 1);
    assert_eq!(session.call("main_gradient", [Tensor::scalar(3.0_f32)]).unwrap(), [Tensor::scalar(6.0_f32)]);
}

#[test]
fn the_lint_finds_each_race_that_a_shuffle_shows_and_the_repair_ends_it() {
    let mut shown_count = 0;
    for seed in seeds(40) {
        let mut module = generate(&mut Rng::with_seed(seed), Options { has_races: true, ..Options::default() });
        if outcomes(&module, 6).len() == 1 {
            continue;
        }
        shown_count += 1;
        assert_ne!(races(&module), [""; 0], "seed {seed}");
        module.run_pass(Pass::RepairChains);
        assert_eq!(races(&module), [""; 0], "seed {seed}");
        assert_eq!(outcomes(&module, 6).len(), 1, "seed {seed}");
    }
    assert!(shown_count > seeds(40).end / 4, "only {shown_count} programs showed a race");
}
