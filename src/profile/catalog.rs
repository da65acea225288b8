//! The profiles in service, kept in step with their folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::{Profile, is_plain_name};
use crate::toml_file::{self, BadFile, Mistake};

const BUILT_IN: [(&str, &str); 4] = [
    ("a30", include_str!("../../profiles/a30.toml")),
    ("gtx1080", include_str!("../../profiles/gtx1080.toml")),
    ("submit-gpu", include_str!("../../profiles/submit-gpu.toml")),
    ("v100", include_str!("../../profiles/v100.toml")),
];

#[derive(Clone, Debug)]
pub enum Source {
    BuiltIn,
    Folder(PathBuf),
}

/// The checks that need to know the clusters, which this module does not.
pub type Check = dyn Fn(&Profile) -> Vec<Mistake> + Send + Sync;

/// The profiles at one moment.
#[derive(Clone, Default)]
pub struct Shelf {
    /// A profile whose file is broken stays here in its last good version.
    pub profiles: BTreeMap<String, Arc<Profile>>,
    pub broken: BTreeMap<String, BadFile>,
}

impl Shelf {
    /// In the order that users see: the default comes first.
    pub fn ordered(&self) -> Vec<(&str, &Arc<Profile>)> {
        let mut all: Vec<_> = self.profiles.iter().map(|(name, p)| (name.as_str(), p)).collect();
        all.sort_by_key(|(_, profile)| !profile.default);
        all
    }
}

type Texts = BTreeMap<String, Result<String, BadFile>>;

pub struct Catalog {
    source: Source,
    check: Box<Check>,
    texts: Mutex<Texts>,
    shelf: RwLock<Arc<Shelf>>,
}

impl Catalog {
    pub fn open(source: Source, check: Box<Check>) -> anyhow::Result<Self> {
        let catalog = Self { source, check, texts: Mutex::default(), shelf: RwLock::default() };
        catalog.refresh()?;
        Ok(catalog)
    }

    pub fn shelf(&self) -> Arc<Shelf> {
        self.shelf.read().clone()
    }

    /// Compares contents, since neither file events nor times can be trusted over NFS.
    pub fn refresh(&self) -> anyhow::Result<()> {
        let mut known = self.texts.lock();
        let texts = self.read_all()?;
        if texts == *known {
            return Ok(());
        }
        let mut shelf = Shelf::clone(&self.shelf());
        shelf.profiles.retain(|name, _| texts.contains_key(name));
        shelf.broken.retain(|name, _| texts.contains_key(name));
        for (name, text) in texts.iter().filter(|(name, text)| known.get(*name) != Some(text)) {
            let file = self.file_of(name).display().to_string();
            match text.clone().and_then(|text| parse(name, &file, &text, &self.check)) {
                Ok(profile) => {
                    tracing::info!(profile = name, "profile loaded");
                    shelf.broken.remove(name);
                    shelf.profiles.insert(name.clone(), Arc::new(profile));
                }
                Err(bad) => {
                    tracing::error!(profile = name, error = %bad, "profile file is broken");
                    shelf.broken.insert(name.clone(), bad);
                }
            }
        }
        *self.shelf.write() = Arc::new(shelf);
        *known = texts;
        Ok(())
    }

    fn file_of(&self, name: &str) -> PathBuf {
        let file = format!("{name}.toml");
        match &self.source {
            Source::BuiltIn => file.into(),
            Source::Folder(folder) => folder.join(file),
        }
    }

    fn read_all(&self) -> anyhow::Result<Texts> {
        match &self.source {
            Source::BuiltIn => Ok(BUILT_IN.map(|(n, text)| (n.into(), Ok(text.into()))).into()),
            Source::Folder(folder) => read_folder(folder).map_err(|error| {
                anyhow::anyhow!("cannot read the profiles folder {}: {error}", folder.display())
            }),
        }
    }
}

fn read_folder(folder: &Path) -> std::io::Result<Texts> {
    let mut texts = Texts::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let file_name = entry.file_name().to_string_lossy().into_owned();
        // Editors' backup and lock files are hidden, or end in something else.
        if let Some(name) = file_name.strip_suffix(".toml").filter(|name| !name.starts_with('.')) {
            texts.insert(name.to_owned(), toml_file::read(&entry.path()));
        }
    }
    Ok(texts)
}

pub fn parse(name: &str, file: &str, text: &str, check: &Check) -> Result<Profile, BadFile> {
    toml_file::parse(file, text, |profile: &Profile| {
        let mut mistakes = profile.mistakes();
        if !is_plain_name(name) {
            let rule = "a profile's name has up to 64 letters, digits, `.`, `_` and `-`";
            mistakes.push(Mistake::new("", rule));
        }
        if mistakes.is_empty() { check(profile) } else { mistakes }
    })
}
