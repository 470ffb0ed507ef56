//! The functions that a model's nodes can name.

use std::rc::Rc;

use chainrt_core::kernel::KernelTable;
use foldhash::HashMap;
use prost::bytes::Bytes;

use super::error::{ImportError, Imported, refuse};
use super::graph::Function;
use super::graph_def;
use super::proto::OpDef;

enum Definition {
    Serialized(Bytes),
    Ready(Rc<Function>),
    /// The error matters only if the function is called.
    Unreadable(ImportError),
}

#[derive(Default)]
pub(super) struct Library {
    definitions: HashMap<String, Definition>,
    result_names: HashMap<String, Vec<String>>,
}

impl Library {
    pub fn contains(&self, name: &str) -> bool {
        self.definitions.contains_key(name)
    }

    pub fn add_serialized(&mut self, signature: OpDef, function_def: Bytes) {
        self.result_names.insert(signature.name.clone(), signature.output_arg.into_iter().map(|it| it.name).collect());
        self.definitions.insert(signature.name, Definition::Serialized(function_def));
    }

    pub fn add_unreadable(&mut self, name: String, error: ImportError) {
        self.definitions.insert(name, Definition::Unreadable(error));
    }

    /// The names of a function's results, by which its callers refer to them.
    pub fn result_names(&self, function: &str) -> Option<&[String]> {
        self.result_names.get(function).map(Vec::as_slice)
    }

    /// Gives the function's name, which has a number added if it was taken.
    pub fn add(&mut self, mut function: Function) -> String {
        while self.contains(&function.name) {
            function.name = format!("{}_{}", function.name, self.definitions.len());
        }
        let name = function.name.clone();
        self.definitions.insert(name.clone(), Definition::Ready(Rc::new(function)));
        name
    }

    pub fn get(&mut self, name: &str, kernels: &KernelTable) -> Imported<Rc<Function>> {
        let function = match self.definitions.get_mut(name) {
            Some(Definition::Unreadable(error)) => {
                // An error cannot be cloned, so any later caller gets its text.
                let text = ImportError::Model(error.to_string());
                return Err(std::mem::replace(error, text));
            }
            Some(Definition::Ready(function)) => return Ok(Rc::clone(function)),
            Some(Definition::Serialized(bytes)) => Rc::new(graph_def::function(bytes.clone(), kernels, self)?),
            None => refuse!("the function {name:?} is called, but the model's library lacks it"),
        };
        self.definitions.insert(name.to_owned(), Definition::Ready(Rc::clone(&function)));
        Ok(function)
    }
}
