//! An entry of a version, with the forms of it that compute only some outputs.

use std::collections::HashMap;
use std::sync::Arc;

use chainrt_dialect::suggest;
use chainrt_net::rpc::{Refusal, abridged};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::batcher::{Batcher, Scheduling};
use super::function::Function;
use crate::kernel::TensorType;
use crate::{Code, Device, Diagnostic, Parameter, Session, Signature, Tensor};

/// The most sets of outputs that an entry is pruned for. Each has plans, and so packed weights, of its own.
const MAX_PRUNED_FORMS: usize = 8;

/// A form that the first call which needs it makes.
type PrunedForm = OnceCell<Option<Form>>;

pub(in crate::serve) struct Entry {
    pub signature: Signature,
    /// The method that the entry's `SignatureDef` states, if it has one.
    pub method: Option<String>,
    /// Why every call of it fails, if that is proved.
    pub defect: Option<Diagnostic>,
    whole: Form,
    /// The form for each set of outputs, by their positions. It is `None` where pruning would save nothing.
    pruned: Mutex<HashMap<Vec<usize>, Arc<PrunedForm>>>,
    scheduling: Option<Arc<Scheduling>>,
    is_batching: bool,
}

struct Form {
    function: Arc<Function>,
    batcher: Option<Arc<Batcher>>,
}

impl Form {
    fn new(function: Function, scheduling: Option<&Arc<Scheduling>>) -> Self {
        let function = Arc::new(function);
        Self { batcher: scheduling.map(|scheduling| Batcher::new(&function, scheduling)), function }
    }
}

impl Entry {
    pub(super) fn new(
        session: &Session,
        signature: &Signature,
        device: Device,
        method: Option<String>,
        defect: Option<Diagnostic>,
        scheduling: Option<Arc<Scheduling>>,
    ) -> Self {
        let function = Function { session: session.clone(), name: signature.name().to_owned(), device };
        let whole = Form::new(function, scheduling.as_ref());
        Self {
            signature: signature.clone(),
            method,
            defect,
            whole,
            pruned: Mutex::default(),
            scheduling,
            is_batching: false,
        }
    }

    /// Until this is called each request runs by itself, so that warming waits for no batch to fill.
    pub(super) fn begin_batching(&mut self) {
        self.is_batching = true;
    }

    /// The positions of the outputs that a filter names, in the order of the signature. No name means all.
    pub fn outputs_named(&self, filter: &[String]) -> Result<Vec<usize>, Refusal> {
        let outputs = self.signature.outputs();
        if filter.is_empty() {
            return Ok((0..outputs.len()).collect());
        }
        let mut positions = Vec::new();
        for name in filter {
            let refuse = |why| Err(Refusal::invalid(format!("{why}: {}", abridged(name))));
            match outputs.iter().position(|output| output.name() == name) {
                None => return refuse("output tensor alias not found in signature"),
                Some(position) if positions.contains(&position) => return refuse("duplicate output tensor alias"),
                Some(position) => positions.push(position),
            }
        }
        positions.sort_unstable();
        Ok(positions)
    }

    /// Puts named inputs in the order of the signature, with defaults for those that are left out.
    pub fn arrange(&self, given: impl IntoIterator<Item = (String, Tensor)>) -> Result<Vec<Tensor>, Refusal> {
        let mut inputs: Vec<_> = self.signature.inputs().iter().map(Parameter::omitted).collect();
        for (name, tensor) in given {
            inputs[input_index(&self.signature, &name)?] = Some(tensor);
        }
        complete(&self.signature, inputs)
    }

    /// Gives every output, on the host. Dropping the future cancels the call.
    pub async fn call(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Refusal> {
        self.call_form(&self.whole, inputs).await
    }

    /// As [`Self::call`], for just the outputs at the positions `wanted`.
    pub async fn call_for(&self, wanted: &[usize], inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Refusal> {
        if wanted.len() < self.signature.outputs().len()
            && let Some(cell) = self.cell_for(wanted)
            && let Some(form) = self.pruned_form(&cell, wanted).await
        {
            return self.call_form(form, inputs).await;
        }
        let outputs = self.call(inputs).await?;
        Ok(wanted.iter().map(|&position| outputs[position].clone()).collect())
    }

    fn cell_for(&self, wanted: &[usize]) -> Option<Arc<OnceCell<Option<Form>>>> {
        let mut pruned = self.pruned.lock();
        if !pruned.contains_key(wanted) && pruned.len() < MAX_PRUNED_FORMS {
            pruned.insert(wanted.to_vec(), Arc::default());
        }
        pruned.get(wanted).cloned()
    }

    async fn pruned_form<'a>(&self, cell: &'a Arc<OnceCell<Option<Form>>>, wanted: &[usize]) -> Option<&'a Form> {
        if !cell.initialized() {
            let names: Vec<String> =
                wanted.iter().map(|&position| self.signature.outputs()[position].name().to_owned()).collect();
            let (whole, scheduling) = (Arc::clone(&self.whole.function), self.scheduling.clone());
            let prune = move || Some(Form::new(whole.pruned(&names)?, scheduling.as_ref()));
            // The work has a task of its own, so that it is not begun anew when a request gives up on it.
            let cell = Arc::clone(cell);
            let fill = async move {
                _ = cell.get_or_init(async || tokio::task::spawn_blocking(prune).await.unwrap_or(None)).await
            };
            tokio::spawn(fill).await.ok()?;
        }
        cell.get()?.as_ref()
    }

    async fn call_form(&self, form: &Form, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Refusal> {
        let misfit = self.misfit(&inputs);
        // The proof of independent rows has assumed the stated types.
        if let Some(batcher) = form.batcher.as_ref().filter(|_| self.is_batching && misfit.is_none())
            && let Some(outputs) = batcher.call(&inputs).await?
        {
            return Ok(outputs);
        }
        form.function.call(inputs).await.map_err(|failure| {
            let is_of_an_op = failure.is_of_an_op;
            let mut refusal = failure.refusal;
            match misfit {
                Some(misfit) if is_of_an_op => {
                    return Refusal::new(refusal.code, format!("{}; {misfit}", refusal.message));
                }
                None if is_of_an_op && self.defect.is_some() && refusal.code != Code::Unimplemented => {
                    refusal.code = Code::Internal
                }
                _ => {}
            }
            refusal
        })
    }

    /// Describes the first input that has another type than the signature states.
    fn misfit(&self, inputs: &[Tensor]) -> Option<String> {
        inputs.iter().zip(self.signature.inputs()).find_map(|(input, parameter)| {
            let stated = parameter.ty().filter(|ty| !ty.admits(input) && !parameter.is_omitted(input))?;
            Some(format!(
                "the input {:?} is {}, where the signature has {stated}",
                parameter.name(),
                TensorType::of(input)
            ))
        })
    }
}

/// The position of a named input.
pub(in crate::serve) fn input_index(signature: &Signature, name: &str) -> Result<usize, Refusal> {
    signature.inputs().iter().position(|input| input.name() == name).ok_or_else(|| {
        let name = abridged(name);
        let hint = suggest::hint(name, signature.inputs().iter().map(|input| input.name()));
        Refusal::invalid(format!("there is no input {name:?} in {signature}{hint}"))
    })
}

/// All the inputs, if none is missing.
pub(in crate::serve) fn complete<T>(signature: &Signature, given: Vec<Option<T>>) -> Result<Vec<T>, Refusal> {
    let missing = |name: &str| Refusal::invalid(format!("the input {name:?} of {signature} is missing"));
    given.into_iter().zip(signature.inputs()).map(|(value, input)| value.ok_or_else(|| missing(input.name()))).collect()
}
