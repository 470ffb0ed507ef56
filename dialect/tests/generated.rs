//! The ODS and the IRDL that the crate ships are what the op table gives.

use std::fs;
use std::path::Path;

#[test]
fn shipped_files_are_current() {
    for (name, text) in chainrt_dialect::generate::shipped_files() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(&name);
        if std::env::var_os("CHAINRT_REGENERATE").is_some() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, &text).unwrap();
        }
        let is_current = fs::read_to_string(&path).is_ok_and(|found| found == text);
        assert!(is_current, "dialect/{name} is stale; run `CHAINRT_REGENERATE=1 cargo test`");
    }
}
