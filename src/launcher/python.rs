//! For a set-up that changes Python: Jupyter must not notice, and its kernels must.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::processes::find_program;

fn is_python(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
}

/// The Python that runs `program`, which may be `program` itself.
pub fn interpreter(program: &Path, login_path: Vec<PathBuf>) -> Option<PathBuf> {
    if is_python(program) {
        return Some(program.to_owned());
    }
    let mut start = Vec::new();
    fs::File::open(program).ok()?.take(4096).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let (first, rest) = start.strip_prefix("#!")?.split_once('\n')?;
    // Where Python's path is too long for a `#!` line, pip has sh start it from the second.
    let line = rest.strip_prefix("'''exec'").and_then(|rest| rest.lines().next()).unwrap_or(first);
    let named = shlex::split(line)?.into_iter().map(PathBuf::from).find(|word| is_python(word))?;
    find_program(&named, login_path)
}

/// `-E` makes Python ignore `PYTHONHOME` and `PYTHONPATH`, yet hand them on to what it starts.
pub fn shielded(
    interpreter: &Path,
    program: &Path,
    ignore_variables: bool,
    scratch: &Path,
) -> std::io::Result<Command> {
    let mut command = Command::new(interpreter);
    command
        .args(ignore_variables.then_some("-E"))
        .args((program != interpreter).then_some(program));
    let own_kernel =
        std::env::home_dir().unwrap_or_default().join(".local/share/jupyter/kernels/python3");
    if !own_kernel.exists() {
        write_kernel(interpreter, scratch)?;
        let mut path = scratch.as_os_str().to_owned();
        path.extend(
            std::env::var_os("JUPYTER_PATH")
                .iter()
                .flat_map(|rest| [":".as_ref(), rest.as_os_str()]),
        );
        command.env("JUPYTER_PATH", path);
    }
    Ok(command)
}

fn write_kernel(interpreter: &Path, scratch: &Path) -> std::io::Result<()> {
    let folder = scratch.join("kernels/python3");
    super::place::make_scratch(scratch)?;
    fs::create_dir_all(&folder)?;
    let script = include_str!("kernel.sh");
    let specification = serde_json::json!({
        "argv": ["/bin/bash", "-c", script, "kernel", interpreter.to_string_lossy(), "-f", "{connection_file}"],
        "display_name": "Python 3 (ipykernel)",
        "language": "python",
        "metadata": {"debugger": true},
    });
    fs::write(folder.join("kernel.json"), specification.to_string())
}
