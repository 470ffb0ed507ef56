//! The importer, on a `GraphDef` in either form or text in the `tf` dialect.
#![no_main]

use chainrt::{ImportOptions, Module, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = if str::from_utf8(bytes).is_ok() { "fuzz" } else { "fuzz.pb" };
    let Ok(source) = Source::from_bytes(name, bytes.to_vec()) else { return };
    if let Ok(module) = Module::import(source, &ImportOptions::default()) {
        chainrt_fuzz::check_round_trip(&module);
    }
});
