//! Listing, saving and restoring a session's variables.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernel::TensorType;
use crate::ops::Variable;
use crate::transfer::Intent;
use crate::{Device, Session, Tensor, suggest};

impl Session {
    /// Each variable that has a value, sorted by name, with that value on the host.
    ///
    /// The name is the `shared_name`, after `container:` if it has one. In an imported model, a variable that no
    /// signature writes has become a constant, and is not listed.
    pub fn variables(&self) -> Result<Vec<(String, Tensor)>> {
        let values = self.variables_by_name().into_iter().filter_map(|(name, variable)| Some((name, variable.get()?)));
        values.map(|(name, value)| Ok((name, value.copy_for_caller(Device::HOST, Intent::Get)?))).collect()
    }

    /// Gives values to some of the [`Self::variables`]. If a name, dtype or shape is wrong, nothing changes.
    pub fn set_variables(&self, values: impl IntoIterator<Item = (String, Tensor)>) -> Result<()> {
        let variables = self.variables_by_name();
        let check = |(name, value): (String, Tensor)| {
            let Some((variable, old)) = variables.get(&name).and_then(|variable| Some((variable, variable.get()?)))
            else {
                let hint = suggest::hint(&name, variables.keys().map(String::as_str));
                return Err(Error::Invalid(format!("the program has no variable {name:?} that can be changed{hint}")));
            };
            let (wanted, given) = (TensorType::of(&old), TensorType::of(&value));
            if wanted != given {
                return Err(Error::Invalid(format!("the variable {name:?} is {wanted}, but its new value is {given}")));
            }
            Ok((variable, value.copy_for_caller(old.device(), Intent::Unguarded)?.into_owned()?))
        };
        let checked: Vec<_> = values.into_iter().map(check).collect::<Result<_>>()?;
        checked.into_iter().for_each(|(variable, value)| variable.set(value));
        Ok(())
    }

    fn variables_by_name(&self) -> BTreeMap<String, Arc<Variable>> {
        let named = self.state.resources.all::<Variable>().into_iter().map(|(container, name, variable)| {
            let (container, name) = (String::from_utf8_lossy(&container), String::from_utf8_lossy(&name));
            (if container.is_empty() { name.into_owned() } else { format!("{container}:{name}") }, variable)
        });
        named.collect()
    }
}
