//! The attributes that TensorFlow declares for each of its ops.
//!
//! A kernel reads only the attributes that it needs, and ignores the rest. This list tells an attribute that is
//! rightly ignored from one that is misspelt. `tools/declarations.py` writes it from TensorFlow's own registry.

use std::sync::LazyLock;

use foldhash::HashMap;

/// Each op's name, without `tf.`, and the names of its attributes with spaces between.
static DECLARATIONS: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("declarations.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split_once(' ').unwrap_or((line, ""))).collect()
});

/// The attributes of the op that is named without `tf.`, or `None` if TensorFlow has no such op.
pub(super) fn attributes(op: &str) -> Option<Vec<&'static str>> {
    DECLARATIONS.get(op).map(|names| names.split_whitespace().collect())
}
