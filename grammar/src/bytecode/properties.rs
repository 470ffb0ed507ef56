//! The properties of ops, which each op that the writer knew encodes in its own way.

use chainrt_dialect::{NewOp, ops};

use super::entries::own_encoding;
use super::{Cursor, Decoded, OpName, Reader};

/// The attributes of an op of MLIR's own, in each of the layouts that its releases have had. A `?` marks an optional one.
fn layouts(op: &[u8]) -> &'static [&'static str] {
    match op {
        b"builtin.module" => &["sym_name? sym_visibility?"],
        b"func.func" => &[
            "arg_attrs? function_type res_attrs? sym_name sym_visibility?",
            "arg_attrs? function_type no_inline? res_attrs? sym_name sym_visibility?",
        ],
        b"func.call" => &["callee", "callee no_inline?", "arg_attrs? callee no_inline? res_attrs?"],
        b"func.constant" | b"arith.constant" => &["value"],
        _ => &[],
    }
}

impl<'b> Reader<'b> {
    /// Reads the properties of an op that is not VHLO's.
    pub(super) fn read_properties(&mut self, name: OpName<'b>, mut data: Cursor<'b>, new: &mut NewOp) -> Decoded<()> {
        if !name.is_registered {
            let properties = self.attribute(&mut data)?;
            // As in text, an op that is defined here has its properties among its attributes.
            match self.module.as_dictionary(properties).filter(|_| ops::find(&self.module[new.name]).is_some()) {
                Some(entries) => new.attributes.extend(entries),
                None => new.properties = Some(properties),
            }
            return Ok(());
        }
        if name.dialect == b"sdy" {
            return Ok(());
        }
        let mut rest = data;
        let count = std::iter::from_fn(|| rest.varint().ok()).count();
        let layout = layouts(&self.module[new.name]).iter().find(|layout| layout.split(' ').count() == count);
        let layout = layout.ok_or_else(|| own_encoding(&data, name.dialect, "properties"))?;
        self.read_attributes(layout.split(' '), data, new)
    }

    /// Reads one attribute for each name.
    pub(super) fn read_attributes<'n>(
        &mut self,
        names: impl Iterator<Item = &'n str>,
        mut data: Cursor<'b>,
        new: &mut NewOp,
    ) -> Decoded<()> {
        for name in names {
            let is_optional = name.ends_with('?');
            let (index, is_present) = data.flagged_if(is_optional)?;
            if is_present || !is_optional {
                new.attributes
                    .push((self.module.intern_name(name.trim_end_matches('?')), self.attribute_at(&data, index)?));
            }
        }
        if !data.is_empty() {
            return data.fail("an op has more properties than it should");
        }
        Ok(())
    }
}
