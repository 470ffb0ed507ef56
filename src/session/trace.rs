//! A profile's events in the JSON format of Chrome's tracer, which Perfetto opens.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::json;

use crate::{Event, Profile};

impl Profile {
    /// Removes the events so far, and writes them as a trace that [Perfetto](https://ui.perfetto.dev) opens. Each
    /// device is a process there, with a lane for each thread that gave it work.
    pub fn write_trace(&self, mut out: impl Write) -> io::Result<()> {
        let mut events = self.take_events();
        events.sort_by_key(|event| event.start);
        let lanes: BTreeSet<_> = events.iter().map(|event| (event.device, event.thread)).collect();
        let devices: Vec<_> = events.iter().map(|event| event.device).collect::<BTreeSet<_>>().into_iter().collect();
        // Perfetto takes a thread's id to be unique among all processes, and 0 to be the idle task.
        let ids = |device, thread| {
            let process = devices.partition_point(|&other| other < device) + 1;
            (process, process << 16 | thread)
        };
        let names = lanes.iter().flat_map(|&(device, thread)| {
            let (pid, tid) = ids(device, thread);
            [("process_name", device.to_string()), ("thread_name", format!("thread {thread}"))]
                .map(|(what, name)| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}))
        });
        let slices = events.iter().map(|Event { kernel, place, op_count, start, duration, thread, device, flops, bytes }| {
            let ((pid, tid), [ts, dur]) = (ids(*device, *thread), [start, duration].map(|time| time.as_nanos() as f64 / 1e3));
            let args = json!({"place": place, "ops": op_count, "flops": flops, "bytes": bytes});
            json!({"ph": "X", "name": kernel, "cat": "op", "ts": ts, "dur": dur, "pid": pid, "tid": tid, "args": args})
        });
        out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
        for (index, entry) in names.chain(slices).enumerate() {
            write!(out, "{}\n{entry}", if index == 0 { "" } else { "," })?;
        }
        out.write_all(b"\n]}\n")
    }
}
