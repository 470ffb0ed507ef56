//! Rules on the values of an op's attributes.

use super::{Checked, Subject};
use crate::Attr;
use crate::views::{OP_ATTRS, OP_FUNC_ATTRS};

impl Subject<'_> {
    /// The items of a declared array attribute, whose kind is already checked.
    pub(super) fn items(&self, name: &str) -> &[Attr] {
        self.module.array_items(self.op, name)
    }

    pub(super) fn integer(&self, name: &str) -> Option<i64> {
        self.module.integer(self.op, name)
    }

    pub(super) fn check_op_attrs(&self) -> Checked {
        let all_pairs = self.items(OP_ATTRS).iter().all(|&entry| self.module.as_pair(entry).is_some());
        self.require(all_pairs, "each op_attr should be a key-value pair, where the key is a string")
    }

    pub(super) fn check_op_func_attrs(&self) -> Checked {
        let is_two_strings =
            |&entry| self.module.as_pair(entry).is_some_and(|pair| self.module.as_name(pair.1).is_some());
        self.require(
            self.items(OP_FUNC_ATTRS).iter().all(is_two_strings),
            "each op_func_attr should be a key-value pair, where both the key and the value are strings",
        )
    }

    pub(super) fn check_cost(&self) -> Checked {
        let cost = self.integer("_tfrt_cost").ok_or_else(|| self.violation("cost attribute not found"))?;
        self.require(cost > 0, "cost value must be larger than 0")
    }

    pub(super) fn check_one_result_each(&self) -> Checked {
        let op = &self.module[self.op];
        let (operands, results) = (op.operands.len(), op.results.len());
        self.require(operands == results, format_args!("has {operands} operands, but {results} results"))
    }

    pub(super) fn check_one_result_per_index(&self) -> Checked {
        let (indices, tensors) = (self.items("indices").len(), self.module[self.op].results.len() - 1);
        self.require(indices == tensors, format_args!("has {indices} indices, but {tensors} tensor results"))
    }

    pub(super) fn check_fills_shape(&self) -> Checked {
        let mut count = 1_usize;
        for size in self.items("shape").iter().filter_map(|&size| self.module.as_integer(size)) {
            let size = usize::try_from(size)
                .map_err(|_| self.violation(format_args!("shape has the negative size {size}")))?;
            count = count.saturating_mul(size);
        }
        let values = self.items("value").len();
        self.require(
            values == 1 || values == count,
            format_args!("has {values} values for a shape of {count} elements"),
        )
    }

    pub(super) fn check_allocator(&self) -> Checked {
        let kind = self.module.attr(self.op, "kind").and_then(|kind| self.module.as_name(kind));
        let kind = kind.map(|kind| self.module.text(kind)).unwrap_or_default();
        self.require(
            ["system", "pool", "arena", "pinned"].contains(&&*kind),
            format_args!("kind is {kind:?}, but must be \"system\", \"pool\", \"arena\" or \"pinned\""),
        )?;
        match self.integer("capacity") {
            Some(capacity) => {
                self.require(capacity >= 0, format_args!("capacity is {capacity}, but must not be negative"))
            }
            None => self.require(kind != "arena", "needs a capacity in bytes for an arena"),
        }
    }
}
