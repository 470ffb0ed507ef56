//! From a session's state to named tensors.

use std::collections::BTreeMap;
use std::sync::Arc;

use chainrt_core::device::transfer::Intent;
use chainrt_core::error::{Error, Result};
use chainrt_core::kernel::Context;
use chainrt_core::tensor::Object;
use chainrt_data_ops::Table;
use chainrt_ops::{TensorList, Variable, is_tensor_array};

use super::inventory::{Inventory, Resource};
use super::{
    DESTROYED, ELEMENT_DTYPE, ELEMENT_SHAPE, HANDLE, KEYS, LIST, RESHAPED, VALUES, once_name, part, slot_name,
};
use crate::runtime::Value;
use crate::runtime::code::FunctionId;
use crate::runtime::instructions::Once;
use crate::{ByteString, DType, Device, Session, Tensor};

pub(super) fn save(session: &Session) -> Result<Vec<(String, Tensor)>> {
    let state = &session.state;
    let mut inventory = Inventory::of(session);
    let mut saver = Saver::new(&mut inventory, Intent::Get);
    for (&index, &slot) in &state.code.state.slots {
        if let Some(stored) = state.get(slot) {
            saver.kept(&slot_name(index), &stored.tensor, stored.is_from_call)?;
        }
    }
    for (&function, &slot) in &state.code.state.once {
        if let Some(once) = state.get(slot) {
            saver.once(session, function, &once.lock())?;
        }
    }
    let cx = Context::new(session.environment(), &[]);
    // Saving a value may add an anonymous variable to the end of the list.
    let mut next = 0;
    while let Some(resource) = saver.inventory.resources.get(next).cloned() {
        match resource.variable() {
            Some(variable) => saver.variable(&resource, variable)?,
            None => saver.table(&cx, &resource.name, Table::of(&resource.handle)?)?,
        }
        next += 1;
    }
    Ok(saver.saved.into_iter().collect())
}

pub(super) struct Saver<'a> {
    inventory: &'a mut Inventory,
    /// What the transfer guard is told of copies to the host.
    intent: Intent,
    pub saved: BTreeMap<String, Tensor>,
}

impl<'a> Saver<'a> {
    pub fn new(inventory: &'a mut Inventory, intent: Intent) -> Self {
        Self { inventory, intent, saved: BTreeMap::new() }
    }

    fn put(&mut self, name: String, tensor: Tensor) -> Result<()> {
        if self.saved.contains_key(&name) {
            return Err(Error::Invalid(format!("two pieces of state would be saved as {name:?}; rename one")));
        }
        self.saved.insert(name, tensor);
        Ok(())
    }

    /// Saves any value. A handle or a variant that has no other form is listed as it is.
    pub fn value(&mut self, name: &str, value: &Tensor) -> Result<()> {
        if let Some(target) = self.inventory.name_of(value, name) {
            return self.put(part(name, HANDLE), Tensor::scalar(ByteString::from(target.as_str())));
        }
        if value.dtype() == DType::Variant
            && value.rank() == 0
            && let Ok(list) = TensorList::of(value)
        {
            return self.list(name, list);
        }
        self.put(name.to_owned(), value.copy_for_caller(Device::HOST, self.intent)?)
    }

    fn list(&mut self, name: &str, list: &TensorList) -> Result<()> {
        // As in TensorFlow's list ops, -1 is a size, a rank or a capacity that is not stated.
        let signed = |size: Option<usize>| size.and_then(|size| i64::try_from(size).ok()).unwrap_or(-1);
        let sizes = list.element.dims().map(|dims| dims.iter().map(|dim| signed(dim.get())).collect::<Vec<_>>());
        let shape = sizes.map_or(Ok(Tensor::scalar(-1_i64)), |sizes| Tensor::new(&[sizes.len()], &sizes))?;
        self.put(part(name, LIST), Tensor::new(&[2], &[Some(list.len()), list.capacity].map(signed))?)?;
        self.put(part(name, ELEMENT_DTYPE), Tensor::scalar(ByteString::from(list.element.dtype().name())))?;
        self.put(part(name, ELEMENT_SHAPE), shape)?;
        list.entries().try_for_each(|(position, item)| self.value(&part(name, position), item))
    }

    fn variable(&mut self, resource: &Resource, variable: &Variable) -> Result<()> {
        let name = &resource.name;
        let Some(value) = variable.get() else {
            return if variable.was_destroyed() {
                self.put(part(name, DESTROYED), Tensor::scalar(true))
            } else {
                Ok(())
            };
        };
        if !resource.admits(&value).unwrap_or(!variable.was_reshaped()) {
            self.put(part(name, RESHAPED), Tensor::scalar(true))?;
        }
        self.value(name, &value)
    }

    fn table(&mut self, cx: &Context<'_>, name: &str, table: &Table) -> Result<()> {
        if !table.needs_saving() {
            return Ok(());
        }
        let [keys, values] = table.read(|entries| entries.export(cx))?;
        self.put(part(name, KEYS), keys)?;
        self.put(part(name, VALUES), values)
    }

    /// Saves a value that is set once. If an initializer has set it, the next session's will too.
    fn kept(&mut self, name: &str, value: &Tensor, is_from_call: bool) -> Result<()> {
        let is_unlisted = |object: &Object| object.get::<Variable>().is_some() && self.inventory.find(object).is_none();
        let objects = value.as_slice::<Object>().unwrap_or_default();
        let leads_to_other_state = objects.iter().any(|object| is_tensor_array(object) || is_unlisted(object));
        if is_from_call || leads_to_other_state { self.value(name, value) } else { Ok(()) }
    }

    /// Saves that a function has run, since running it again might undo what was restored, and saves its results.
    fn once(&mut self, session: &Session, function: FunctionId, once: &Once) -> Result<()> {
        let &Once::Done { ref results, is_from_call } = once else { return Ok(()) };
        let is_opaque = |result: &Value| matches!(result, Value::Allocator(_) | Value::Opaque(_));
        let is_repeatable = results.iter().any(is_opaque) && session.program.leaves_no_trace(function);
        if is_repeatable || Value::last_fault(results).is_some() {
            return Ok(());
        }
        let name = once_name(session.program.functions()[function.0].name());
        for (position, result) in results.iter().enumerate() {
            let tensor = match result {
                Value::Chain => continue,
                Value::Tensor(_) | Value::HostTensor(_) => result.tensor().clone(),
                _ => Tensor::scalar(Object::new(Arc::new(result.clone()))),
            };
            self.kept(&part(&name, position), &tensor, is_from_call)?;
        }
        if is_from_call { self.put(name, Tensor::scalar(true)) } else { Ok(()) }
    }
}
