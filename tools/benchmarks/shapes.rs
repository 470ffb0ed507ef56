//! What a new sequence length costs: `cargo run --release --example shapes MODEL`.
//!
//! The model's inputs must all be `i32[?, ?]`. Each length is called three times. The first call is timed against the
//! third, since the second pays for what the first has pushed out of the caches.

use std::time::Instant;

use chainrt::{Program, Session, Tensor};

/// More lengths than a region keeps schedules for, so that each is new again in the next round.
const LENGTHS: std::ops::Range<usize> = 4..84;
const ROUNDS: usize = 7;

fn resident_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes: f64 =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1024.0)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let program = Program::load(std::env::args().nth(1).ok_or("usage: shapes MODEL")?)?;
    let entry = program.default_entry().ok_or("the model has no default entry")?;
    let session = Session::new(&program)?;
    let time = |shape: [usize; 2]| -> chainrt::Result<f64> {
        let ones = Tensor::new(&shape, &vec![1; shape[0] * shape[1]])?;
        let start = Instant::now();
        session.call(entry.name(), vec![ones; entry.inputs().len()])?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };

    time([1, LENGTHS.end])?;
    let mut samples = Vec::new();
    for length in (0..ROUNDS).flat_map(|_| LENGTHS) {
        let [new, _, repeated] = [time([1, length])?, time([1, length])?, time([1, length])?];
        samples.push((length, new / repeated, repeated));
    }
    for lengths in [4..12, 12..32, 32..LENGTHS.end] {
        let within = || samples.iter().filter(|sample| lengths.contains(&sample.0));
        let ratio = median(within().map(|sample| sample.1).collect());
        let repeated = median(within().map(|sample| sample.2).collect());
        println!("lengths {lengths:?}: a new one takes {ratio:.2} times the {repeated:.2} ms of a repeated one");
    }

    // The shapes come in a scattered order, so that each hundred has small and large ones.
    for index in 0..1000 {
        let shape = index * 389 % 1000;
        time([1 + shape % 8, 2 + shape / 8])?;
        if index % 200 == 199 {
            println!("{} shapes: {:.0} MB resident", index + 1, resident_megabytes().unwrap_or(f64::NAN));
        }
    }
    println!("{} fusions, {} fallbacks", session.plan_fusions(), session.plan_fallbacks());
    Ok(())
}
