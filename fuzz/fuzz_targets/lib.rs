//! What must hold for any module that a reader accepts.

use chainrt::{LoadOptions, Module, ParseOptions, Pass, PrintOptions, Program, Source};

pub fn parse(bytes: &[u8]) -> chainrt::Result<Module> {
    let mut options = ParseOptions::default();
    options.allow_unregistered_dialects = true;
    Module::parse(Source::from_bytes("fuzz", bytes.to_vec())?, &options)
}

fn generic(module: &Module) -> String {
    let (mut options, mut text) = (PrintOptions::default(), Vec::new());
    options.generic = true;
    module.print(&options, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// Both forms read back as the same module.
pub fn check_round_trip(module: &Module) {
    let wanted = generic(module);
    for text in [&wanted, &module.to_string()] {
        let again = parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(generic(&again), wanted);
    }
}

/// It survives lowering, compiling and every pass.
pub fn exercise(mut module: Module) {
    if let Ok(program) = Program::new(module.clone(), &LoadOptions::default()) {
        let mut compiled = Vec::new();
        program.write_compiled(&mut compiled).unwrap();
        assert_eq!(generic(&parse(&compiled).unwrap()), generic(&module));
        let _ = (program.listing().to_string(), program.entries());
    }
    for pass in [Pass::Cse, Pass::Inline] {
        module.run_pass(pass);
        generic(&module);
    }
}
