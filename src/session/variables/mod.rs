//! Listing, saving and restoring a session's variables, and all other named state that a call can change.
//!
//! State is a flat list of named tensors, so that an `.npz` file or a dictionary can hold it. What is more than one
//! tensor has parts, named `whole#part`. Stored files depend on these names, which `docs/command.md` lists.

mod inventory;
mod restore;
mod save;

use std::fmt::Display;

use chainrt_core::device::guard::Levels;
use chainrt_core::device::transfer::Transfers;
use chainrt_core::error::{Error, Result};
use chainrt_core::kernel::Environment;
use chainrt_core::memory::Metered;

use crate::{DType, Device, Session, Tensor};

/// The two parts of a table.
const KEYS: &str = "keys";
const VALUES: &str = "values";
/// The part that says that a variable has a shape other than the one that the program declares or starts it with.
const RESHAPED: &str = "reshaped";
/// The part that stands in place of a value that `DestroyResourceOp` has taken away.
const DESTROYED: &str = "destroyed";
/// The part that stands in place of a handle. It holds the name of the variable or table.
const HANDLE: &str = "handle";
/// An anonymous variable is this part of the first thing that holds its handle.
const VARIABLE: &str = "variable";
/// The parts of a tensor list, besides those that are named by the position of an item.
const LIST: &str = "list";
const ELEMENT_DTYPE: &str = "element_dtype";
const ELEMENT_SHAPE: &str = "element_shape";

fn part(whole: &str, part: impl Display) -> String {
    format!("{whole}#{part}")
}

fn slot_name(index: i64) -> String {
    format!("slot={index}")
}

fn once_name(function: &str) -> String {
    format!("once={function}")
}

impl Session {
    /// The named state that calls can change, as tensors on the host, sorted by name.
    ///
    /// A variable that has a value is listed under its `shared_name`, after `container:` if it has one, and before
    /// `@CPU:1` if several devices have one of that name. In an imported model, a variable that no signature writes has
    /// become a constant, and is not listed. A mutable table is `name#keys` and `name#values`. `docs/command.md` has the
    /// names of the rest, such as tensor lists and what a call has left with `set_resource` or `tfrt.once`.
    ///
    /// Each variable or table is read at one moment, but a call in progress may change one and not yet another.
    pub fn variables(&self) -> Result<Vec<(String, Tensor)>> {
        save::save(self)
    }

    /// As [`Self::variables`], but it fails if some state has no form outside this process, such as a tensor array.
    pub fn checkpoint(&self) -> Result<Vec<(String, Tensor)>> {
        let variables = self.variables()?;
        let what = |dtype| match dtype {
            DType::Resource => Some("a tensor array, a connection, an allocator or a tensor of several handles"),
            DType::Variant => Some("an optional or a tensor of several lists"),
            _ => None,
        };
        match variables.iter().find_map(|(name, value)| Some((name, what(value.dtype())?))) {
            Some((name, what)) => Err(Error::Invalid(format!("the state {name:?} cannot be saved: it holds {what}"))),
            None => Ok(variables),
        }
    }

    /// Gives values to some of the [`Self::variables`], also to those that have none yet. If a name, dtype or shape is
    /// wrong, nothing changes.
    ///
    /// A variable takes the shape that it has, or any that its `VarHandleOp` allows. A name without a device stands for
    /// the variables of that name on all devices.
    pub fn set_variables(&self, values: impl IntoIterator<Item = (String, Tensor)>) -> Result<()> {
        restore::restore(self, values.into_iter().collect())
    }

    /// What kernels are lent outside any call.
    fn environment(&self) -> Environment<'_> {
        let transfers = Transfers { levels: Levels::default(), warn: &|_| () };
        self.state.host.environment(Device::HOST, Metered::system(), transfers, &self.state.resources)
    }
}
