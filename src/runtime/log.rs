//! What a session says while it runs: warnings, and where its ops were placed.

use std::io::Write;
use std::sync::Arc;

use chainrt_core::error::Diagnostic;
use foldhash::HashSet;
use parking_lot::Mutex;

pub(crate) struct Log {
    pub output: Arc<Mutex<dyn Write + Send>>,
    said: Mutex<HashSet<String>>,
}

impl Log {
    pub fn new(output: Arc<Mutex<dyn Write + Send>>) -> Self {
        Self { output, said: Mutex::default() }
    }

    /// A reader that has gone away does not fail the program.
    pub fn write(&self, diagnostic: &Diagnostic) {
        let _ = self.output.lock().write_all(format!("{diagnostic}\n").as_bytes());
    }

    /// Whether nothing has asked this about `topic` before.
    pub fn is_first_on(&self, topic: &str) -> bool {
        let mut said = self.said.lock();
        !said.contains(topic) && said.insert(topic.to_owned())
    }
}
