//! New files that are either all kept or all taken back, so that a failed `init` can be repeated.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::Context;
use nix::unistd::User;

#[derive(Default)]
pub struct NewFiles(Vec<PathBuf>);

impl NewFiles {
    /// One that exists is left as it is.
    pub fn folder(&mut self, path: &Path, mode: u32, owner: Option<&User>) -> anyhow::Result<()> {
        if path.is_dir() {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.folder(parent, 0o755, None)?;
        }
        let made = fs::create_dir(path).and_then(|()| self.adopt(path, mode, owner));
        made.with_context(|| format!("cannot make {}", path.display()))
    }

    pub fn write(
        &mut self,
        path: &Path,
        text: &str,
        mode: u32,
        owner: Option<&User>,
    ) -> anyhow::Result<()> {
        let mut write = || {
            let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
            self.adopt(path, mode, owner)?;
            file.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn adopt(&mut self, path: &Path, mode: u32, owner: Option<&User>) -> io::Result<()> {
        self.0.push(path.to_owned());
        // Under a strict umask the service could not read its own configuration.
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        chown(path, owner.map(|user| user.uid.as_raw()), None)
    }

    /// Returns the files, without the folders.
    pub fn keep(mut self) -> impl Iterator<Item = PathBuf> {
        std::mem::take(&mut self.0).into_iter().filter(|path| path.is_file())
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        for path in self.0.iter().rev() {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}
