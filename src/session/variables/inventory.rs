//! A session's variables and tables, and the names that they are saved under.
//!
//! They are found from the program's ops, so a session that has yet to be called has the same names as one that has.

use chainrt_core::kernel::{ANONYMOUS_RESOURCE, Attrs, Dim, TensorType};
use chainrt_core::tensor::Object;
use chainrt_ops::Variable;
use foldhash::{HashMap, HashSet};

use super::{VARIABLE, once_name, part, slot_name};
use crate::runtime::Value;
use crate::runtime::instructions::{Declaration, Once};
use crate::{ByteString, DType, Device, Session, Tensor};

/// A variable or a table.
#[derive(Clone)]
pub(super) struct Resource {
    pub name: String,
    pub handle: Tensor,
    /// The name without a device.
    pub plain_name: String,
    /// The devices that its ops ask for. They are several if placement has brought them together.
    devices: Vec<Device>,
    /// The first `dtype` that its ops state.
    pub dtype: Option<DType>,
    /// Each `shape` that its ops state, which is `None` for an unknown rank.
    shapes: Vec<Option<Vec<Dim>>>,
}

impl Resource {
    fn new(name: String, handle: Tensor) -> Self {
        Self { plain_name: name.clone(), name, handle, devices: Vec::new(), dtype: None, shapes: Vec::new() }
    }

    pub fn variable(&self) -> Option<&Variable> {
        Variable::of(&self.handle).ok()
    }

    /// The name with each of the devices.
    pub fn placed_names(&self) -> impl Iterator<Item = String> {
        self.devices.iter().map(|device| format!("{}@{device}", self.plain_name))
    }

    /// The types that the program declares for a variable of this dtype.
    pub fn declared_types(&self, dtype: DType) -> impl Iterator<Item = TensorType> {
        self.shapes.iter().map(move |shape| match shape {
            Some(dims) => TensorType::new(dtype, dims.iter().copied()),
            None => TensorType::unranked(dtype),
        })
    }

    /// Whether the declared shapes allow `value`, or `None` if there are none.
    pub fn admits(&self, value: &Tensor) -> Option<bool> {
        (!self.shapes.is_empty()).then(|| self.declared_types(value.dtype()).any(|ty| ty.admits(value)))
    }

    fn add(&mut self, declaration: &Declaration) {
        let attrs = &declaration.kernel.attrs;
        self.dtype = self.dtype.or(attrs.get("dtype").ok());
        self.shapes.extend(attrs.get("shape").ok().filter(|shape| !self.shapes.contains(shape)));
        if !self.devices.contains(&declaration.device) {
            self.devices.push(declaration.device);
        }
    }
}

#[derive(Default)]
pub(super) struct Inventory {
    pub resources: Vec<Resource>,
    by_address: HashMap<usize, usize>,
    /// The names that are taken.
    names: HashSet<String>,
}

impl Inventory {
    pub fn of(session: &Session) -> Self {
        let mut inventory = Self::default();
        inventory.add_declared(session);
        inventory.add_anonymous(session);
        inventory
    }

    pub fn find(&self, object: &Object) -> Option<&Resource> {
        self.by_address.get(&object.address()).map(|&index| &self.resources[index])
    }

    /// The name of the variable or table that `value` is the handle of. An anonymous one is named after `holder`.
    pub fn name_of(&mut self, value: &Tensor, holder: &str) -> Option<String> {
        let object = sole_handle(value)?;
        if self.find(object).is_none() && object.get::<Variable>().is_some() {
            self.add_variable(part(holder, VARIABLE), value.clone());
        }
        self.find(object).map(|resource| resource.name.clone())
    }

    /// Adds a variable that no op names.
    pub fn add_variable(&mut self, name: String, handle: Tensor) {
        let name = self.unused(name);
        self.by_address.insert(address(&handle), self.resources.len());
        self.resources.push(Resource::new(name, handle));
    }

    fn add_declared(&mut self, session: &Session) {
        let mut declarations = session.state.code.state.declarations(&session.state, session.environment());
        declarations.retain(|declaration| *text(&declaration.kernel.attrs, "shared_name") != *ANONYMOUS_RESOURCE);
        // Variables come first, so that one keeps its name if a table has the same.
        declarations.sort_by_key(|declaration| Variable::of(&declaration.handle).is_err());
        let mut plain_names = HashMap::default();
        let mut counts: HashMap<String, usize> = HashMap::default();
        for declaration in &declarations {
            let handle = &declaration.handle;
            let index = *self.by_address.entry(address(handle)).or_insert(self.resources.len());
            if index == self.resources.len() {
                let name = self.plain_name(declaration, &mut plain_names);
                *counts.entry(name.clone()).or_default() += 1;
                self.resources.push(Resource::new(name, handle.clone()));
            }
            self.resources[index].add(declaration);
        }
        for index in 0..self.resources.len() {
            let resource = &self.resources[index];
            let placed = resource.placed_names().next().filter(|_| counts[&resource.plain_name] > 1);
            if let Some(placed) = placed {
                self.resources[index].name = self.unused(placed);
            }
        }
    }

    /// `known` holds the names given so far, by whether they are of variables, their container and `shared_name`.
    fn plain_name(
        &mut self,
        declaration: &Declaration,
        known: &mut HashMap<(bool, ByteString, ByteString), String>,
    ) -> String {
        let is_variable = Variable::of(&declaration.handle).is_ok();
        let container = text(&declaration.kernel.attrs, "container");
        let name = text(&declaration.kernel.attrs, "shared_name");
        if name.is_empty() && !is_variable {
            return self.unused(declaration.key.map_or_else(|| "table".to_owned(), |key| format!("table={key}")));
        }
        let joined = if container.is_empty() { name.to_vec() } else { [&container[..], b":", &name].concat() };
        let joined = String::from_utf8_lossy(&joined).into_owned();
        known.entry((is_variable, container, name)).or_insert_with(|| self.unused(joined)).clone()
    }

    /// Adds the anonymous variables whose handles are in slots, or among the results of a `tfrt.once`.
    fn add_anonymous(&mut self, session: &Session) {
        let state = &session.state;
        for (&index, &slot) in &state.code.state.slots {
            if let Some(stored) = state.get(slot) {
                self.name_of(&stored.tensor, &slot_name(index));
            }
        }
        for (function, &slot) in &state.code.state.once {
            let Some(once) = state.get(slot) else { continue };
            let Once::Done { results, .. } = &*once.lock() else { continue };
            let name = once_name(session.program.functions()[function.0].name());
            for (position, result) in results.iter().enumerate() {
                if let Value::Tensor(tensor) = result {
                    self.name_of(tensor, &part(&name, position));
                }
            }
        }
    }

    /// Takes `name`, or if something else has it, the first free one of `name~2`, `name~3`, ...
    fn unused(&mut self, name: String) -> String {
        let mut candidate = name.clone();
        let mut number = 1;
        while !self.names.insert(candidate.clone()) {
            number += 1;
            candidate = format!("{name}~{number}");
        }
        candidate
    }
}

fn text(attrs: &Attrs, name: &str) -> ByteString {
    attrs.get(name).unwrap_or_default()
}

fn sole_handle(value: &Tensor) -> Option<&Object> {
    (value.dtype() == DType::Resource && value.rank() == 0).then(|| &value.values::<Object>()[0])
}

fn address(handle: &Tensor) -> usize {
    sole_handle(handle).map_or(0, Object::address)
}
