//! Joining concurrent calls of a function whose rows are independent, and giving each its own rows back.
//!
//! Each batch has a task. It waits until the batch is full or its time is up, and then for its turn to run; until it
//! runs, the batch takes more calls. If it fails, its calls run again one by one, so that one bad request fails no other.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use chainrt_net::rpc::{Refusal, encoding_work, off_the_reactor};
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};

use super::function::Function;
use crate::serve::{Batching, Context};
use crate::{Code, Tensor};

/// What the batchers of one version share.
pub(super) struct Scheduling {
    pub batching: Batching,
    /// A permit for each batch that may run.
    turns: Semaphore,
    context: Arc<Context>,
}

impl Scheduling {
    pub fn new(batching: Batching, context: &Arc<Context>) -> Arc<Self> {
        let turns = Semaphore::new(batching.max_running_batches.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS));
        Arc::new(Self { batching, turns, context: Arc::clone(context) })
    }
}

pub(super) struct Batcher {
    function: Arc<Function>,
    scheduling: Arc<Scheduling>,
    /// The batches that have not begun to run. Each has at least one call.
    waiting: Mutex<Vec<Batch>>,
}

struct Batch {
    calls: Vec<Call>,
    rows: usize,
    /// Wakes the batch's task early, and is how the task knows its batch.
    is_full: Arc<Notify>,
}

struct Call {
    inputs: Vec<Tensor>,
    /// The rows of the inputs that belong to this call. They are all, unless a request has been cut.
    rows: Range<usize>,
    since: Instant,
    answer: oneshot::Sender<Vec<Tensor>>,
}

impl Batcher {
    pub fn new(function: &Arc<Function>, scheduling: &Arc<Scheduling>) -> Arc<Self> {
        Arc::new(Self { function: Arc::clone(function), scheduling: Arc::clone(scheduling), waiting: Mutex::default() })
    }

    /// The outputs, or `None` if the call is to run by itself: it fits no batch, or its batch has failed.
    pub async fn call(self: &Arc<Self>, inputs: &[Tensor]) -> Result<Option<Vec<Tensor>>, Refusal> {
        let Batching { max_batch_size, max_split_rows, .. } = self.scheduling.batching;
        let rows = inputs.first().and_then(|input| input.shape().first().copied()).unwrap_or(0);
        let has_rows = inputs.iter().all(|input| input.shape().first() == Some(&rows));
        if !has_rows || !(1..=max_batch_size.max(max_split_rows)).contains(&rows) {
            return Ok(None);
        }
        let pieces = (0..rows).step_by(max_batch_size).map(|start| start..rows.min(start + max_batch_size));
        let answers = pieces.map(|rows| self.enqueue(inputs, rows)).collect::<Result<Vec<_>, _>>()?;
        let Ok(mut pieces) = try_join_all(answers).await else { return Ok(None) };
        if pieces.len() == 1 {
            return Ok(pieces.pop());
        }
        let whole = |outputs: &Vec<Tensor>| 0..outputs[0].shape()[0];
        Ok(join(&pieces.iter().map(|outputs| (&outputs[..], whole(outputs))).collect::<Vec<_>>()))
    }

    fn enqueue(
        self: &Arc<Self>,
        inputs: &[Tensor],
        rows: Range<usize>,
    ) -> Result<oneshot::Receiver<Vec<Tensor>>, Refusal> {
        let batching = &self.scheduling.batching;
        let is_alike = |batch: &Batch| {
            batch.calls[0]
                .inputs
                .iter()
                .zip(inputs)
                .all(|(a, b)| a.dtype() == b.dtype() && a.shape()[1..] == b.shape()[1..])
        };
        let mut waiting = self.waiting.lock();
        let has_room = |batch: &Batch| batch.rows + rows.len() <= batching.max_batch_size && is_alike(batch);
        let batch = match waiting.iter().position(has_room) {
            Some(index) => &mut waiting[index],
            None => {
                let earlier =
                    waiting.iter().filter(|batch| is_alike(batch)).inspect(|batch| batch.is_full.notify_one()).count();
                if batching.max_waiting_batches.is_some_and(|limit| earlier >= limit) {
                    return Err(Refusal::new(Code::Unavailable, format!("the queue is full, with {earlier} batches")));
                }
                let is_full = Arc::new(Notify::new());
                tokio::spawn(Arc::clone(self).wait_and_run(Arc::clone(&is_full)));
                waiting.push_mut(Batch { calls: Vec::new(), rows: 0, is_full })
            }
        };
        batch.rows += rows.len();
        if batch.rows == batching.max_batch_size {
            batch.is_full.notify_one();
        }
        let (answer, receiver) = oneshot::channel();
        batch.calls.push(Call { inputs: inputs.to_vec(), rows, since: Instant::now(), answer });
        Ok(receiver)
    }

    async fn wait_and_run(self: Arc<Self>, is_full: Arc<Notify>) {
        let Scheduling { batching, turns, context } = &*self.scheduling;
        if !batching.timeout.is_zero() {
            let _ = tokio::time::timeout(batching.timeout, is_full.notified()).await;
        }
        let _turn = turns.acquire().await;
        let mut calls = {
            let mut waiting = self.waiting.lock();
            let own = waiting.iter().position(|batch| Arc::ptr_eq(&batch.is_full, &is_full));
            waiting.remove(own.expect("only its task removes a batch")).calls
        };
        calls.retain(|call| !call.answer.is_closed());
        if !calls.is_empty() {
            context.metrics.count_batch(&batching.pool_name, calls.iter().map(|call| call.since.elapsed()));
            self.run(calls).await;
        }
    }

    /// A call that gets no answer runs again by itself.
    async fn run(&self, mut calls: Vec<Call>) -> Option<()> {
        let mut parts: Vec<_> = calls.iter().map(|call| (&call.inputs[..], call.rows.clone())).collect();
        let real: usize = calls.iter().map(|call| call.rows.len()).sum();
        let given =
            self.scheduling.batching.padded_sizes.iter().copied().filter(|&size| size >= real).min().unwrap_or(real);
        let first = calls[0].rows.start;
        parts.resize(parts.len() + given - real, (&calls[0].inputs[..], first..first + 1));
        let inputs = join(&parts)?;
        let outputs = tokio::select! {
            biased;
            outputs = self.function.call(inputs) => outputs.ok()?,
            // A batch is cancelled when the last of its requests is.
            _ = join_all(calls.iter_mut().map(|call| call.answer.closed())) => return None,
        };
        if outputs.iter().any(|output| output.shape().first() != Some(&given)) {
            return None;
        }
        let mut start = 0;
        for Call { rows, answer, .. } in calls {
            let _ = answer.send(join(&[(&outputs, start..start + rows.len())])?);
            start += rows.len();
        }
        Some(())
    }
}

/// Each part is a list of tensors and some of their rows. The result joins the first tensors, the second, and so on.
fn join(parts: &[(&[Tensor], Range<usize>)]) -> Option<Vec<Tensor>> {
    let row_count = |tensors: &[Tensor]| tensors[0].shape()[0];
    if let [(only, rows)] = parts
        && rows.len() == row_count(only)
    {
        return Some(only.to_vec());
    }
    let work = parts.iter().map(|(tensors, rows)| encoding_work(tensors) / row_count(tensors) * rows.len()).sum();
    let column = |index: usize| {
        let column: Vec<_> = parts.iter().map(|(tensors, rows)| (&tensors[index], rows.clone())).collect();
        Tensor::join_rows(&column).ok()
    };
    off_the_reactor(work, || (0..parts[0].0.len()).map(column).collect())
}
