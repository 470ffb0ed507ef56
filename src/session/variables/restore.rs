//! From named tensors to a session's state. Every change is checked and prepared before the first is made.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use chainrt_core::device::transfer::Intent;
use chainrt_core::error::{Error, KernelError, Result};
use chainrt_core::ir::signature::{Role, Signature};
use chainrt_core::kernel::{Context, Dim, TensorType};
use chainrt_data_ops::{Entries, Table};
use chainrt_dialect::limits::{MAX_NESTING, MAX_RANK};
use chainrt_dialect::suggest;
use chainrt_ops::{TensorList, Variable};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::inventory::{Inventory, Resource};
use super::save::Saver;
use super::{
    DESTROYED, ELEMENT_DTYPE, ELEMENT_SHAPE, HANDLE, KEYS, LIST, RESHAPED, VALUES, VARIABLE, once_name, part, slot_name,
};
use crate::runtime::instructions::{Once, Stored};
use crate::runtime::{Slot, Value};
use crate::{ByteString, DType, Device, Session, Tensor};

pub(super) fn restore(session: &Session, values: Vec<(String, Tensor)>) -> Result<()> {
    let on_host = |(name, value): (String, Tensor)| {
        let mut value = value.copy_for_caller(Device::HOST, Intent::Unguarded)?.into_owned()?;
        value.set_from_constants(false);
        Ok((name, value))
    };
    let inventory = Inventory::of(session);
    let mut restorer = Restorer {
        session,
        cx: Context::new(session.environment(), &[]),
        given: values.into_iter().map(on_host).collect::<Result<_>>()?,
        used: HashSet::default(),
        handles: handles_by_name(&inventory),
        inventory,
        changes: Vec::new(),
    };
    restorer.prepare()?;
    restorer.check_all_are_used()?;
    restorer.commit()
}

fn handles_by_name(inventory: &Inventory) -> HashMap<String, Tensor> {
    let mut handles = HashMap::default();
    // Later entries replace earlier ones, so a resource's own name counts most, and then the first of a plain name.
    for resource in inventory.resources.iter().rev() {
        let aliases = resource.placed_names().chain([resource.plain_name.clone()]);
        handles.extend(aliases.map(|name| (name, resource.handle.clone())));
    }
    handles.extend(inventory.resources.iter().map(|resource| (resource.name.clone(), resource.handle.clone())));
    handles
}

enum Change {
    Assign { handle: Tensor, value: Tensor, is_reshaped: bool },
    Destroy { handle: Tensor },
    Fill { handle: Tensor, entries: Entries },
    Store { slot: Slot<Stored>, tensor: Tensor },
    Finish { slot: Slot<Mutex<Once>>, results: Vec<Value> },
}

struct Restorer<'a> {
    session: &'a Session,
    cx: Context<'a>,
    given: BTreeMap<String, Tensor>,
    /// The given names that something has read.
    used: HashSet<String>,
    inventory: Inventory,
    /// The handle of each variable and table, under all its names.
    handles: HashMap<String, Tensor>,
    changes: Vec<Change>,
}

impl Restorer<'_> {
    fn prepare(&mut self) -> Result<()> {
        let session = self.session;
        for (&index, &slot) in &session.state.code.state.slots {
            self.slot(&slot_name(index), slot)?;
        }
        for (function, &slot) in &session.state.code.state.once {
            self.once(&session.program.functions()[function.0], slot)?;
        }
        // Reading a value may add an anonymous variable to the end of the list.
        let mut next = 0;
        while let Some(resource) = self.inventory.resources.get(next).cloned() {
            match (self.given_name(&resource)?, resource.variable()) {
                (Some(name), Some(variable)) => self.variable(&name, &resource, variable)?,
                (Some(name), None) => self.table(&name, &resource.handle)?,
                (None, _) => {}
            }
            next += 1;
        }
        Ok(())
    }

    fn check_all_are_used(&self) -> Result<()> {
        let Some(name) = self.given.keys().find(|name| !self.used.contains(*name)) else { return Ok(()) };
        let names = |resource: &Resource| match resource.variable() {
            Some(_) => vec![resource.name.clone()],
            None => [KEYS, VALUES].map(|it| part(&resource.name, it)).into(),
        };
        let known: Vec<_> = self.inventory.resources.iter().flat_map(names).collect();
        let hint = suggest::hint(name, known.iter().map(String::as_str));
        Err(Error::Invalid(format!("the program has no variable {name:?} that can be changed{hint}")))
    }

    fn commit(self) -> Result<()> {
        let state = &self.session.state;
        for change in self.changes {
            match change {
                Change::Assign { handle, value, is_reshaped } => {
                    let variable = Variable::of(&handle)?;
                    if is_reshaped {
                        variable.mark_reshaped();
                    }
                    variable.set(value);
                }
                Change::Destroy { handle } => _ = Variable::of(&handle)?.destroy(),
                Change::Fill { handle, entries } => Table::of(&handle)?.fill(&self.cx, entries),
                Change::Store { slot, tensor } => {
                    tensor.mark_as_weight();
                    state.set(slot, Stored { tensor, is_from_call: true });
                }
                Change::Finish { slot, results } => {
                    let mut once = state.get_or_init(slot, Mutex::default).lock();
                    // A function that a call has started meanwhile has steps that wait for it.
                    if !matches!(*once, Once::Running(_)) {
                        *once = Once::Done { results, is_from_call: true };
                    }
                }
            }
        }
        Ok(())
    }

    /// The name under which a resource is given. One without a device serves every device that has none of its own.
    fn given_name(&self, resource: &Resource) -> Result<Option<String>> {
        let is_given = |name: &String| match resource.variable() {
            Some(_) => self.given.contains_key(name) || self.has_any(name, &[HANDLE, LIST, DESTROYED]),
            None => self.has_any(name, &[KEYS, VALUES]),
        };
        let placed: Vec<_> = resource.placed_names().filter(is_given).collect();
        if let [first, second, ..] = &placed[..] {
            return Err(Error::Invalid(format!(
                "{first:?} and {second:?} cannot both be restored, because this session puts them on one device"
            )));
        }
        Ok([&resource.name].into_iter().chain(&placed).chain([&resource.plain_name]).find(|it| is_given(it)).cloned())
    }

    fn variable(&mut self, name: &str, resource: &Resource, variable: &Variable) -> Result<()> {
        let handle = resource.handle.clone();
        let Some(value) = self.value(name, 0)? else {
            if self.flag(&part(name, DESTROYED))? {
                self.changes.push(Change::Destroy { handle });
            }
            return Ok(());
        };
        let old = variable.get();
        let dtype = old.as_ref().map(Tensor::dtype).or(resource.dtype).unwrap_or(value.dtype());
        let value = requantized(value, dtype)?;
        let is_reshaped = self.flag(&part(name, RESHAPED))?;
        let has_right_shape = is_reshaped
            || old.as_ref().is_some_and(|old| old.shape() == value.shape())
            || resource.admits(&value).unwrap_or(old.is_none() || variable.was_reshaped());
        if value.dtype() != dtype || !has_right_shape {
            let wanted = resource.declared_types(dtype).next().or(old.as_ref().map(TensorType::of));
            let wanted = wanted.unwrap_or(TensorType::unranked(dtype));
            let given = TensorType::of(&value);
            return Err(Error::Invalid(format!("the variable {name:?} is {wanted}, but its new value is {given}")));
        }
        let value = value.copy_for_caller(handle.device(), Intent::Unguarded)?;
        self.changes.push(Change::Assign { handle, value, is_reshaped });
        Ok(())
    }

    fn table(&mut self, name: &str, handle: &Tensor) -> Result<()> {
        let table = Table::of(handle)?;
        let keys = self.require(&part(name, KEYS))?;
        let values = requantized(self.require(&part(name, VALUES))?, table.schema.value)?;
        let entries = table.entries_of(&self.cx, &keys, &values).map_err(|error| refusal(name, error))?;
        if !table.is_mutable()
            && table.size().is_some()
            && table.read(|old| old.export(&self.cx))? != entries.export(&self.cx)?
        {
            return Err(refusal(name, "the table is immutable, and has been filled with something else"));
        }
        self.changes.push(Change::Fill { handle: handle.clone(), entries });
        Ok(())
    }

    fn slot(&mut self, name: &str, slot: Slot<Stored>) -> Result<()> {
        let Some(value) = self.value(name, 0)? else { return Ok(()) };
        let state = &self.session.state;
        let Some(stored) = state.get(slot) else {
            let tensor = value.copy_for_caller(state.host.placement.default, Intent::Unguarded)?;
            self.changes.push(Change::Store { slot, tensor });
            return Ok(());
        };
        // Lists and handles can be compared only in their saved form.
        let mut saved = |value: &Tensor| {
            let mut saver = Saver::new(&mut self.inventory, Intent::Unguarded);
            saver.value(name, value).map(|()| saver.saved)
        };
        if saved(&stored.tensor)? != saved(&value)? {
            return Err(refusal(name, "a slot is set once, and this one has been set to something else"));
        }
        Ok(())
    }

    fn once(&mut self, function: &Signature, slot: Slot<Mutex<Once>>) -> Result<()> {
        let name = once_name(function.name());
        if !self.flag(&name)? {
            return Ok(());
        }
        let mut outputs = function.outputs().iter();
        let mut results = Vec::new();
        for (position, role) in function.result_roles.iter().enumerate() {
            let name = part(&name, position);
            let output = match role {
                Role::Chain => {
                    results.push(Value::Chain);
                    continue;
                }
                Role::Tensor => outputs.next(),
                Role::Allocator | Role::Other(_) => None,
            };
            let output = output.ok_or_else(|| refusal(&name, "that result is no tensor"))?;
            let value = self.value(&name, 0)?.ok_or_else(|| missing(&name))?;
            if let Some(ty) = output.ty().filter(|ty| !ty.admits(&value)) {
                return Err(refusal(&name, format_args!("it must be {ty}, but is {}", TensorType::of(&value))));
            }
            let device = if output.may_be_on_device { self.session.state.host.placement.default } else { Device::HOST };
            results.push(Value::Tensor(value.copy_for_caller(device, Intent::Unguarded)?));
        }
        self.changes.push(Change::Finish { slot, results });
        Ok(())
    }

    /// The value that [`Saver::value`] has saved as `name`, inside `depth` lists.
    fn value(&mut self, name: &str, depth: usize) -> Result<Option<Tensor>> {
        if let Some(value) = self.take(name) {
            Ok(Some(value))
        } else if self.has_any(name, &[HANDLE]) {
            self.handle(&part(name, HANDLE)).map(Some)
        } else if self.has_any(name, &[LIST]) {
            self.list(name, depth).map(Some)
        } else {
            Ok(None)
        }
    }

    fn handle(&mut self, name: &str) -> Result<Tensor> {
        let target = self.text(name)?;
        if let Some(handle) = self.handles.get(&target) {
            return Ok(handle.clone());
        }
        if !target.ends_with(&part("", VARIABLE)) {
            return Err(refusal(name, format_args!("the program has no variable or table {target:?}")));
        }
        let handle = Variable::default().into_handle(self.session.state.host.placement.default);
        self.inventory.add_variable(target.clone(), handle.clone());
        self.handles.insert(target, handle.clone());
        Ok(handle)
    }

    fn list(&mut self, name: &str, depth: usize) -> Result<Tensor> {
        if depth > MAX_NESTING {
            return Err(refusal(name, format_args!("lists are nested more than {MAX_NESTING} deep")));
        }
        let blame = |error: KernelError| refusal(name, error);
        let sizes = self.require(&part(name, LIST))?;
        let Some(&[len @ (0..), capacity @ (-1..)]) = sizes.as_slice::<i64>() else {
            return Err(refusal(&part(name, LIST), "it must be a length and a capacity, as i64"));
        };
        let mut list = TensorList::new(self.element_type(name)?);
        list.capacity = usize::try_from(capacity).ok();
        list.resize(usize::try_from(len).unwrap_or(usize::MAX)).map_err(blame)?;
        for position in self.item_positions(name).range(..list.len()) {
            let Some(item) = self.value(&part(name, position), depth + 1)? else { continue };
            let item = requantized(item, list.element.dtype())?;
            list.check_item(&item).map_err(blame)?;
            list.set(*position, item).map_err(blame)?;
        }
        Ok(list.into_tensor(&self.cx)?)
    }

    fn element_type(&mut self, list: &str) -> Result<TensorType> {
        let dtype = self.text(&part(list, ELEMENT_DTYPE))?.parse().map_err(|error| refusal(list, error))?;
        let name = part(list, ELEMENT_SHAPE);
        let shape = self.require(&name)?;
        match (shape.shape(), shape.as_slice::<i64>()) {
            ([], Some([-1])) => Ok(TensorType::unranked(dtype)),
            ([..=MAX_RANK], Some(sizes)) => Ok(TensorType::new(dtype, sizes.iter().copied().map(Dim::from_signed))),
            _ => Err(refusal(&name, "it must be a shape, as i64")),
        }
    }

    /// The positions of a list for which something is given. A list may be far longer than it has items.
    fn item_positions(&self, list: &str) -> BTreeSet<usize> {
        let prefix = part(list, "");
        let parts = self.given.range(prefix.clone()..).map_while(|(name, _)| name.strip_prefix(&prefix));
        parts.filter_map(|rest| rest.split('#').next()?.parse().ok()).collect()
    }

    fn has_any(&self, whole: &str, parts: &[&str]) -> bool {
        parts.iter().any(|it| self.given.contains_key(&part(whole, it)))
    }

    fn take(&mut self, name: &str) -> Option<Tensor> {
        let value = self.given.get(name)?;
        self.used.insert(name.to_owned());
        Some(value.clone())
    }

    fn require(&mut self, name: &str) -> Result<Tensor> {
        self.take(name).ok_or_else(|| missing(name))
    }

    fn flag(&mut self, name: &str) -> Result<bool> {
        let Some(flag) = self.take(name) else { return Ok(false) };
        match flag.as_slice() {
            Some(&[flag]) => Ok(flag),
            _ => Err(refusal(name, format_args!("it must be one bool, but is {}", TensorType::of(&flag)))),
        }
    }

    fn text(&mut self, name: &str) -> Result<String> {
        let text = self.require(name)?;
        match text.as_slice::<ByteString>() {
            Some([text]) => Ok(String::from_utf8_lossy(text).into_owned()),
            _ => Err(refusal(name, format_args!("it must be one string, but is {}", TensorType::of(&text)))),
        }
    }
}

/// Gives back a quantized `dtype` to the plain integers that NumPy holds in its place.
fn requantized(value: Tensor, dtype: DType) -> Result<Tensor> {
    if value.dtype() == dtype.stored_as() { value.cast(dtype) } else { Ok(value) }
}

fn refusal(name: &str, why: impl Display) -> Error {
    Error::Invalid(format!("cannot restore {name:?}: {why}"))
}

fn missing(name: &str) -> Error {
    refusal(name, "it is missing, though other parts of the same state are given")
}
