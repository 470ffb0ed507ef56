//! The reader of MLIR bytecode, and the importer of the StableHLO in it.
#![no_main]

use chainrt::{ImportOptions, Module, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = [b"ML\xEFR", bytes.get(4..).unwrap_or_default()].concat();
    let Ok(source) = Source::from_bytes("fuzz", file) else { return };
    match Module::import(source, &ImportOptions::default()) {
        Ok(module) => drop(module.to_string()),
        Err(error) => drop(error.to_string()),
    }
});
