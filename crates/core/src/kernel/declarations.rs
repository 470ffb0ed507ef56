//! What TensorFlow declares of each of its ops: its attributes, and how they describe its operands and results.
//!
//! A kernel reads only the attributes that it needs, and ignores the rest. The declaration tells an attribute that is
//! rightly ignored from one that is misspelt, and it covers the ops that have no kernel too.
//!
//! `tools/fixtures/declarations.py` writes `declarations.txt` from TensorFlow's own registry. Each line is an op's name, its
//! attributes, its operands and its results:
//!
//! ```text
//! ConcatV2 N T Tidx : N*T Tidx -> T
//! ```
//!
//! | port | stands for |
//! | --- | --- |
//! | `T` | one tensor, whose dtype is the attribute `T` |
//! | `_` | one tensor of a fixed dtype |
//! | `N*T`, `N*_` | as many such tensors as the attribute `N` says |
//! | `[Tin]` | a tensor for each dtype in the attribute `Tin` |
//! | `&T` | a reference to a mutable tensor, as TensorFlow 1 has them |

use std::sync::LazyLock;

use foldhash::HashMap;

/// The rest of each op's line, by the op's name. A line is parsed only when it is asked for.
static LINES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("declarations.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split_once(' ')).collect()
});

/// TensorFlow's declaration of one op.
#[derive(Clone, Copy)]
pub struct Declaration {
    attributes: &'static str,
    operands: &'static str,
    results: &'static str,
}

impl Declaration {
    /// The declaration of the op that is named without `tf.`, or `None` if TensorFlow has no such op.
    pub fn of(op: &str) -> Option<Self> {
        let (attributes, ports) = LINES.get(op)?.split_once(':')?;
        let (operands, results) = ports.split_once("->")?;
        Some(Self { attributes, operands, results })
    }

    pub fn attributes(self) -> impl Iterator<Item = &'static str> {
        self.attributes.split_whitespace()
    }

    pub fn operands(self) -> impl Iterator<Item = Port> {
        self.operands.split_whitespace().map(Port::parse)
    }

    pub fn results(self) -> impl Iterator<Item = Port> {
        self.results.split_whitespace().map(Port::parse)
    }
}

/// One operand or result of an op, or one list of them, with the names of the attributes that describe it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Port {
    /// The attribute that holds the dtype of all the port's tensors.
    pub dtype: Option<&'static str>,
    /// The attribute that holds how many tensors the port has.
    pub count: Option<&'static str>,
    /// The attribute that lists the dtype of each of the port's tensors.
    pub dtype_list: Option<&'static str>,
    /// Whether the port passes a reference to a mutable tensor, and not a value.
    pub is_reference: bool,
}

impl Port {
    fn parse(text: &'static str) -> Self {
        let mut port = Self { is_reference: text.starts_with('&'), ..Self::default() };
        let mut text = text.trim_start_matches('&');
        if let Some(list) = text.strip_prefix('[') {
            port.dtype_list = list.strip_suffix(']');
            return port;
        }
        if let Some((count, dtype)) = text.split_once('*') {
            port.count = Some(count);
            text = dtype;
        }
        if text != "_" {
            port.dtype = Some(text);
        }
        port
    }

    /// Whether the port stands for any number of tensors.
    pub fn is_list(self) -> bool {
        self.count.is_some() || self.dtype_list.is_some()
    }
}

/// The attributes of the op that is named without `tf.`, or `None` if TensorFlow has no such op.
pub(super) fn attributes(op: &str) -> Option<Vec<&'static str>> {
    Some(Declaration::of(op)?.attributes().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_port_names_only_attributes_of_its_op() {
        assert!(LINES.len() > 1000);
        for op in LINES.keys() {
            let declaration = Declaration::of(op).expect(op);
            let ports = declaration.operands().chain(declaration.results());
            for name in ports.flat_map(|port| [port.dtype, port.count, port.dtype_list]).flatten() {
                assert!(declaration.attributes().any(|attribute| attribute == name), "{op} has no {name}");
            }
        }
    }
}
