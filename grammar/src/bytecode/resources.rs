//! The resources: the blobs that `dense_resource` attributes name, and what other tools have stored.

use chainrt_dialect::{Name, Resource};

use super::builtin::copied;
use super::{Cursor, Decoded, Reader};

/// A key, and its value unless it was only declared.
type Declared = (Name, Option<Resource>);

impl<'b> Reader<'b> {
    pub(super) fn read_resources(&mut self, mut sizes: Cursor<'b>, mut data: Cursor<'b>) -> Decoded<()> {
        let defined = |(key, value): Declared| Some((key, value?));
        for _ in 0..sizes.count()? {
            let group = self.string(&mut sizes)?;
            let entries = sizes.list(|sizes| self.resource(sizes, &mut data))?;
            self.module.external_resources.entry(group).or_default().extend(entries.into_iter().filter_map(defined));
        }
        while !sizes.is_empty() {
            sizes.pick(&self.dialects, "dialect")?;
            let entries = sizes.list(|sizes| self.resource(sizes, &mut data))?;
            self.resource_keys.extend(entries.iter().map(|entry| entry.0));
            self.module.resources.extend(entries.into_iter().filter_map(defined));
        }
        Ok(())
    }

    fn resource(&mut self, sizes: &mut Cursor<'b>, data: &mut Cursor<'b>) -> Decoded<Declared> {
        let key = self.string(sizes)?;
        let mut own = data.part(sizes.size()?)?;
        let value = match sizes.byte()? {
            _ if own.is_empty() => return Ok((key, None)),
            0 => {
                let alignment = own.size()?;
                let length = own.size()?;
                own.align(alignment)?;
                let alignment = alignment.try_into().map_err(|_| own.error("a resource's alignment is too large"))?;
                let bytes = own.bytes(length)?;
                Resource::Blob { alignment, data: copied(&own, bytes)? }
            }
            1 => Resource::Bool(own.byte()? != 0),
            2 => Resource::String(self.string(&mut own)?),
            kind => return sizes.fail(format!("the resource of kind {kind} is unknown")),
        };
        Ok((key, Some(value)))
    }
}
