//! Private files in a user's home. They are written as that user, since root is often squashed there.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::wire::USER_FOLDER;

/// Far longer than any job waits. What is this old was left by a job that never tidied up.
const LEFT_OVER_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// `file` is relative to `home`. Returns its folder.
pub fn write(home: &Path, file: &str, content: &str) -> Result<PathBuf, String> {
    let folder = home.join(USER_FOLDER);
    let written = || {
        crate::keys::private_folder(&folder)?;
        remove_left_overs(&folder)?;
        let mut options = OpenOptions::new();
        let mut file =
            options.write(true).create(true).truncate(true).mode(0o600).open(home.join(file))?;
        file.write_all(content.as_bytes())?;
        file.sync_data()
    };
    match written() {
        Ok(()) => Ok(folder),
        Err(error) => Err(format!("Nothing can be written in {}: {error}", folder.display())),
    }
}

fn remove_left_overs(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        let ours =
            entry.path().extension().is_some_and(|ending| ending == "ticket" || ending == "log");
        let changed = entry.metadata().and_then(|metadata| metadata.modified());
        if ours && changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LEFT_OVER_AFTER)) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
