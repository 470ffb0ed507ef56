//! `docs/dialects.md` is what the op table gives.

use std::fs;

#[test]
fn the_reference_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/dialects.md");
    let text = chainrt_dialect::generate::reference();
    if std::env::var_os("CHAINRT_REGENERATE").is_some() {
        fs::write(path, &text).unwrap();
    }
    let is_current = fs::read_to_string(path).is_ok_and(|found| found == text);
    assert!(is_current, "docs/dialects.md is stale; run `CHAINRT_REGENERATE=1 cargo test`");
}
