//! Running single ops at once, and differentiating what they compute.
//!
//! ```
//! use chainrt::Tensor;
//! use chainrt::eager::{self, EagerTensor, GradientTape};
//!
//! let x = EagerTensor::from(Tensor::new(&[3], &[1.0_f32, 2.0, 3.0])?);
//! let tape = GradientTape::new();
//! tape.watch(&x);
//! let y = {
//!     let _recording = tape.record()?;
//!     eager::call("Log", &[&(&x * &x)?])?
//! };
//! let gradients = tape.gradient(&[&y], &[&x])?;
//! assert_eq!(gradients[0].as_ref().unwrap().value().as_slice::<f32>().unwrap()[..2], [2.0, 1.0]);
//! # Ok::<(), chainrt::Error>(())
//! ```
//!
//! A [`GradientTape`], a [`ForwardAccumulator`] and a [`VariableWatcher`] see only the ops of the thread that started
//! their [`Recording`]. All of these may be dropped on any thread, also while it exits.

mod accumulator;
mod executor;
mod op;
mod recording;
mod tape;
mod tensor;
mod variable;

pub use accumulator::ForwardAccumulator;
pub use executor::configure;
pub use op::{Op, call, call_function};
pub use recording::Recording;
pub use tape::GradientTape;
pub use tensor::EagerTensor;
pub use variable::{Variable, VariableWatcher};

/// The ops that have a derivative rule, sorted and without `tf.`
pub fn differentiable_ops() -> Vec<&'static str> {
    crate::gradient::differentiable_ops()
}
