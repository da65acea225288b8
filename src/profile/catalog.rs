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
    /// What each readable file holds now, good or not.
    pub files: BTreeMap<String, Arc<str>>,
}

type Named<'a> = (&'a str, &'a Arc<Profile>);

impl Shelf {
    /// In the order that users see: by `order`, then the default, then by name.
    pub fn ordered(&self) -> Vec<Named<'_>> {
        let mut all: Vec<_> = self.profiles.iter().map(|(name, p)| (name.as_str(), p)).collect();
        all.sort_by_key(|(_, profile)| (profile.order.unwrap_or(i32::MAX), !profile.default));
        all
    }

    /// The mistake, if `profile` and another are both marked as the default.
    pub fn second_default(&self, name: &str, profile: &Profile) -> Option<Mistake> {
        if !profile.default {
            return None;
        }
        let (other, _) =
            self.profiles.iter().find(|(known, other)| *known != name && other.default)?;
        Some(Mistake::new("default", format!("{other} is the default; unmark it first")))
    }

    /// Those that the user sees, disabled ones too.
    pub fn open_to(&self, user: &str, groups: &[String]) -> Vec<Named<'_>> {
        self.ordered().into_iter().filter(|(_, profile)| profile.is_open_to(user, groups)).collect()
    }
}

/// The one marked as the default, or else the first; a disabled one only if all are.
pub fn default_among<'a>(offered: &[Named<'a>]) -> Option<Named<'a>> {
    offered
        .iter()
        .copied()
        .min_by_key(|(_, profile)| (profile.disabled.is_some(), !profile.default))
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

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// Reads `text` as the file of that name would be read.
    pub fn parse(&self, name: &str, text: &str) -> Result<Profile, BadFile> {
        parse(name, &self.file_of(name).display().to_string(), text, &self.check)
    }

    /// Serves an earlier version in place of a file that has been broken since the start.
    pub fn fall_back(&self, name: &str, profile: Profile) {
        let mut shelf = self.shelf.write();
        Arc::make_mut(&mut shelf).profiles.entry(name.to_owned()).or_insert(Arc::new(profile));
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
            match text.clone().and_then(|text| self.parse(name, &text)) {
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
        let readable = texts.iter().filter_map(|(name, text)| Some((name, text.as_deref().ok()?)));
        shelf.files = readable.map(|(name, text)| (name.clone(), text.into())).collect();
        *self.shelf.write() = Arc::new(shelf);
        *known = texts;
        Ok(())
    }

    pub fn file_of(&self, name: &str) -> PathBuf {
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
        if let Some(name) =
            file_name.strip_suffix(".toml").filter(|name| !name.starts_with(['.', '#', '~']))
        {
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
        // No job can be made from a list that is wrong.
        if !mistakes.iter().any(|mistake| mistake.is_within("options")) {
            let mut further = check(profile);
            further.retain(|new| mistakes.iter().all(|known| known.key != new.key));
            mistakes.extend(further);
        }
        mistakes
    })
}
