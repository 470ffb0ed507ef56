//! What an op gives when it must wait for something outside the program.

use futures_util::future::BoxFuture;

use super::KernelResult;
use crate::Tensor;

/// Tells work that outlives its op, such as an RPC, that the run which started it was cancelled.
pub type CancellationToken = tokio_util::sync::CancellationToken;

/// What a kernel that may wait has started.
pub enum Wait {
    Over(Vec<Tensor>),
    /// The results come from a future, which is dropped if the run is cancelled.
    For(BoxFuture<'static, KernelResult<Vec<Tensor>>>),
}

impl Wait {
    pub fn on(future: impl Future<Output = KernelResult<Vec<Tensor>>> + Send + 'static) -> Self {
        Self::For(Box::pin(future))
    }
}
