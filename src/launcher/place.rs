//! Who the launcher is on its node, and where it may write.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use nix::unistd::{Uid, User};

use crate::wire::Home;

pub struct Place {
    pub home: PathBuf,
    /// What a login would set; not every scheduler does.
    pub login: Vec<(&'static str, std::ffi::OsString)>,
    /// A folder that the child may make, and that goes when it ends.
    pub scratch: PathBuf,
}

impl Place {
    pub fn find(instance: &str) -> Self {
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
        Self { home, login, scratch: std::env::temp_dir().join(format!("gpuspawner-{instance}")) }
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
