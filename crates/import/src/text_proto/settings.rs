//! Files of settings in the text format. People write these, so an unknown field is an error, and each has its place.

use std::path::Path;

use chainrt_core::error::{Error, Result};
use chainrt_core::protobuf::schema::HasSchema;
use prost::Message;

use super::reader::{self, Fault, Place};
use super::{located, text_of};

/// The message that a file holds, and where its fields are written.
pub struct SettingsFile<T> {
    pub message: T,
    name: String,
    text: String,
    places: Vec<Place>,
}

impl<T: HasSchema + Message + Default> SettingsFile<T> {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = text_of(&name, &chainrt_core::files::read(path)?)?.into_owned();
        let mut places = Vec::new();
        let encoded =
            reader::read(&text, T::schema(), Some(&mut places)).map_err(|fault| located(&name, &text, fault))?;
        let message = T::decode(&*encoded).map_err(|error| Error::format(path, error))?;
        Ok(Self { message, name, text, places })
    }

    /// An error at a field. Each step of `path` is a name, and which of the values under that name is meant.
    /// If the file lacks the field, the error is at the nearest message around it.
    pub fn error_at(&self, path: &[(&str, usize)], message: String) -> Error {
        let mut offset = 0;
        let mut within = &self.places[..];
        for (depth, &(name, index)) in path.iter().enumerate() {
            let is_named = |(_, place): &(usize, &Place)| place.depth == depth && place.name == name;
            let Some((position, place)) = within.iter().enumerate().filter(is_named).nth(index) else { break };
            offset = place.offset;
            within = &within[position + 1..];
            within = &within[..within.iter().take_while(|inner| inner.depth > depth).count()];
        }
        located(&self.name, &self.text, Fault { offset, message })
    }
}
