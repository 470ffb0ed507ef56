//! `batch_function`: concurrent calls wait in a queue, off every thread, and run as one.

mod batch;

use std::sync::Arc;
use std::time::Duration;

use chainrt_core::kernel::{Attrs, KernelResult, ensure};
use chainrt_core::tensor::{ByteString, DType, Tensor};
use parking_lot::Mutex;

use super::devices::on_host;
use crate::runtime::code::FunctionId;
use crate::runtime::{Deferred, Scheduler, StepContext, StepResult, Value, timer};

/// One op's attributes.
pub(crate) struct Policy {
    function: FunctionId,
    queue_name: ByteString,
    /// How many of the tensor operands are batched. The rest pass through.
    batched: usize,
    /// Whether the op has a chain as its first operand and result, as its form of 2021 does.
    has_chain: bool,
    /// The most rows of one call.
    max_rows: usize,
    /// The most rows that the function is given. It is less than `max_rows` only if calls may be split.
    full_rows: usize,
    padded_sizes: Vec<usize>,
    timeout: Duration,
}

/// One call.
struct Task {
    inputs: Vec<Tensor>,
    captured: Vec<Value>,
    deferred: Deferred,
}

impl Task {
    fn rows(&self) -> usize {
        self.inputs[0].shape()[0]
    }

    fn can_join(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Tensor, &Tensor)| a.dtype() == b.dtype() && a.shape()[1..] == b.shape()[1..];
        self.deferred.run().guard == other.deferred.run().guard
            && self.inputs.len() == other.inputs.len()
            && self.inputs.iter().zip(&other.inputs).all(is_alike)
    }
}

#[derive(Default)]
struct Queue {
    tasks: Vec<Task>,
    rows: usize,
    /// Counts the batches that have left, so that an alarm can tell whether its own has.
    number: u64,
}

impl Queue {
    fn take(&mut self) -> Vec<Task> {
        (self.rows, self.number) = (0, self.number + 1);
        std::mem::take(&mut self.tasks)
    }
}

impl Policy {
    pub fn new(attrs: &Attrs, function: FunctionId, has_chain: bool, tensors: usize) -> KernelResult<Self> {
        let (max_rows, allowed): (usize, Vec<usize>) =
            (attrs.get("max_batch_size")?, attrs.get_or("allowed_batch_sizes", Vec::new())?);
        let full_rows = allowed.last().copied().unwrap_or(max_rows);
        ensure!(max_rows > 0, "max_batch_size must be positive");
        ensure!(
            allowed.first() != Some(&0) && allowed.is_sorted_by(|a, b| a < b),
            "allowed_batch_sizes entries must be monotonically increasing"
        );
        ensure!(
            full_rows == max_rows || attrs.get_or("enable_large_batch_splitting", false)?,
            "final entry in allowed_batch_sizes must equal max_batch_size when enable_large_batch_splitting is False"
        );
        let batched = attrs.optional::<Vec<DType>>("Tin")?.map_or(tensors, |dtypes| dtypes.len());
        ensure!(
            (1..=tensors).contains(&batched),
            "Tin lists {batched} tensors, but must list from 1 to the op's {tensors}"
        );
        let names =
            ["container", "shared_name", "batching_queue"].map(|name| attrs.get_or(name, ByteString::default()));
        let names: Vec<ByteString> = names.into_iter().collect::<KernelResult<_>>()?;
        Ok(Self {
            function,
            queue_name: format!("{function:?} {has_chain} {names:?}").as_str().into(),
            batched,
            has_chain,
            max_rows,
            full_rows,
            padded_sizes: if attrs.get_or("disable_padding", false)? { Vec::new() } else { allowed },
            timeout: Duration::from_micros(attrs.get::<usize>("batch_timeout_micros")? as u64),
        })
    }
}

/// Puts the step in its queue, and starts any batch that this completes.
pub(crate) fn enqueue(cx: &mut StepContext<'_>, policy: &Arc<Policy>) -> StepResult {
    let mut operands = cx.operands.take_from(policy.has_chain.into());
    let captured = operands.split_off(policy.batched);
    let inputs = operands.into_iter().map(|input| on_host(cx.run, cx.op, input.into_tensor()));
    let inputs: Vec<Tensor> = inputs.collect::<StepResult<_>>()?;
    if inputs.iter().any(|input| input.rank() == 0) {
        return Err("Batching input tensors must have at least one dimension.".into());
    }
    let rows = inputs[0].shape()[0];
    if inputs.iter().any(|input| input.shape()[0] != rows) {
        return Err(
            "Batching input tensors supplied in a given op invocation must have equal 0th-dimension size.".into()
        );
    }
    if rows > policy.max_rows {
        return Err(format!("Task size {rows} is larger than maximum input batch size {}", policy.max_rows).into());
    }
    let shared: Arc<Mutex<Queue>> =
        cx.run.state.queues.get_or_create(&ByteString::default(), &policy.queue_name, Mutex::default);
    let (task, mut queue) = (Task { inputs, captured, deferred: cx.defer() }, shared.lock());
    let must_wait =
        queue.tasks.first().is_some_and(|first| !first.can_join(&task) || queue.rows + rows > policy.max_rows);
    let earlier = must_wait.then(|| queue.take());
    queue.rows += rows;
    queue.tasks.push(task);
    let full = (queue.rows >= policy.full_rows).then(|| queue.take());
    let needs_alarm = (queue.tasks.len() == 1).then_some(queue.number);
    drop(queue);
    for tasks in earlier.into_iter().chain(full) {
        batch::run(Arc::clone(policy), tasks, cx.scheduler);
    }
    if let Some(number) = needs_alarm {
        send_at_timeout(shared, number, Arc::clone(policy));
    }
    Ok(())
}

/// A batch also leaves early if one of its callers is cancelled, who then need not wait for the timeout.
fn send_at_timeout(queue: Arc<Mutex<Queue>>, number: u64, policy: Arc<Policy>) {
    let watched = Arc::clone(&queue);
    let is_moot = move || {
        let queue = watched.lock();
        queue.number != number || queue.tasks.iter().any(|task| task.deferred.run().is_cancelled())
    };
    timer::after_or_when(policy.timeout, is_moot, move || {
        let tasks =
            Some(queue.lock()).filter(|queue| queue.number == number).map(|mut queue| queue.take()).unwrap_or_default();
        if let Some(host) = tasks.first().map(|task| Arc::clone(&task.deferred.run().state.host)) {
            Scheduler::spawn(&host, |scheduler| batch::run(policy, tasks, scheduler));
        }
    });
}
