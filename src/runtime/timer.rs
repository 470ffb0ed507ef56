//! One thread that waits for deadlines, so that no thread of the pool has to.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

type Action = Box<dyn FnOnce() + Send>;

struct Alarms {
    /// The number tells apart alarms of one instant.
    due: BTreeMap<(Instant, u64), Action>,
    next_number: u64,
    /// The process that has the thread. After a `fork` it is another.
    running_in: Option<u32>,
}

static ALARMS: Mutex<Alarms> = Mutex::new(Alarms { due: BTreeMap::new(), next_number: 0, running_in: None });
static EARLIER_ALARM: Condvar = Condvar::new();

/// An action that is still to come. Dropping this leaves it in place.
pub(crate) struct Alarm(Option<(Instant, u64)>);

impl Alarm {
    pub fn cancel(self) {
        let action = self.0.and_then(|key| ALARMS.lock().due.remove(&key));
        drop(action);
    }
}

/// Runs `action` after `delay`. It must be brief. A delay beyond what the clock can count never ends.
pub(crate) fn after(delay: Duration, action: impl FnOnce() + Send + 'static) -> io::Result<Alarm> {
    let Some(instant) = Instant::now().checked_add(delay) else { return Ok(Alarm(None)) };
    let mut alarms = ALARMS.lock();
    if alarms.running_in != Some(std::process::id()) {
        std::thread::Builder::new().name("chainrt-timer".to_owned()).spawn(watch)?;
        alarms.running_in = Some(std::process::id());
    }
    let key = (instant, alarms.next_number);
    alarms.next_number += 1;
    if alarms.due.first_key_value().is_none_or(|first| key < *first.0) {
        EARLIER_ALARM.notify_one();
    }
    alarms.due.insert(key, Box::new(action));
    Ok(Alarm(Some(key)))
}

/// Runs `action` after `delay`, or soon after `is_moot` turns true. If there can be no timer, `action` is dropped.
pub(crate) fn after_or_when(
    delay: Duration,
    is_moot: impl Fn() -> bool + Send + 'static,
    action: impl FnOnce() + Send + 'static,
) {
    const POLL: Duration = Duration::from_millis(20);
    let start = Instant::now();
    let _ = after(delay.min(POLL), move || match delay.checked_sub(start.elapsed()) {
        Some(left) if !is_moot() => after_or_when(left, is_moot, action),
        _ => action(),
    });
}

fn watch() {
    let mut alarms = ALARMS.lock();
    loop {
        match alarms.due.first_entry() {
            None => EARLIER_ALARM.wait(&mut alarms),
            Some(first) if first.key().0 <= Instant::now() => {
                let action = first.remove();
                MutexGuard::unlocked(&mut alarms, action);
            }
            Some(first) => {
                let instant = first.key().0;
                EARLIER_ALARM.wait_until(&mut alarms, instant);
            }
        }
    }
}
