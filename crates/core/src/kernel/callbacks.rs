//! The functions of the host that `tf.PyFunc` and its kin call.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use crate::error::KernelResult;
use crate::{ByteString, DType, Device, Tensor};

/// Functions by token, for `SessionOptions::callbacks`.
///
/// A callback runs on a thread of its own, under the transfer guard levels of the call, and may call a session itself.
/// An error or a panic fails its op. A call that is cancelled does not wait for it.
#[derive(Clone, Default)]
pub struct Callbacks(HashMap<ByteString, Callback>);

/// What a callback is given.
#[derive(Debug)]
#[non_exhaustive]
pub struct Invocation {
    /// On the host, unless [`Self::is_eager`].
    pub inputs: Vec<Tensor>,
    /// The dtypes that the results must have.
    pub result_dtypes: Vec<DType>,
    /// The device on which the op runs.
    pub device: Device,
    /// Whether the op is a `tf.EagerPyFunc`, whose inputs stay on its device.
    pub is_eager: bool,
}

#[doc(hidden)]
impl Invocation {
    pub fn new(inputs: Vec<Tensor>, result_dtypes: Vec<DType>, device: Device, is_eager: bool) -> Self {
        Self { inputs, result_dtypes, device, is_eager }
    }
}

#[derive(Clone)]
pub struct Callback {
    pub function: Arc<dyn Fn(Invocation) -> KernelResult<Vec<Tensor>> + Send + Sync>,
    pub has_results_copied: bool,
}

impl Callbacks {
    /// Adds a function, in the place of any other of its token. Its results are copied to the op's device, from
    /// wherever they are; to the transfer guard that is implicit.
    pub fn register(
        &mut self,
        token: &str,
        function: impl Fn(Invocation) -> KernelResult<Vec<Tensor>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.0.insert(token.into(), Callback { function: Arc::new(function), has_results_copied: true });
        self
    }

    /// As [`Self::register`], but a result that is not on the op's device is an error.
    pub fn register_without_copies(
        &mut self,
        token: &str,
        function: impl Fn(Invocation) -> KernelResult<Vec<Tensor>> + Send + Sync + 'static,
    ) -> &mut Self {
        self.0.insert(token.into(), Callback { function: Arc::new(function), has_results_copied: false });
        self
    }

    #[doc(hidden)]
    pub fn get(&self, token: &ByteString) -> Option<&Callback> {
        self.0.get(token)
    }
}

impl fmt::Debug for Callbacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
