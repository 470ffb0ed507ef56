//! Waiting for the models of a new config.

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::select_all;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::serve::{Context, ModelConfig};
use crate::{Error, Result};

/// What a model's thread has made of an order.
pub(super) enum Standing {
    /// Its folder has no version yet. Another report follows once it has one.
    Empty,
    Available,
    /// A version that was asked for has failed. Others may be available.
    Failed {
        error: Error,
        can_serve: bool,
    },
}

pub(super) type Report = UnboundedSender<Standing>;

/// The models that are new in a config, or whose versions it changes.
#[derive(Default)]
pub(in crate::serve) struct Progress(Vec<Awaited>);

struct Awaited {
    name: String,
    base_path: PathBuf,
    reports: UnboundedReceiver<Standing>,
}

impl Awaited {
    /// The first report that is not [`Standing::Empty`], as a result.
    async fn outcome(mut self) -> Result<()> {
        loop {
            match self.reports.recv().await {
                Some(Standing::Empty) => {}
                Some(Standing::Available) => return Ok(()),
                Some(Standing::Failed { error, .. }) => return Err(error),
                None => return Err(Error::Invalid(format!("a later config has dropped the model {:?}", self.name))),
            }
        }
    }
}

impl Progress {
    pub(super) fn expect(&mut self, config: &ModelConfig) -> Report {
        let (report, reports) = unbounded_channel();
        self.0.push(Awaited { name: config.name.clone(), base_path: config.base_path.clone(), reports });
        report
    }

    /// Waits for all the models, and gives the first failure.
    pub async fn until_available(self) -> Result<()> {
        futures_util::future::join_all(self.0.into_iter().map(Awaited::outcome)).await.into_iter().collect()
    }

    /// Waits for a first report on each model. If none can serve then, it waits for any that has no version yet.
    pub async fn until_any_can_serve(self, context: Arc<Context>) -> Result<()> {
        let mut is_enough = self.0.is_empty();
        let mut failure = None;
        let mut empty = Vec::new();
        for mut model in self.0 {
            match model.reports.recv().await {
                Some(Standing::Empty) => empty.push(model),
                Some(Standing::Available | Standing::Failed { can_serve: true, .. }) => is_enough = true,
                Some(Standing::Failed { error, .. }) => failure = failure.or(Some(error)),
                None => {}
            }
        }
        let waits = context.options.wait_for_version && !context.options.poll_interval.is_zero();
        if let Some(model) = empty.first().filter(|_| !is_enough && !waits) {
            let message = "the folder has no saved_model.pb, and no numbered folder of a version";
            return Err(failure.unwrap_or_else(|| Error::format(&model.base_path, message)));
        }
        for Awaited { name, base_path, .. } in &empty {
            context.log(format_args!("note: waiting for a numbered version of {name:?} in {}", base_path.display()));
        }
        let mut outcomes: Vec<_> = empty.into_iter().map(|model| Box::pin(model.outcome())).collect();
        while !is_enough && !outcomes.is_empty() {
            let (outcome, _, others) = select_all(outcomes).await;
            outcomes = others;
            is_enough = outcome.is_ok();
            failure = failure.or(outcome.err());
        }
        failure.filter(|_| !is_enough).map_or(Ok(()), Err)
    }
}
