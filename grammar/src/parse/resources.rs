//! The `{-# ... #-}` section, which holds the blobs of `dense_resource`.

use chainrt_dialect::{Name, Resource};

use super::{Parsed, Parser, child};
use crate::grammar::{Pair, Rule};

impl<'s> Parser<'s> {
    pub(super) fn file_metadata(&mut self) -> Parsed<()> {
        for section in self.read(Rule::file_metadata)?.filter(|token| token.as_rule() == Rule::resource) {
            let (section, groups) = self.group(section)?;
            if !matches!(section, "dialect_resources" | "external_resources") {
                return Err(self.error(section, format!("unknown key '{section}' in file metadata dictionary")));
            }
            for group in groups.into_inner() {
                let (owner, entries) = self.group(group)?;
                let is_builtin = section == "dialect_resources";
                if is_builtin && owner != "builtin" {
                    return Err(self.error(owner, format!("dialect '{owner}' has no resources")));
                }
                let owner = self.identifier(owner)?;
                for entry in entries.into_inner() {
                    let text = entry.as_str();
                    let (key, resource) = self.resource(entry)?;
                    let table = match resource {
                        Resource::Blob { .. } if is_builtin => &mut self.module.resources,
                        _ if is_builtin => return Err(self.error(text, "expected a hex string blob")),
                        _ => self.module.external_resources.entry(owner).or_default(),
                    };
                    if table.insert(key, resource).is_some() {
                        return Err(self.error(text, format!("redefinition of resource '{}'", self.module.text(key))));
                    }
                }
            }
        }
        Ok(())
    }

    /// An entry whose value is itself a list of entries.
    fn group(&self, entry: Pair<'s>) -> Parsed<(&'s str, Pair<'s>)> {
        let mut parts = entry.into_inner();
        let (key, value) = (child(&mut parts).as_str(), child(&mut parts));
        if value.as_rule() == Rule::resources {
            Ok((key, value))
        } else {
            Err(self.error(value.as_str(), "expected '{'"))
        }
    }

    fn resource(&mut self, entry: Pair<'s>) -> Parsed<(Name, Resource)> {
        let mut parts = entry.into_inner();
        let key = self.identifier(child(&mut parts).as_str())?;
        let resource = match child(&mut parts).as_str() {
            text @ ("true" | "false") => Resource::Bool(text == "true"),
            text if text.starts_with("\"0x") => {
                // The first four bytes give the alignment.
                let digits = &text[3..text.len() - 1];
                let header =
                    digits.get(..8).and_then(|header| u32::from_str_radix(header, 16).ok()).map(u32::swap_bytes);
                let alignment = header.filter(|alignment| alignment.is_power_of_two());
                let alignment = alignment.ok_or_else(|| {
                    self.error(text, "a blob must start with its alignment, a power of 2, in 4 bytes")
                })?;
                Resource::Blob { alignment, data: self.decode_hex(&digits[8..])? }
            }
            text if text.starts_with('"') => Resource::String(self.string(text)?),
            text => return Err(self.error(text, "expected a string, 'true' or 'false'")),
        };
        Ok((key, resource))
    }
}
