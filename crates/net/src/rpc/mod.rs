//! gRPC, as the RPC ops and the model server share it.

mod admission;
mod client;
mod compression;
mod connections;
mod listener;
mod port;
mod refusal;
mod service;
mod socket;
mod ticket;
mod unary;
mod wire;

pub use admission::Limits;
pub use admission::{Api, Framing, Gate};
pub use client::Client;
pub use listener::{Listener, Site};
pub use port::TcpPort;
#[cfg(unix)]
pub use port::UnixPort;
pub use refusal::{Refusal, abridged};
pub use service::{Answer, Functions, Methods, routes};
pub use ticket::{Reply, Ticket, encoding_work, off_the_reactor};
pub use unary::{reply, unary};
pub use wire::{Method, to_proto, to_proto_with_content};
