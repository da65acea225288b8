//! Transitions on what the launcher says. It is the user's process: it can affect only its own
//! spawn, and never the host.

use std::time::{Duration, Instant};

use super::{LAUNCHER_GRACE, Submit, Tracked, messages};
use crate::scheduler::Reason;
use crate::spawn::{Outcome, State};
use crate::wire::{Cause, Hardware, Status};

/// How long after the launcher's last word the scheduler has to give its own reason.
const VERDICT_PATIENCE: Duration = Duration::from_secs(5);
/// How long a job has to leave the queue by itself once its launcher is done.
const EXIT_GRACE: Duration = Duration::from_secs(3);
/// How long a launcher has to replace a connection that was cut. It tries after 0.2 s.
const RELINK_GRACE: Duration = Duration::from_millis(750);

impl Tracked {
    pub(super) fn linked(&mut self, instance: String, job: String, now: Instant) {
        self.memory.links += 1;
        if self.spawn.launcher.is_none() {
            self.spawn.launcher = Some(instance);
            self.memory.conclusive_from = now;
            if self.spawn.job_id.replace(job) != self.spawn.job_id {
                self.spawn.node = None;
            }
        }
        if self.memory.submit != Submit::InFlight {
            self.memory.submit = Submit::Done;
        }
        if self.spawn.host.is_none() {
            self.memory.hurry_since = Some(now);
        }
        if self.spawn.state < State::Starting {
            self.enter(State::Starting, messages::starting(&self.spawn));
        }
    }

    pub(super) fn unlinked(&mut self, now: Instant) {
        self.memory.links = self.memory.links.saturating_sub(1);
        if self.memory.links == 0 {
            self.memory.hurry_since = Some(now);
            if self.spawn.is_wanted() {
                self.memory.conclusive_from = self.memory.conclusive_from.max(now + RELINK_GRACE);
            }
        }
    }

    pub(super) fn reported(&mut self, status: Status, now: Instant) {
        match status {
            // Or a launcher could put off its job's cancel for ever, by repeating its last word.
            _ if self.spawn.state == State::Ended => {}
            Status::Ready { run, port }
                if run == self.spawn.run && self.spawn.state == State::Starting =>
            {
                self.memory.port_to_reach = Some(port).filter(|port| *port >= 1024);
            }
            Status::HubUnreachable { run } => self.memory.missed_hub = run == self.spawn.run,
            Status::Starting | Status::Ready { .. } => {}
            Status::Ending(cause) => self.ending(&cause, now + LAUNCHER_GRACE, now),
            Status::Ended(cause) => {
                self.ending(&cause, now + VERDICT_PATIENCE, now);
                if !self.spawn.awaits_verdict {
                    self.memory.cancel_at = self.memory.cancel_at.min(now + EXIT_GRACE);
                    self.end();
                }
            }
        }
    }

    /// The first good answer stands, so a probe that fails later neither erases nor rewrites it.
    pub(super) fn measured(&mut self, hardware: Hardware) {
        let known = &self.spawn.hardware;
        if known.cards.is_some() || (hardware.cards.is_none() && *known != Hardware::default()) {
            return;
        }
        self.spawn.hardware = crate::spawn::hardware::tidy(hardware);
        match self.spawn.state {
            State::Starting => self.spawn.message = messages::starting(&self.spawn),
            State::Ready => self.spawn.message = messages::ready(&self.spawn),
            _ => {}
        }
    }

    fn ending(&mut self, cause: &Cause, verdict_by: Instant, now: Instant) {
        let outcome = messages::launcher_outcome(cause, &self.spawn);
        match cause {
            Cause::Signalled(_) | Cause::Killed { .. } => {
                self.stop_on_a_guess(outcome, verdict_by, now)
            }
            _ => self.stop(outcome, now),
        }
    }

    pub(super) fn reached(
        &mut self,
        run: u32,
        port: u16,
        result: Result<(), String>,
        now: Instant,
    ) {
        if run != self.spawn.run || self.spawn.state != State::Starting {
            return;
        }
        match result {
            Ok(()) => {
                self.spawn.port = Some(port);
                self.enter(State::Ready, messages::ready(&self.spawn));
            }
            Err(why) => {
                let message = messages::unreachable(&self.spawn, port, &why);
                self.stop(Outcome::new(Reason::Failed, message), now);
            }
        }
    }
}
