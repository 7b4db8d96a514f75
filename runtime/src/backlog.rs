//! Commands that a thread of ours hands to the driver, so that the caller need not wait for that.
//!
//! A driver takes microseconds for each launch, and a training step has hundreds. Meanwhile Python
//! can prepare the next step. Whoever else wants the queue first waits for what was deferred before.

use std::cell::Cell;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Device, Error, Result, timeline};

/// A caller that is this many commands ahead waits for them.
const MOST_COMMANDS: usize = 8192;

type Command = Box<dyn FnOnce(&Device) -> Result<()> + Send>;

/// The number of commands that were deferred up to some moment.
#[derive(Clone, Copy)]
pub(crate) struct Ticket(u64);

#[derive(Default)]
struct State {
    waiting: VecDeque<Command>,
    deferred: u64,
    done: u64,
    /// The earliest ticket that someone waits for.
    awaited: Option<u64>,
    has_thread: bool,
}

#[derive(Default)]
pub(crate) struct Backlog {
    state: Mutex<State>,
    added: Condvar,
    reached: Condvar,
}

thread_local! {
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
}

impl Backlog {
    /// Waits until the driver has the commands up to `ticket`, or else all that are deferred.
    pub(crate) fn wait(&self, ticket: Option<Ticket>) {
        let mut state = self.state.lock();
        let wanted = ticket.map_or(state.deferred, |Ticket(number)| number);
        while state.done < wanted && !IS_SERVING.get() {
            state.awaited = Some(state.awaited.map_or(wanted, |other| other.min(wanted)));
            self.reached.wait(&mut state);
        }
    }

    fn add(&self, mut state: MutexGuard<State>, command: Command) -> Ticket {
        state.waiting.push_back(command);
        state.deferred += 1;
        let (ticket, is_full) = (Ticket(state.deferred), state.waiting.len() >= MOST_COMMANDS);
        drop(state);
        self.added.notify_one();
        if is_full {
            self.wait(Some(Ticket(ticket.0 - MOST_COMMANDS as u64 / 2)));
        }
        ticket
    }

    fn serve(&self, device: &Device) {
        IS_SERVING.set(true);
        let mut state = self.state.lock();
        loop {
            let Some(command) = state.waiting.pop_front() else {
                self.added.wait(&mut state);
                continue;
            };
            MutexGuard::unlocked(&mut state, || {
                let outcome = catch_unwind(AssertUnwindSafe(|| command(device)));
                let panicked = |_| Err(Error::Lost("a deferred command panicked".into()));
                // Its caller has been told that it succeeded.
                let _ = outcome.unwrap_or_else(panicked).map_err(|error| device.abandon(error));
            });
            state.done += 1;
            if state.awaited.is_some_and(|awaited| awaited <= state.done) {
                state.awaited = None;
                self.reached.notify_all();
            }
        }
    }
}

impl Device {
    /// Has `command` run soon, before any later use of the queue. If it fails, the device is
    /// [abandoned](Self::abandon).
    pub fn defer(
        &'static self,
        command: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.check()?;
        let mut state = self.backlog.state.lock();
        state.has_thread = state.has_thread || {
            let thread = std::thread::Builder::new().name("opencl-backlog".into());
            thread.spawn(|| self.backlog.serve(self)).is_ok()
        };
        // A recording takes its labels from the caller's thread.
        if !state.has_thread || timeline::is_recording() {
            drop(state);
            return command(self);
        }
        self.backlog.add(state, Box::new(command));
        Ok(())
    }

    /// Runs `command` at once, unless it would have to wait for deferred ones: then it joins them.
    pub(crate) fn in_turn(
        &self,
        command: impl FnOnce(&Self) -> Result<()> + Send + 'static,
    ) -> Result<Ticket> {
        self.check()?;
        let state = self.backlog.state.lock();
        if state.done < state.deferred {
            return Ok(self.backlog.add(state, Box::new(command)));
        }
        drop(state);
        command(self).map(|()| Ticket(0))
    }
}
