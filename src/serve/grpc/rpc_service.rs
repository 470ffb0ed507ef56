//! The entries of the latest versions as methods of `RpcService`, for TensorFlow's RPC client.
//!
//! A method is `MODEL/ENTRY`. The entries of the first model go by their own names.

use std::sync::Arc;

use chainrt_net::rpc::{Answer, Method, Methods, Ticket};

use crate::Tensor;
use crate::serve::metrics::Api;
use crate::serve::models::Choice;
use crate::serve::server::Shared;
use crate::serve::visit::Visit;

pub(super) struct Entries(pub Arc<Shared>);

impl Methods for Entries {
    fn list(&self) -> Vec<Method> {
        let mut methods = Vec::new();
        for (index, model) in self.0.models.configured().iter().enumerate() {
            let Ok(version) = model.version(Choice::Latest) else { continue };
            let prefix = if index == 0 { String::new() } else { format!("{}/", model.name) };
            let signatures = version.entries().map(|entry| &entry.signature);
            methods.extend(signatures.map(|it| Method::describing(&format!("{prefix}{}", it.name()), it, 0)));
        }
        methods
    }

    fn call(&self, method: &str, inputs: Vec<Tensor>, ticket: &Ticket) -> Option<Answer> {
        let models = self.0.models.configured();
        let qualified =
            models.iter().find_map(|model| Some((model, method.strip_prefix(&model.name)?.strip_prefix('/')?)));
        let (model, name) = qualified.or(models.first().map(|first| (first, method)))?;
        let visit = match Visit::begin(&self.0, Api::Grpc("Call"), &model.name, Choice::Latest, ticket) {
            Ok(visit) => visit,
            Err(refusal) => return Some(Box::pin(std::future::ready(Err(refusal)))),
        };
        visit.version.entry_named(name)?;
        let name = name.to_owned();
        Some(Box::pin(async move {
            let outcome = visit.version.entry_named(&name).expect("it has been found").call(inputs).await;
            visit.end(outcome)
        }))
    }
}
