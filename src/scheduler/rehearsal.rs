//! Trying a job out without submitting it.

use super::{Cluster, SPAWN_ID_LENGTH, Submission, SubmitError, Unavailable};
use crate::job::Job;
use crate::profile::Quantity;
use crate::toml_file::Mistake;
use crate::wire::Ticket;

/// What a cluster has against a job.
pub struct Rehearsal {
    pub objections: Vec<Mistake>,
    /// The scheduler's words, if it would make no dry run for the service's account.
    pub account_refused: Option<String>,
}

fn stand_ins() -> (String, Ticket) {
    let [url, credential, certificate] = ["URL", "CREDENTIAL", "CERTIFICATE"].map(String::from);
    ("0".repeat(SPAWN_ID_LENGTH), Ticket { url, credential, certificate })
}

impl Cluster {
    /// The job as it would be submitted, but with no credential, and then its set-up as comments.
    pub fn preview(&self, mut job: Job) -> Result<String, String> {
        let note = self.scheduler.adapt(&mut job);
        let (spawn, ticket) = stand_ins();
        let script =
            self.scheduler.render(&Submission { spawn: &spawn, job: &job, ticket: &ticket })?;
        let command = shlex::try_join(job.command_line(&[]).iter().map(String::as_str));
        let setup = job.setup_script(note)?;
        let comments: Vec<_> =
            setup.lines().map(|line| format!("#   {line}").trim_end().to_owned()).collect();
        Ok(format!(
            "{script}\n# The launcher then runs this set-up:\n#\n{}\n#\n# and then: {}\n",
            comments.join("\n"),
            command.map_err(|error| error.to_string())?,
        ))
    }

    /// The dry run is made as the job's user if `as_user`, and as the service otherwise.
    pub async fn rehearse(&self, mut job: Job, as_user: bool) -> Result<Rehearsal, Unavailable> {
        self.scheduler.adapt(&mut job);
        let (spawn, ticket) = stand_ins();
        let submission = Submission { spawn: &spawn, job: &job, ticket: &ticket };
        let (dry_run, longest, nodes) = tokio::join!(
            self.scheduler.dry_run(&submission, as_user),
            self.scheduler.longest_time(&job),
            self.scheduler.nodes(),
        );
        let mut mistakes = Vec::new();
        if let Some(longest) = longest?.filter(|longest| *longest < job.time) {
            let why =
                format!("{} is above the queue's limit of {}", job.time.label(), longest.label());
            mistakes.push(Mistake::new("resources.time", why));
        }
        if let Some(nodes) = nodes?.filter(|_| job.gpus > 0) {
            let on_each = nodes.iter().map(|node| {
                let each = node.cards.iter().map(|cards| {
                    Some(cards.total * u32::from(self.scheduler.fits(&job, node, cards)?))
                });
                each.sum::<Option<u32>>()
            });
            match on_each
                .collect::<Option<Vec<_>>>()
                .map(|counts| counts.into_iter().max().unwrap_or(0))
            {
                Some(0) => {
                    mistakes.push(Mistake::new("gpu", "no node in an open queue has such a card"))
                }
                Some(most) if most < job.gpus => {
                    let why = format!("no node has {} such cards; the most is {most}", job.gpus);
                    mistakes.push(Mistake::new("resources.gpus", why));
                }
                _ => {}
            }
        }
        let mut account_refused = None;
        match dry_run {
            Ok(()) => {}
            Err(SubmitError::Rejected(words) | SubmitError::Unrecognised(words)) => {
                if !as_user && self.scheduler.blames_account(&words) {
                    account_refused = Some(words);
                } else {
                    mistakes
                        .push(Mistake::new("", format!("the scheduler rejects the job: {words}")));
                }
            }
            Err(other) => return Err(Unavailable(other.to_string())),
        }
        Ok(Rehearsal { objections: mistakes, account_refused })
    }
}
