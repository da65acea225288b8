//! Reaching a login node through one shared connection of the system's ssh.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::unistd::Uid;
use tokio::process::Command;
use tokio::sync::{Mutex, Semaphore};

use super::{Errand, Output, RunError, identity, process};

/// These come first, and so win over the site's own options and files.
const OPTIONS: &[&str] = &[
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ControlMaster=auto",
    "ControlPersist=45",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "RequestTTY=no",
];
/// sshd allows ten sessions on a connection, unless told otherwise.
const SESSIONS: usize = 9;
/// Commands that queued behind a failed attempt share its failure.
const FAILURE_STANDS: Duration = Duration::from_secs(2);

pub struct Ssh {
    destination: Vec<String>,
    launcher: String,
    socket: PathBuf,
    last_failure: Mutex<Option<(Instant, String)>>,
    sessions: Semaphore,
}

impl Ssh {
    pub fn new(destination: &str, launcher: &str) -> Self {
        let folder =
            std::env::temp_dir().join(format!("gpuspawner-ssh-{}", crate::keys::random_hex(8)));
        Self {
            destination: shlex::split(destination).unwrap_or_default(),
            launcher: shlex::try_quote(launcher).unwrap_or_default().into_owned(),
            socket: folder.join("socket"),
            last_failure: Mutex::default(),
            sessions: Semaphore::new(SESSIONS),
        }
    }

    fn command(&self, remote: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
        ssh.arg("-S").arg(&self.socket).args(&self.destination).arg(remote);
        ssh
    }

    pub async fn perform(&self, errand: &Errand) -> Result<Output, RunError> {
        let _session = self.sessions.acquire().await;
        self.connect().await.map_err(RunError::Postponed)?;
        let helper = self.command(&format!("{} as-user", self.launcher));
        identity::delegate(helper, errand).await?.map_err(|output| match output.code {
            126 | 127 => RunError::Refused(format!(
                "{} cannot be run on the login node; an admin should check `launcher` ({})",
                self.launcher,
                output.words()
            )),
            _ => RunError::Interrupted(format!("ssh failed: {}", output.words())),
        })
    }

    /// Done apart from the errand, so that its failure is known to have changed nothing.
    async fn connect(&self) -> Result<(), String> {
        let mut last_failure = self.last_failure.lock().await;
        self.make_socket_folder()?;
        match &*last_failure {
            _ if self.socket.exists() => return Ok(()),
            Some((at, why)) if at.elapsed() < FAILURE_STANDS => return Err(why.clone()),
            _ => {}
        }
        let why = match process::run(self.command("true"), "ssh".into(), "", 20).await {
            Ok(output) if output.code == 0 => return Ok(()),
            Ok(output) => format!("cannot connect to the login node: {}", output.words()),
            Err(error) => error.to_string(),
        };
        *last_failure = Some((Instant::now(), why.clone()));
        Err(why)
    }

    /// Whoever can reach the socket can use the connection.
    fn make_socket_folder(&self) -> Result<(), String> {
        let folder = self.socket.parent().unwrap_or(&self.socket);
        let _ = std::fs::DirBuilder::new().mode(0o700).create(folder);
        match folder.symlink_metadata() {
            Ok(found) if found.uid() == Uid::current().as_raw() && found.mode() & 0o77 == 0 => {
                Ok(())
            }
            _ => Err(format!("{} is not a private folder of the service's", folder.display())),
        }
    }
}
