//! One call of a session's function, from the host to its device and back.

use chainrt_net::rpc::{Refusal, off_the_reactor};

use crate::{Code, DType, Device, Error, RunOptions, Session, Tensor};

pub(super) struct Function {
    pub session: Session,
    pub name: String,
    pub device: Device,
}

pub(super) struct Failure {
    pub refusal: Refusal,
    /// Whether an op has failed by itself, and not through its device.
    pub is_of_an_op: bool,
}

impl Function {
    /// Shapes are left to the ops, as TensorFlow Serving's clients expect. Dropping the future cancels the call.
    #[allow(clippy::field_reassign_with_default, reason = "the server uses the library as other crates must")]
    pub async fn call(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>, Failure> {
        let mut options = RunOptions::default();
        options.any_shapes = true;
        let outputs = self.session.call_async(&self.name, moved(inputs, self.device)?, &options).await?;
        if let Some(dtype) = outputs.iter().map(Tensor::dtype).find(|it| [DType::Resource, DType::Variant].contains(it))
        {
            return Err(Refusal::new(Code::Unimplemented, format!("an output is {dtype}, which cannot be sent")).into());
        }
        Ok(moved(outputs, Device::HOST)?)
    }

    /// The function that computes just the `outputs`, unless that takes as many ops as all of them.
    pub fn pruned(&self, outputs: &[String]) -> Option<Self> {
        let outputs: Vec<&str> = outputs.iter().map(String::as_str).collect();
        let session = self.session.pruned(&self.name, &outputs).ok()?;
        let op_counts = |session: &Session| session.program().module().op_counts();
        (op_counts(&session) != op_counts(&self.session)).then(|| Self {
            session,
            name: self.name.clone(),
            device: self.device,
        })
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self { refusal, is_of_an_op: false }
    }
}

/// Only an op that rejects its operands blames the request.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let is_defect = error.is_about_a_device() || matches!(error, Error::Program(_));
        let is_of_an_op = !is_defect && matches!(error, Error::Run(_));
        let mut refusal = Refusal::from(error);
        refusal.code = match refusal.code {
            Code::Unimplemented => Code::Unimplemented,
            _ if is_defect => Code::Internal,
            // A client would take these to be about its own request, its token or the model's name.
            Code::Cancelled
            | Code::NotFound
            | Code::AlreadyExists
            | Code::PermissionDenied
            | Code::FailedPrecondition
            | Code::Aborted
            | Code::Unauthenticated => Code::Internal,
            code => code,
        };
        Self { refusal, is_of_an_op }
    }
}

/// The tensors on `device`. A copy that fails is never the fault of the request.
fn moved(tensors: Vec<Tensor>, device: Device) -> Result<Vec<Tensor>, Refusal> {
    if tensors.iter().all(|tensor| tensor.device() == device) {
        return Ok(tensors);
    }
    let copy = |tensor: &Tensor| if device == Device::HOST { tensor.device_get() } else { tensor.device_put(device) };
    // A device may keep a copy waiting for any length of time.
    let copies = off_the_reactor(usize::MAX, || tensors.iter().map(copy).collect::<crate::Result<_>>());
    copies.map_err(|error| Refusal::new(Code::Internal, error.to_string()))
}
