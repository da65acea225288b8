//! How a spawn answers each event: a pure function of state, event and time.

mod launcher;
mod memory;
mod messages;
mod scheduler;

use std::time::{Duration, Instant};

pub use memory::{Memory, Submit};
pub use scheduler::Listing;

use super::{Outcome, Spawn, State};
use crate::scheduler::{Reason, SubmitError};
use crate::wire::{Hardware, Status};

/// How long a launcher that was told to stop has, before its job is cancelled over its head.
const LAUNCHER_GRACE: Duration = Duration::from_secs(15);
/// How long a job may run without its launcher connecting.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(120);
/// The same, where the scheduler may first have to fetch an image.
const CONTAINER_PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug)]
pub enum Event {
    Submitted(Result<String, SubmitError>),
    Listed(Listing),
    CancelAnswered,
    Linked {
        instance: String,
        job: String,
    },
    Unlinked,
    Reported(Status),
    Measured(Hardware),
    Reached {
        run: u32,
        port: u16,
        result: Result<(), String>,
    },
    TakenOver,
    /// Its client has shown interest in it.
    Waited,
    /// Its client has been given the endpoint of this run.
    Collected {
        run: u32,
    },
    HubReported {
        held: bool,
    },
    Stop(Outcome),
    VerdictOverdue,
}

/// The facts about the site that transitions depend on.
pub struct Site {
    pub abandon_after: Duration,
    pub launcher_url: String,
    /// The host of every tunnelled endpoint.
    pub tunnel_host: String,
}

#[derive(Clone, Debug)]
pub struct Tracked {
    pub spawn: Spawn,
    pub memory: Memory,
}

impl Tracked {
    pub fn apply(&mut self, event: Event, site: &Site, now: Instant) {
        match event {
            Event::Submitted(result) => self.submitted(result, now),
            Event::Listed(listing) => self.listed(&listing, site, now),
            Event::CancelAnswered => self.cancel_answered(now),
            Event::Linked { instance, job } => self.linked(instance, job, now),
            Event::Measured(hardware) => self.measured(hardware),
            Event::Unlinked => self.unlinked(now),
            Event::Reported(status) => self.reported(status, now),
            Event::Reached { run, port, result } => self.reached(run, port, result, now),
            Event::TakenOver => self.taken_over(now),
            Event::Waited => self.waited(now),
            Event::Collected { run } => self.spawn.collected |= run == self.spawn.run,
            Event::HubReported { held } => self.hub_reported(held, now),
            Event::Stop(outcome) => self.stop(outcome, now),
            Event::VerdictOverdue => self.end(),
        }
    }

    /// The event that the passing of time has brought about, if any.
    pub fn overdue(&self, site: &Site, now: Instant) -> Option<Event> {
        let (spawn, memory) = (&self.spawn, &self.memory);
        if !spawn.is_wanted() {
            let late =
                spawn.state == State::Stopping && memory.verdict_by.is_some_and(|by| by <= now);
            return late.then_some(Event::VerdictOverdue);
        }
        let patience = if spawn.plan.job.cuda.container.is_some() {
            CONTAINER_PATIENCE
        } else {
            LAUNCHER_PATIENCE
        };
        let silent = memory.running_since.is_some_and(|since| now - since >= patience);
        if !spawn.collected && now - memory.waited_at >= site.abandon_after {
            Some(Event::Stop(Outcome::new(
                Reason::Abandoned,
                "No one was waiting for this notebook any more.",
            )))
        } else if spawn.launcher.is_none() && silent {
            Some(Event::Stop(Outcome::new(Reason::Failed, messages::never_connected(spawn, site))))
        } else {
            None
        }
    }

    fn taken_over(&mut self, now: Instant) {
        self.spawn.run += 1;
        self.spawn.collected = false;
        self.memory.port_to_reach = None;
        self.memory.missed_hub = false;
        self.memory.missed_reports = 0;
        self.memory.waited_at = now;
        if self.spawn.state == State::Ready {
            self.enter(State::Starting, messages::starting(&self.spawn));
        }
    }

    fn waited(&mut self, now: Instant) {
        self.memory.waited_at = now;
        // The hub that asked is alive, so it was no restart that kept Jupyter from reaching it.
        if self.memory.missed_hub {
            self.stop(Outcome::new(Reason::Failed, messages::missed_hub(&self.spawn)), now);
        }
    }

    fn hub_reported(&mut self, held: bool, now: Instant) {
        if held {
            self.waited(now);
            self.memory.missed_reports = 0;
        } else if self.spawn.collected {
            // One report may have been written just before the hub took the spawn on.
            self.memory.missed_reports = self.memory.missed_reports.saturating_add(1);
            if self.memory.missed_reports >= 2 {
                self.stop(
                    Outcome::new(Reason::Abandoned, "The hub no longer has this notebook."),
                    now,
                );
            }
        }
    }

    /// The first reason to end stands.
    fn stop(&mut self, outcome: Outcome, now: Instant) {
        if !self.spawn.is_wanted() {
            return;
        }
        let message = match outcome.reason {
            Reason::Stopped => "Stopping".to_owned(),
            _ => outcome.message.clone(),
        };
        self.spawn.outcome = Some(outcome);
        self.enter(State::Stopping, message);
        self.memory.cancel_at = if self.memory.links > 0 { now + LAUNCHER_GRACE } else { now };
        if matches!(self.memory.submit, Submit::Wanted | Submit::Deferred { .. }) {
            self.release();
        }
    }

    /// Stops for a reason that the scheduler may correct, and ends by `by` if it has not.
    fn stop_on_a_guess(&mut self, outcome: Outcome, by: Instant, now: Instant) {
        if self.spawn.is_wanted() {
            self.stop(outcome, now);
            self.spawn.awaits_verdict = true;
            self.spawn.message = "The job is ending".into();
        }
        if self.spawn.awaits_verdict {
            let by = self.memory.verdict_by.map_or(by, |earlier| earlier.min(by));
            self.memory.verdict_by = Some(by);
            // Cancelling any sooner would make "cancelled" the scheduler's verdict.
            self.memory.cancel_at = by;
        }
    }

    fn end(&mut self) {
        if let Some(outcome) = &self.spawn.outcome {
            self.enter(State::Ended, outcome.message.clone());
        }
    }

    /// No job is left.
    fn release(&mut self) {
        self.spawn.released = true;
        self.spawn.awaits_verdict = false;
        self.end();
    }

    fn enter(&mut self, state: State, message: String) {
        self.spawn.state = state;
        self.spawn.message = message;
    }
}
