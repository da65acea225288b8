//! What researchers are told.

use super::Site;
use crate::profile::Quantity;
use crate::scheduler::{Reason, Verdict};
use crate::spawn::{Outcome, Spawn};
use crate::text::one_line;
use crate::wire::{self, Cause};

fn node(spawn: &Spawn) -> &str {
    spawn.node.as_deref().unwrap_or("its node")
}

pub fn queued(spawn: &Spawn, why: Option<&str>) -> String {
    let job = spawn.job_id.as_deref().unwrap_or_default();
    match why {
        Some(why) => format!("Job {job} is waiting in the queue: {why}"),
        None => format!("Job {job} is waiting in the queue"),
    }
}

fn with_note(spawn: &Spawn, message: String) -> String {
    let notes: Vec<_> = spawn.plan.note.iter().cloned().chain(spawn.warnings()).collect();
    if notes.is_empty() { message } else { format!("{message}. {}", notes.join(" ")) }
}

pub fn starting(spawn: &Spawn) -> String {
    let message = match (&spawn.launcher, &spawn.node) {
        (Some(_), Some(node)) => format!("Setting up and starting Jupyter on {node}"),
        (None, Some(node)) => format!("The job has started on {node}; waiting to hear from it"),
        (_, None) => "The job has started".to_owned(),
    };
    with_note(spawn, message)
}

pub fn ready(spawn: &Spawn) -> String {
    with_note(spawn, format!("Running on {}", node(spawn)))
}

pub fn never_connected(spawn: &Spawn, site: &Site) -> String {
    format!(
        "The job ran on {}, but its launcher did not reach the service at {}. \
         An admin should check `launcher.url` and the firewall; ~/{} may say more.",
        node(spawn),
        site.launcher_url,
        wire::fallback_log(&spawn.id),
    )
}

pub fn unreachable(spawn: &Spawn, port: u16, why: &str) -> String {
    let (node, host) = (node(spawn), spawn.host.as_deref().unwrap_or_default());
    if spawn.plan.tunnel {
        return format!("Jupyter started on {node}, but no tunnel to it could be offered: {why}.");
    }
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    format!(
        "Jupyter started on {node}, but the service cannot reach it at {host}:{port} ({why}). \
         An admin should set the cluster's `node_address` or `ports`, or `connect = \"tunnel\"`."
    )
}

pub fn missed_hub(spawn: &Spawn) -> String {
    format!(
        "Jupyter started on {}, but could not reach the hub from there. \
         An admin should check the hub's `hub_ip` and `hub_connect_url`.",
        node(spawn)
    )
}

pub fn vanished(spawn: &Spawn) -> Outcome {
    match spawn.started_at {
        None => Outcome::new(Reason::Cancelled, "The job was removed from the queue."),
        Some(_) => {
            Outcome::new(Reason::Failed, "The job has ended, and the scheduler no longer says why.")
        }
    }
}

fn time_limit(spawn: &Spawn) -> String {
    format!("The job reached its time limit of {}.", spawn.time_limit.label())
}

pub fn outcome(verdict: &Verdict, spawn: &Spawn, site: &Site) -> Outcome {
    let mut reason = match (verdict.reason, verdict.exit_code) {
        (Reason::Failed, Some(wire::EXIT_TIME_LIMIT)) => Reason::TimeLimit,
        (reason, _) => reason,
    };
    let mut message = match reason {
        Reason::Rejected => "The job can never start.".to_owned(),
        Reason::Cancelled => "The job was cancelled in the scheduler.".to_owned(),
        Reason::TimeLimit => time_limit(spawn),
        Reason::Preempted => "The job was preempted to make room for another.".to_owned(),
        Reason::NodeFailure => format!("The job was lost because {} failed.", node(spawn)),
        Reason::OutOfMemory => match spawn.plan.job.memory {
            Some(memory) => format!("The job used more than its {} of memory.", memory.label()),
            None => "The job ran out of memory.".to_owned(),
        },
        Reason::Exited if spawn.launcher.is_some() => "Jupyter was shut down.".to_owned(),
        _ => {
            reason = Reason::Failed;
            failure(verdict, spawn, site)
        }
    };
    if let Some(detail) = &verdict.detail {
        message = format!("{}: {}.", message.trim_end_matches('.'), detail.trim_end_matches('.'));
    }
    Outcome { reason, message, exit_code: verdict.exit_code }
}

fn failure(verdict: &Verdict, spawn: &Spawn, site: &Site) -> String {
    let node = node(spawn);
    match (&spawn.launcher, verdict.exit_code) {
        _ if verdict.detail.is_some() => "The scheduler could not run the job".to_owned(),
        (Some(_), _) => format!("The job on {node} ended without a word from its launcher."),
        // bash's codes for a program that is missing or cannot be run.
        (None, Some(126 | 127)) => format!(
            "The launcher is missing on {node}, or cannot be run there. \
             An admin should check the cluster's `launcher` setting; ~/{} may say more.",
            wire::fallback_log(&spawn.id),
        ),
        (None, _) => never_connected(spawn, site),
    }
}

pub fn launcher_outcome(cause: &Cause, spawn: &Spawn) -> Outcome {
    let (reason, message, exit_code) = match cause {
        Cause::Stopped => (Reason::Stopped, "Stopped.".to_owned(), None),
        Cause::TimeLimit => (Reason::TimeLimit, time_limit(spawn), None),
        Cause::Signalled(signal) => {
            (Reason::Cancelled, format!("The job was ended from outside, by {signal}."), None)
        }
        Cause::Killed { signal, exit_code } => {
            let hint = if signal == "SIGKILL" { ", perhaps for using too much memory" } else { "" };
            (Reason::Failed, format!("Jupyter was killed by {signal}{hint}."), Some(*exit_code))
        }
        Cause::Exited { exit_code: 0 } => {
            (Reason::Exited, "Jupyter was shut down.".into(), Some(0))
        }
        Cause::Exited { exit_code } => {
            (Reason::Failed, format!("Jupyter exited with code {exit_code}."), Some(*exit_code))
        }
        Cause::Failed { message, exit_code } => (Reason::Failed, message.clone(), *exit_code),
    };
    Outcome { reason, message: one_line(&message), exit_code }
}
