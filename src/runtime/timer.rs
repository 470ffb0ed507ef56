//! One thread that waits for deadlines, so that no thread of the pool has to.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use chainrt_kernels::PerProcess;
use chainrt_net::reactor::CANCELLATION_POLL;

type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Alarms {
    /// The number tells apart alarms of one instant.
    due: BTreeMap<(Instant, u64), Action>,
    next_number: u64,
    has_thread: bool,
}

/// The timer's state. It has the standard library's locks, since `parking_lot` would keep the sleeping thread in a
/// table that a forked child inherits.
#[derive(Default)]
struct Timer {
    alarms: Mutex<Alarms>,
    earlier_alarm: Condvar,
}

impl Timer {
    fn get() -> &'static Self {
        static TIMER: PerProcess<Timer> = PerProcess::new();
        TIMER.get_or_init(Self::default)
    }

    fn lock(&self) -> MutexGuard<'_, Alarms> {
        self.alarms.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An action that is still to come. Dropping this leaves it in place.
pub(crate) struct Alarm(Option<(Instant, u64)>);

impl Alarm {
    pub fn cancel(self) {
        let action = self.0.and_then(|key| Timer::get().lock().due.remove(&key));
        drop(action);
    }
}

/// Runs `action` after `delay`. It must be brief. A delay beyond what the clock can count never ends.
pub(crate) fn after(delay: Duration, action: impl FnOnce() + Send + 'static) -> io::Result<Alarm> {
    let Some(instant) = Instant::now().checked_add(delay) else { return Ok(Alarm(None)) };
    let mut alarms = Timer::get().lock();
    if !alarms.has_thread {
        std::thread::Builder::new().name("chainrt-timer".to_owned()).spawn(watch)?;
        alarms.has_thread = true;
    }
    let key = (instant, alarms.next_number);
    alarms.next_number += 1;
    if alarms.due.first_key_value().is_none_or(|first| key < *first.0) {
        Timer::get().earlier_alarm.notify_one();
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
    let start = Instant::now();
    let _ = after(delay.min(CANCELLATION_POLL), move || match delay.checked_sub(start.elapsed()) {
        Some(left) if !is_moot() => after_or_when(left, is_moot, action),
        _ => action(),
    });
}

fn watch() {
    let timer = Timer::get();
    loop {
        let (mut alarms, now) = (timer.lock(), Instant::now());
        match alarms.due.first_entry() {
            None => drop(timer.earlier_alarm.wait(alarms)),
            Some(first) if first.key().0 <= now => {
                let action = first.remove();
                drop(alarms);
                action();
            }
            Some(first) => {
                let delay = first.key().0 - now;
                drop(timer.earlier_alarm.wait_timeout(alarms, delay));
            }
        }
    }
}
