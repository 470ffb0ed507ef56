//! The functions that a model's nodes can name.

use std::rc::Rc;

use foldhash::HashMap;
use prost::bytes::Bytes;

use super::error::{Imported, refuse};
use super::graph::Function;
use super::graph_def;
use crate::kernel::Kernels;

enum Definition {
    Serialized(Bytes),
    Ready(Rc<Function>),
}

#[derive(Default)]
pub(super) struct Library(HashMap<String, Definition>);

impl Library {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn add_serialized(&mut self, name: String, function_def: Bytes) {
        self.0.insert(name, Definition::Serialized(function_def));
    }

    /// Gives the function's name, which has a number added if it was taken.
    pub fn add(&mut self, mut function: Function) -> String {
        while self.contains(&function.name) {
            function.name = format!("{}_{}", function.name, self.0.len());
        }
        let name = function.name.clone();
        self.0.insert(name.clone(), Definition::Ready(Rc::new(function)));
        name
    }

    pub fn get(&mut self, name: &str, kernels: &Kernels) -> Imported<Rc<Function>> {
        let function = match self.0.get(name) {
            Some(Definition::Ready(function)) => return Ok(Rc::clone(function)),
            Some(Definition::Serialized(bytes)) => Rc::new(graph_def::function(bytes.clone(), kernels)?),
            None => refuse!("the function {name:?} is called, but the model's library lacks it"),
        };
        self.0.insert(name.to_owned(), Definition::Ready(Rc::clone(&function)));
        Ok(function)
    }
}
