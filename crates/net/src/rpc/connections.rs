//! Counting a server's connections, so that there is always room for one more, such as that of a health check.
//!
//! At the limit, the connection that has been idle longest makes way. Some are always idle, because a request is
//! refused if it would make too many busy.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Refusal;

pub(super) struct Connections {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many connections have a request in progress or an answer to write.
    busy: usize,
    /// What closes each of the others, in the order in which they were last used.
    idle: BTreeMap<u64, CancellationToken>,
    next_place: u64,
}

impl State {
    /// Gives the place in [`Self::idle`].
    fn add_idle(&mut self, closing: &CancellationToken) -> u64 {
        self.next_place += 1;
        self.idle.insert(self.next_place, closing.clone());
        self.next_place
    }
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default() })
    }

    pub fn count(&self) -> usize {
        let state = self.state.lock();
        state.busy + state.idle.len()
    }

    /// Counts a connection that has just been accepted.
    pub fn open(self: &Arc<Self>) -> Arc<Connection> {
        if self.count() >= self.limit {
            self.close_longest_idle();
        }
        let closing = CancellationToken::new();
        let activity = Activity::Idle { place: self.state.lock().add_idle(&closing) };
        Arc::new(Connection { all: Arc::clone(self), closing, activity: Mutex::new(activity) })
    }

    pub fn close_longest_idle(&self) {
        let longest = self.state.lock().idle.pop_first();
        if let Some((_, closing)) = longest {
            closing.cancel();
        }
    }
}

pub(super) struct Connection {
    all: Arc<Connections>,
    /// Cancelling it closes the connection.
    pub closing: CancellationToken,
    activity: Mutex<Activity>,
}

enum Activity {
    Idle { place: u64 },
    Busy { requests: usize },
}

impl Connection {
    /// Notes that the peer has sent a request, which may be one that needs no admission.
    pub fn touch(&self) {
        if let Activity::Idle { place } = &mut *self.activity.lock() {
            let mut state = self.all.state.lock();
            if state.idle.remove(place).is_some() {
                *place = state.add_idle(&self.closing);
            }
        }
    }

    pub fn begin_request(self: Arc<Self>) -> Result<Busy, Refusal> {
        let mut activity = self.activity.lock();
        match &mut *activity {
            Activity::Busy { requests } => *requests += 1,
            Activity::Idle { place } => {
                let max_busy = (self.all.limit - self.all.limit.div_ceil(8)).max(1);
                let mut state = self.all.state.lock();
                if state.busy >= max_busy {
                    return Err(Refusal::queue_is_full(format_args!("requests on {max_busy} connections")));
                }
                state.busy += 1;
                state.idle.remove(place);
                *activity = Activity::Busy { requests: 1 };
            }
        }
        drop(activity);
        Ok(Busy(self))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Activity::Idle { place } = self.activity.get_mut() {
            self.all.state.lock().idle.remove(place);
        }
    }
}

/// Keeps a connection from being closed as idle.
pub(super) struct Busy(Arc<Connection>);

impl Busy {
    /// Cancelling the result closes the connection.
    pub fn closing(&self) -> CancellationToken {
        self.0.closing.clone()
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        if let Activity::Busy { requests: requests @ 2.. } = &mut *activity {
            *requests -= 1;
        } else {
            let mut state = self.0.all.state.lock();
            state.busy -= 1;
            *activity = Activity::Idle { place: state.add_idle(&self.0.closing) };
        }
    }
}
