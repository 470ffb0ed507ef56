//! The tables that `run --profile` shows.

use std::fmt::Write;
use std::time::Duration;

use chainrt::Event;
use indexmap::IndexMap;

#[derive(Default)]
struct Totals {
    calls: usize,
    time: Duration,
    flops: f64,
    bytes: f64,
}

/// One table by op, in the order of the run, and then one by kind, the most expensive first.
pub(super) fn tables(events: &[Event], call: Duration) -> String {
    let by_op = totals(events, |event| {
        let fused = if event.op_count > 1 { format!(" and {} more", event.op_count - 1) } else { String::new() };
        format!("{}: {}{fused}", event.kernel, event.place.escape_debug())
    });
    let mut by_kind = totals(events, |event| event.kernel.to_owned());
    by_kind.sort_by(|_, a, _, b| b.time.cmp(&a.time));
    let (all, mut text) = (events.iter().map(|event| event.duration).sum::<Duration>().as_secs_f64(), String::new());
    for (heading, rows) in [("op", by_op), ("kind", by_kind)] {
        let _ = writeln!(text, "{:>10} {:>6} {:>8} {:>7} {:>6}  {heading}", "ms", "share", "GFLOP/s", "GB/s", "calls");
        for (name, Totals { calls, time, flops, bytes }) in rows {
            let seconds = time.as_secs_f64().max(1e-9);
            let [ms, share, gflops, gigabytes] =
                [seconds * 1e3, 100.0 * seconds / all.max(1e-9), flops / seconds / 1e9, bytes / seconds / 1e9];
            let _ = writeln!(text, "{ms:>10.3} {share:>5.1}% {gflops:>8.1} {gigabytes:>7.1} {calls:>6}  {name}");
        }
        text.push('\n');
    }
    text + &format!("{:.3} ms in kernels, in a call of {:.3} ms", all * 1e3, call.as_secs_f64() * 1e3)
}

fn totals(events: &[Event], name: impl Fn(&Event) -> String) -> IndexMap<String, Totals> {
    let mut rows = IndexMap::<String, Totals>::new();
    for event in events {
        let row = rows.entry(name(event)).or_default();
        (row.calls, row.time) = (row.calls + 1, row.time + event.duration);
        (row.flops, row.bytes) = (row.flops + event.flops as f64, row.bytes + event.bytes as f64);
    }
    rows
}
