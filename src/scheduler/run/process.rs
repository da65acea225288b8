//! One child process, with bounded time and output.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::{Output, RunError};

const MAX_OUTPUT: u64 = 256 << 20;

fn start(command: &mut Command, name: &str) -> Result<Child, RunError> {
    command.stdin(Stdio::piped()).spawn().map_err(|error| {
        let program = command.as_std().get_program().display();
        let why = format!("cannot start {program} (for {name}): {error}");
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => RunError::Refused(why),
            _ => RunError::Postponed(why),
        }
    })
}

async fn feed(stdin: Option<tokio::process::ChildStdin>, input: &str) -> io::Result<()> {
    if let Some(mut stdin) = stdin {
        // A command that fails early closes its input; its own words say more.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    Ok(())
}

async fn collect(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MAX_OUTPUT).read_to_end(&mut bytes).await? as u64 == MAX_OUTPUT
    {
        return Err(io::Error::other("it printed more than 256 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub async fn run(
    mut command: Command,
    name: String,
    input: &str,
    seconds: u64,
) -> Result<Output, RunError> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = start(&mut command, &name)?;
    let finished = tokio::time::timeout(Duration::from_secs(seconds), async {
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let ((), stdout, stderr) =
            tokio::try_join!(feed(stdin, input), collect(stdout), collect(stderr))?;
        io::Result::Ok((child.wait().await?, stdout, stderr))
    });
    let why = match finished.await {
        Ok(Ok((status, stdout, stderr))) => match status.code() {
            Some(code) => return Ok(Output { name, code, stdout, stderr }),
            None => format!("{name} ended with {status}"),
        },
        Ok(Err(error)) => format!("{name} failed: {error}"),
        Err(_) => format!("{name} did not answer within {seconds} s"),
    };
    if let Some(pid) = child.id() {
        let _ = killpg(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL);
    }
    Err(RunError::Interrupted(why))
}

/// The output is the pid.
pub async fn detach(mut command: Command, name: String, input: &str) -> Result<Output, RunError> {
    let mut child = start(command.stdout(Stdio::null()).stderr(Stdio::null()), &name)?;
    let stdout = child.id().unwrap_or_default().to_string();
    let _ = feed(child.stdin.take(), input).await;
    Ok(Output { name, code: 0, stdout, stderr: String::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_command_that_hangs_has_an_unknown_outcome() {
        let mut command = Command::new("sleep");
        command.arg("600");
        let result = run(command, "sbatch".into(), "", 30).await;
        assert!(matches!(result, Err(RunError::Interrupted(why)) if why.contains("within 30 s")));
    }
}
