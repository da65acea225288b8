//! Becoming the user that an errand names, through `gpuspawner as-user`.

use std::path::PathBuf;

use nix::unistd::{Uid, User};
use tokio::process::Command;

use super::{Errand, Output, RunError, files, process};
use crate::processes::{become_user, find_program, folders_in, own_binary};
use crate::scheduler::account::{self, AccountError};

/// Starts the helper's reply, so that it can be told from what login scripts print.
const REPLY_PREFIX: &str = "gpuspawner-reply ";
pub const JOB_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

type Reply = Result<Output, RunError>;

pub async fn perform(mut errand: Errand) -> Reply {
    // Done before sudo, which empties the environment.
    errand.program = locate(&errand)?;
    for name in std::mem::take(&mut errand.inherit) {
        errand.env.extend(std::env::var(&name).ok().map(|value| (name, value)));
    }
    let user = look_up(&errand).await?;
    match user {
        Some(user) if user.uid != Uid::current() => {
            let mut helper = Command::new(own_binary());
            if !Uid::current().is_root() {
                helper = Command::new("sudo");
                helper.args(["-n", "-u", &user.name, "--"]).arg(own_binary());
            }
            helper.arg("as-user").env_remove("SUDO_UID").current_dir("/");
            delegate(helper, &errand).await?.map_err(|output| {
                RunError::Refused(format!(
                    "The service cannot act as {}; an admin should check its sudoers rule ({})",
                    user.name,
                    output.words()
                ))
            })
        }
        user => run_here(errand, user).await,
    }
}

fn locate(errand: &Errand) -> Result<PathBuf, RunError> {
    find_program(&errand.program, folders_in("PATH")).ok_or_else(|| {
        let program = errand.program.display();
        RunError::Refused(format!("{program} was not found; an admin should check `bin_dir`"))
    })
}

async fn look_up(errand: &Errand) -> Result<Option<User>, RunError> {
    let Some(name) = errand.user.clone() else { return Ok(None) };
    // Only the local scheduler detaches, and it has its own rule for the service's account.
    let is_local = errand.detach;
    let found = tokio::task::spawn_blocking(move || match account::find(&name)? {
        own if is_local && own.uid == Uid::current() => Ok(own),
        _ => account::find_ordinary(&name),
    });
    match found.await.map_err(|error| RunError::Postponed(error.to_string()))? {
        Ok(user) => Ok(Some(user)),
        Err(error @ AccountError::DirectoryDown(..)) => Err(RunError::Postponed(error.to_string())),
        Err(error) => Err(RunError::Refused(error.to_string())),
    }
}

/// The inner `Err` is the output of a `helper` that never got as far as replying.
pub async fn delegate(
    helper: Command,
    errand: &Errand,
) -> Result<Result<Output, Output>, RunError> {
    let request = serde_json::to_string(errand).map_err(|e| RunError::Refused(e.to_string()))?;
    // The helper keeps the time limit itself, since a process under sudo cannot be killed.
    let output = process::run(helper, errand.name(), &request, errand.seconds + 10).await?;
    match output.stdout.lines().rev().find_map(|line| line.strip_prefix(REPLY_PREFIX)) {
        Some(reply) => serde_json::from_str::<Reply>(reply)
            .map_err(|error| RunError::Interrupted(format!("garbled reply: {error}")))?
            .map(Ok),
        None => Ok(Err(output)),
    }
}

async fn run_here(errand: Errand, user: Option<User>) -> Reply {
    let mut command = Command::new(&errand.program);
    // sbatch hands its environment to the job, so nothing of the service's may be in it.
    command.args(&errand.arguments).env_clear().env("PATH", JOB_PATH).envs(&errand.env);
    command.current_dir("/");
    if let Some(user) = &user {
        command.env("USER", &user.name).env("LOGNAME", &user.name);
        command.env("HOME", &user.dir).env("SHELL", &user.shell);
        if let Some((file, content)) = &errand.write {
            command.current_dir(files::write(&user.dir, file, content).map_err(RunError::Refused)?);
        }
    }
    if errand.detach {
        return process::detach(command, errand.name(), &errand.input).await;
    }
    let output = process::run(command, errand.name(), &errand.input, errand.seconds).await?;
    if let Some((user, file)) = user.zip(errand.remove) {
        let _ = std::fs::remove_file(user.dir.join(file));
    }
    Ok(output)
}

/// `gpuspawner as-user`: does the errand on standard input, and prints the reply.
pub async fn serve_errand() -> anyhow::Result<()> {
    let errand: Errand = serde_json::from_reader(std::io::stdin().lock())?;
    let reply = async {
        // The sudoers rule names no accounts, so this is what keeps it from slurm, condor and the like.
        let own = User::from_uid(Uid::current()).ok().flatten();
        if std::env::var_os("SUDO_UID").is_some()
            && own.as_ref().is_none_or(account::is_system_user)
        {
            return Err(RunError::Refused("Nothing is run as a system account.".into()));
        }
        if Uid::current().is_root()
            && let Some(user) = look_up(&errand).await?
        {
            become_user(&user).map_err(|error| {
                RunError::Refused(format!("The service cannot become {}: {error}", user.name))
            })?;
        }
        // Slurm hands this to the job, and the service's may be stricter than users expect.
        nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
        perform(errand).await
    };
    println!("\n{REPLY_PREFIX}{}", serde_json::to_string(&reply.await)?);
    Ok(())
}
