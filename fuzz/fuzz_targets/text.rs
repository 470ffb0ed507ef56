//! The text reader.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| match chainrt_fuzz::parse(text) {
    Ok(module) => {
        chainrt_fuzz::check_round_trip(&module);
        chainrt_fuzz::exercise(module);
    }
    Err(error) => drop(error.to_string()),
});
