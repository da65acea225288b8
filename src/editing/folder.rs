//! Writing to the profiles folder.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use super::EditError;
use crate::profile::Source;

/// Root can write anywhere, so a mode without write bits counts by itself.
fn is_marked_read_only(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.permissions().readonly())
}

fn refusal(path: &Path) -> String {
    format!("{} is read-only. Change profiles where they are managed.", path.display())
}

pub fn why_read_only(source: &Source) -> Option<String> {
    match source {
        Source::BuiltIn => Some(
            "The built-in profiles are read-only. To edit profiles, make a profiles folder \
             beside the configuration file and restart the service."
                .into(),
        ),
        Source::Folder(folder) => {
            let is_closed =
                is_marked_read_only(folder) || access(folder, AccessFlags::W_OK).is_err();
            is_closed.then(|| refusal(folder))
        }
    }
}

fn change(path: &Path, work: impl FnOnce() -> io::Result<()>) -> Result<(), EditError> {
    let done =
        if is_marked_read_only(path) { Err(ErrorKind::PermissionDenied.into()) } else { work() };
    done.map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
            EditError::ReadOnly(refusal(path))
        }
        _ => EditError::Disk(format!("Cannot change {}: {error}", path.display())),
    })
}

/// Readers see the old file or the new one, never a part. A link stays a link.
pub fn write(path: &Path, text: &str) -> Result<(), EditError> {
    change(path, || {
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().ok_or(ErrorKind::NotFound)?;
        let mode = fs::metadata(&target).map_or(Permissions::from_mode(0o644), |m| m.permissions());
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().set_permissions(mode)?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        File::open(folder)?.sync_all()
    })
}

pub fn remove(path: &Path) -> Result<(), EditError> {
    change(path, || fs::remove_file(path))
}
