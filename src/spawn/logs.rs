//! The end of each job's output, one private file a spawn.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A log is cut back to this when it has grown to twice as much.
const KEPT_BYTES: usize = 128 * 1024;

#[derive(Clone)]
pub struct Logs(PathBuf);

impl Logs {
    pub fn open(state_dir: &Path) -> io::Result<Self> {
        let folder = state_dir.join(crate::store::LOGS);
        crate::keys::private_folder(&folder)?;
        Ok(Self(folder))
    }

    fn path(&self, spawn: &str) -> PathBuf {
        self.0.join(format!("{spawn}.log"))
    }

    pub async fn append(&self, spawn: &str, text: String) -> io::Result<()> {
        let (folder, path) = (self.0.clone(), self.path(spawn));
        let work = move || {
            let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            file.write_all(crate::text::printable(&text).as_bytes())?;
            if file.metadata()?.len() > 2 * KEPT_BYTES as u64 {
                let whole = fs::read(&path)?;
                let mut shorter = tempfile::NamedTempFile::new_in(folder)?;
                shorter.write_all(&whole[whole.len().saturating_sub(KEPT_BYTES)..])?;
                shorter.persist(&path)?;
            }
            Ok(())
        };
        tokio::task::spawn_blocking(work).await?
    }

    pub async fn remove(&self, spawn: &str) {
        let _ = tokio::fs::remove_file(self.path(spawn)).await;
    }

    pub async fn read(&self, spawn: &str, last_lines: Option<usize>) -> io::Result<String> {
        let bytes = match tokio::fs::read(self.path(spawn)).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other?,
        };
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        Ok(lines[last_lines.map_or(0, |last| lines.len().saturating_sub(last))..].concat())
    }
}
