//! Whether the service can drive one cluster.

use std::path::Path;

use nix::unistd::{Uid, User};

use super::report::{Finding, Report};
use crate::cli::init::sudoers_rule;
use crate::processes::{find_program, own_binary};
use crate::scheduler::run::{Errand, Runner};
use crate::scheduler::{Cluster, JobRef, Kind, SPAWN_ID_LENGTH};

pub async fn check(cluster: &Cluster, user: Option<&str>, report: &mut Report) {
    let subject = |topic: &str| format!("cluster {}, {topic}", cluster.name);
    let kind = cluster.settings.scheduler;
    if let Some(Err(error)) = user.map(|user| cluster.scheduler.admit(user)) {
        let remedy = "Give --user an ordinary account that this machine and the nodes know.";
        report.add(Finding::failure(&subject("user"), error, remedy));
    }
    if let Some((.., commands)) = Kind::COMMANDS.iter().find(|(known, ..)| *known == kind) {
        report.add(find_commands(&subject("commands"), cluster, commands));
        if !Uid::current().is_root() {
            report.add(sudo(&subject("sudo"), cluster, user).await);
        }
    }
    if let Err(error) = cluster.noted(cluster.scheduler.list().await) {
        let remedy = "See that the scheduler is up, and that the service's environment has the \
                      variables that its commands need, such as SLURM_CONF.";
        return report.add(Finding::failure(&subject("queue"), error, remedy));
    }
    report.add(match kind == Kind::Slurm && hides_jobs(cluster).await {
        true => Finding::warning(
            &subject("queue"),
            "Slurm hides users' jobs (PrivateData), so the service has to ask as each user",
            "Make the service's account a Slurm operator, if it is not one.",
        ),
        false => Finding::ok(&subject("queue"), "the service can see users' jobs"),
    });
}

fn find_commands(subject: &str, cluster: &Cluster, commands: &[&str]) -> Finding {
    let folders: Vec<_> = match &cluster.settings.bin_dir {
        Some(folder) => vec![folder.clone()],
        None => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let is_missing = |name: &&str| find_program(Path::new(name), folders.clone()).is_none();
    match commands.iter().copied().filter(is_missing).collect::<Vec<_>>() {
        missing if missing.is_empty() => Finding::ok(subject, commands.join(", ")),
        missing => Finding::failure(
            subject,
            format!("not found: {}", missing.join(", ")),
            "Set `bin_dir` to the folder that has them.",
        ),
    }
}

/// Runs a line of sh as the user, the way that scheduler commands are run.
pub async fn as_user(cluster: &Cluster, user: &str, script: &str) -> anyhow::Result<String> {
    let errand = Errand::new("/bin/sh", ["-c", script]).user(user);
    Ok(Runner::new(&cluster.settings, &[]).run(errand).await?.good()?)
}

async fn sudo(subject: &str, cluster: &Cluster, user: Option<&str>) -> Finding {
    let seen = match user {
        Some(user) => as_user(cluster, user, "true").await.map(|_| format!("can act as {user}")),
        None => listed_rule().await.map(|()| "has its rule".into()),
    };
    seen.map(|seen| Finding::ok(subject, format!("the service {seen}"))).unwrap_or_else(|error| {
        let me = User::from_uid(Uid::current()).ok().flatten();
        let rule = sudoers_rule(me.as_ref().map_or("ACCOUNT", |user| &user.name));
        Finding::failure(subject, error, format!("Put in /etc/sudoers.d/gpuspawner: {rule}"))
    })
}

async fn listed_rule() -> anyhow::Result<()> {
    let listing = tokio::process::Command::new("sudo").args(["-n", "-ll"]).output().await;
    let listing = listing.map_err(|error| anyhow::anyhow!("cannot run sudo: {error}"))?.stdout;
    let command = format!("{} as-user", own_binary().display());
    let listing = String::from_utf8_lossy(&listing).replace('\\', "");
    let allows = |entry: &str| {
        entry.contains("!authenticate")
            && entry.lines().any(|line| [command.as_str(), "ALL"].contains(&line.trim()))
    };
    anyhow::ensure!(listing.split("\n\n").any(allows), "no rule lets the service run `{command}`");
    Ok(())
}

/// Where jobs are hidden, the absence of one cannot be confirmed without acting as its owner.
async fn hides_jobs(cluster: &Cluster) -> bool {
    let spawn = "0".repeat(SPAWN_ID_LENGTH);
    let ownerless = JobRef { spawn, owner: String::new(), id: None, urgent: true };
    !cluster.scheduler.look_up(&[ownerless]).await.is_ok_and(|found| !found.searched.is_empty())
}
