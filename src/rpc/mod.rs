//! gRPC, as the RPC ops and the model server share it.

mod admission;
mod client;
mod connections;
mod listener;
mod refusal;
mod service;
mod socket;
mod ticket;
mod unary;
mod wire;

pub use admission::Limits;
pub(crate) use admission::{Api, Framing, Gate};
pub(crate) use client::Client;
pub(crate) use listener::{Listener, Site, bind};
pub(crate) use refusal::{Refusal, abridged};
pub(crate) use service::{Answer, Functions, Methods, routes};
pub(crate) use ticket::{Reply, Ticket, encoding_work, off_the_reactor};
pub(crate) use unary::{reply, unary};
pub(crate) use wire::{Method, to_proto};
