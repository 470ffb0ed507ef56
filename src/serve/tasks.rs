//! What can be asked of a signature. Classify and Regress are calls on a list of `tf.Example`s, with rules for the results.

use chainrt_core::memory::STRING_OVERHEAD;
use chainrt_core::protobuf;
use chainrt_net::rpc::{Refusal, abridged};
use prost::Message;

use super::protocol::InferenceTask;
use super::version::{Entry, Version};
use crate::kernel::TensorType;
use crate::{ByteString, Code, DType, Tensor};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Task {
    Predict,
    Classify,
    Regress,
}

/// The results of [`Task::Classify`] or [`Task::Regress`].
pub(super) enum Inference {
    Classes(Classes),
    /// A float for each example.
    Values(Tensor),
}

/// The classes of each example. Each tensor that there is has the shape `[examples, width]`.
pub(super) struct Classes {
    pub examples: usize,
    pub width: usize,
    labels: Option<Tensor>,
    scores: Option<Tensor>,
}

impl Classes {
    /// The label and the score of one class of one example. A part that the signature lacks is empty, or zero.
    pub fn get(&self, example: usize, class: usize) -> (&[u8], f32) {
        let index = example * self.width + class;
        let label =
            self.labels.as_ref().and_then(Tensor::as_slice::<ByteString>).map_or(&[][..], |labels| &labels[index]);
        (label, self.scores.as_ref().and_then(Tensor::as_slice).map_or(0.0, |scores| scores[index]))
    }
}

impl Inference {
    pub fn tensors(&self) -> Vec<Tensor> {
        match self {
            Self::Classes(classes) => classes.labels.iter().chain(&classes.scores).cloned().collect(),
            Self::Values(values) => vec![values.clone()],
        }
    }
}

impl Task {
    const ALL: [Self; 3] = [Self::Predict, Self::Classify, Self::Regress];

    pub fn method_name(self) -> &'static str {
        match self {
            Self::Predict => "tensorflow/serving/predict",
            Self::Classify => "tensorflow/serving/classify",
            Self::Regress => "tensorflow/serving/regress",
        }
    }

    fn of_method(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|task| task.method_name() == name)
    }

    /// Refuses a signature that states a method which is not this task's. Any of the three serves for Predict.
    pub fn check_method(self, stated: &str) -> Result<(), Refusal> {
        let message = || format!("the signature's method is {stated:?}, and not {:?}", self.method_name());
        match (self, Self::of_method(stated)) {
            (Self::Predict, Some(_)) => Ok(()),
            (Self::Predict, None) => Err(Refusal::new(Code::Internal, message())),
            (_, found) if found == Some(self) => Ok(()),
            _ => Err(Refusal::invalid(message())),
        }
    }

    /// Classifies or regresses a list of encoded examples.
    pub async fn run(self, entry: &Entry, examples: &Tensor) -> Result<Inference, Refusal> {
        let signature = &entry.signature;
        let position = |name| signature.outputs().iter().position(|output| output.name() == name);
        let (has_outputs, rule) = match (self, signature.outputs().len()) {
            (Self::Regress, count) => (count == 1 && position("outputs").is_some(), r#"one output, "outputs""#),
            (_, count) => (
                count <= 2 && position("classes").or(position("scores")).is_some(),
                r#"the outputs "classes", "scores" or both"#,
            ),
        };
        if !has_outputs || !matches!(signature.inputs(), [only] if only.name() == "inputs") {
            let name = signature.name();
            return Err(Refusal::invalid(format!(
                r#"for this request, the signature {name:?} needs one input, "inputs", and {rule}"#
            )));
        }
        let count = examples.len();
        let outputs = entry.call(vec![examples.clone()]).await?;
        let output =
            |name, dtype, is_fit: &dyn Fn(&[usize]) -> bool| match position(name).map(|position| &outputs[position]) {
                Some(tensor) if tensor.dtype() != dtype || !is_fit(tensor.shape()) => Err(Refusal::invalid(format!(
                    "the output {name:?} is {}, which does not suit {count} examples",
                    TensorType::of(tensor)
                ))),
                found => Ok(found.cloned()),
            };
        if self == Self::Regress {
            let values = output("outputs", DType::F32, &|shape| shape == [count] || shape == [count, 1])?;
            return Ok(Inference::Values(values.expect("the signature has it").reshaped(&[count])?));
        }
        let labels = output("classes", DType::String, &|shape| matches!(*shape, [rows, _] if rows == count))?;
        let is_like_labels = |shape: &[usize]| labels.as_ref().is_none_or(|labels| labels.shape() == shape);
        let scores = output("scores", DType::F32, &|shape| {
            matches!(*shape, [rows, _] if rows == count) && is_like_labels(shape)
        })?;
        let width = labels.as_ref().or(scores.as_ref()).map_or(0, |tensor| tensor.shape()[1]);
        Ok(Inference::Classes(Classes { examples: count, width, labels, scores }))
    }
}

/// What each task of a MultiInference is, and the entry that it calls.
pub(super) fn entries_of<'a>(version: &'a Version, tasks: &[InferenceTask]) -> Result<Vec<(Task, &'a Entry)>, Refusal> {
    let model = |task: &InferenceTask| task.model_spec.clone().unwrap_or_default();
    let first = model(tasks.first().ok_or_else(|| Refusal::invalid("the request has no task"))?);
    let mut entries: Vec<(Task, &Entry)> = Vec::new();
    for stated in tasks {
        let spec = model(stated);
        if spec.name != first.name {
            return Err(Refusal::invalid("all the tasks of a request must name the same model"));
        }
        let Some(task) = Task::of_method(&stated.method_name).filter(|&task| task != Task::Predict) else {
            let message = format!("Unsupported signature method_name: {}", abridged(&stated.method_name));
            return Err(Refusal::new(Code::Unimplemented, message));
        };
        let entry = version.entry(&spec.signature_name, task)?;
        if entries.iter().any(|(_, earlier)| std::ptr::eq(*earlier, entry)) {
            return Err(Refusal::invalid(format!("Duplicate evaluation of signature: {}", entry.signature.name())));
        }
        entries.push((task, entry));
    }
    Ok(entries)
}

/// The examples of an encoded `Input`, as a list of strings. `charge` is told of their memory before it is taken.
pub(super) fn examples_of(input: &[u8], charge: impl FnOnce(usize) -> Result<(), Refusal>) -> Result<Tensor, Refusal> {
    const WITH_CONTEXT: u32 = 2;
    let check =
        |message: &[u8]| <()>::decode(message).map_err(|error| Refusal::invalid(format!("in the input: {error}")));
    check(input)?;
    let list = protobuf::fields(input).filter(|field| field.tag <= WITH_CONTEXT).last();
    let (has_context, list) = list.map_or((false, &[][..]), |list| (list.tag == WITH_CONTEXT, list.value));
    check(list)?;
    let values = |tag| protobuf::fields(list).filter(move |field| field.tag == tag).map(|field| field.value);
    let context: Vec<u8> = values(2).filter(|_| has_context).flatten().copied().collect();
    with_context(&context, || values(1), charge)
}

/// Each encoded example after the `context`, which in the wire format merges the two.
pub(super) fn with_context<'a, I: Iterator<Item = &'a [u8]>>(
    context: &[u8],
    examples: impl Fn() -> I,
    charge: impl FnOnce(usize) -> Result<(), Refusal>,
) -> Result<Tensor, Refusal> {
    let size = |example: &[u8]| context.len() + example.len() + size_of::<ByteString>() + STRING_OVERHEAD;
    charge(examples().map(size).fold(0, usize::saturating_add))?;
    let count = examples().count();
    if count == 0 {
        return Err(Refusal::invalid("the input has no example"));
    }
    let mut tensor = Tensor::zeros(DType::String, &[count])?;
    for (slot, example) in tensor.as_mut_slice().expect("the tensor is new").iter_mut().zip(examples()) {
        *slot = ByteString::try_new(&[context, example].concat())?;
    }
    Ok(tensor)
}
