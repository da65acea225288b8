//! `gpuspawner launch-command`: what the set-up's shell turns into, and which turns into Jupyter.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::gpus::Tools;
use super::output::TOOLS_PREFIX;
use super::place::SCRATCH_VARIABLE;
use super::python;
use crate::processes::{find_program, folders_in, own_binary};
use crate::wire::FAILURE_PREFIX;

const LOGIN_PATH: &str = "GPUSPAWNER_LOGIN_PATH";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long, env = SCRATCH_VARIABLE)]
    scratch: PathBuf,
    #[arg(long)]
    prefer_path: bool,
    #[arg(long)]
    hub_python_path: Option<OsString>,
    program: PathBuf,
    arguments: Vec<OsString>,
}

/// Returns only on failure, with the exit code that a shell would give.
pub fn exec(arguments: &Arguments) -> u8 {
    // If the launcher is killed outright, Jupyter still shuts its kernels down.
    let _ = nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGTERM);
    let beside = own_binary().parent().unwrap_or(Path::new("/"));
    let mut search = folders_in("PATH");
    search.insert(if arguments.prefer_path { search.len() } else { 0 }, beside.to_owned());
    let name = arguments.program.display();
    let Some(program) = find_program(&arguments.program, search) else {
        let beside = beside.display();
        println!(
            "{FAILURE_PREFIX}The command {name} was not found on this node, in {beside} or on the PATH."
        );
        return 127;
    };
    println!(
        "{TOOLS_PREFIX}{}",
        serde_json::to_string(&Tools::of_this_process()).unwrap_or_default()
    );
    let error = match command(&program, arguments) {
        Ok(mut command) => command
            .args(&arguments.arguments)
            .env_remove(LOGIN_PATH)
            .env_remove(SCRATCH_VARIABLE)
            .exec(),
        Err(error) => error,
    };
    println!("{FAILURE_PREFIX}The command {name} cannot be run: {error}.");
    126
}

fn command(program: &Path, arguments: &Arguments) -> std::io::Result<Command> {
    let (path, login_path) = (folders_in("PATH"), folders_in(LOGIN_PATH));
    let is_in = |folders: &[PathBuf]| folders.iter().any(|folder| program.parent() == Some(folder));
    let comes_with_setup = is_in(&path) && !is_in(&login_path);
    // A profile's own program, unless it is a Jupyter, was written for the profile's set-up.
    let is_jupyter =
        program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("jupyter"));
    let expects_setup = comes_with_setup || (arguments.prefer_path && !is_jupyter);
    let python3 = |folders: &[PathBuf]| find_program(Path::new("python3"), folders.to_vec());
    let variables_changed = std::env::var_os("PYTHONHOME").is_some()
        || std::env::var_os("PYTHONPATH") != arguments.hub_python_path;
    let python_changed = variables_changed || python3(&path) != python3(&login_path);
    match python::interpreter(program, login_path).filter(|_| python_changed && !expects_setup) {
        Some(interpreter) => {
            python::shielded(&interpreter, program, variables_changed, &arguments.scratch)
        }
        None => Ok(Command::new(program)),
    }
}
