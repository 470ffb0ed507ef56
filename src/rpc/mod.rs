//! gRPC, as the RPC ops and the model server share it.

mod admission;
mod client;
mod listener;
mod service;
mod unary;
mod wire;

pub use admission::Limits;
pub(crate) use admission::{Framing, Gate, Refusal, Ticket, off_the_reactor};
pub(crate) use client::Client;
pub(crate) use listener::{Listener, bind};
pub(crate) use service::{Answer, Functions, Methods, routes};
pub(crate) use unary::unary;
pub(crate) use wire::{Method, to_proto};
