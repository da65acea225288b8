//! Who the launcher is on its node, and where it may write.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};

use crate::wire::{FILE_PREFIX, Home};

pub struct Place {
    pub home: PathBuf,
    /// What a login would set; not every scheduler does.
    pub login: Vec<(&'static str, std::ffi::OsString)>,
}

pub const SCRATCH_VARIABLE: &str = "GPUSPAWNER_SCRATCH";

/// Turns the variables that stand for files into files, and returns the rest with their paths.
pub fn write_files(
    scratch: &Path,
    env: &BTreeMap<String, String>,
) -> std::io::Result<BTreeMap<String, String>> {
    let (files, mut rest): (BTreeMap<_, _>, _) =
        env.clone().into_iter().partition(|(name, _)| name.starts_with(FILE_PREFIX));
    if !files.is_empty() {
        make_scratch(scratch)?;
    }
    for (name, content) in files {
        let path = scratch.join(&name);
        let mut options = std::fs::OpenOptions::new();
        options
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?
            .write_all(content.as_bytes())?;
        rest.insert(name.replacen(FILE_PREFIX, "", 1), path.display().to_string());
    }
    Ok(rest)
}

/// Fails if another user made the folder first.
pub fn make_scratch(scratch: &Path) -> std::io::Result<()> {
    let is_ours =
        scratch.symlink_metadata().is_ok_and(|found| found.uid() == Uid::current().as_raw());
    if is_ours { Ok(()) } else { std::fs::DirBuilder::new().mode(0o700).create(scratch) }
}

impl Place {
    pub fn find() -> Self {
        let user = User::from_uid(Uid::current()).ok().flatten();
        let home = user.as_ref().map(|user| user.dir.clone());
        let home = home.or_else(std::env::home_dir).unwrap_or_else(|| ".".into());
        let path =
            std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let mut login = vec![("PATH", path)];
        if let Some(User { name, shell, .. }) = user {
            login.extend([
                ("USER", name.clone().into()),
                ("LOGNAME", name.into()),
                ("SHELL", shell.into()),
            ]);
        }
        Self { home, login }
    }

    /// Tries it out, since Jupyter fails obscurely in a home that is full or read-only.
    pub fn usable(&self, home: &Home) -> Result<PathBuf, String> {
        let folder = match home {
            Home::Account => self.home.clone(),
            Home::Scratch => std::env::current_dir().unwrap_or_else(|_| ".".into()),
            Home::At(folder) => folder.clone(),
        };
        let trial = || {
            // Not its parents: if those are missing, the storage is not mounted.
            if matches!(home, Home::At(_)) && !folder.exists() {
                std::fs::DirBuilder::new().mode(0o700).create(&folder)?;
            }
            let mut file = tempfile::tempfile_in(&folder)?;
            file.write_all(b"gpuspawner")?;
            // NFS reports a full quota only now.
            file.sync_data()
        };
        match trial() {
            Ok(()) => Ok(folder),
            Err(error) => Err(format!("Nothing can be written in {}: {error}.", folder.display())),
        }
    }
}
