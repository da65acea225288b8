//! Reading TOML so that every mistake is reported with its file, line and key.

use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use utoipa::ToSchema;

pub const MAX_BYTES: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Mistake {
    /// The dotted path of the key; empty where the mistake is in no one key.
    pub key: String,
    pub line: Option<usize>,
    pub message: String,
}

impl Mistake {
    pub fn new(key: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { key: key.into(), line: None, message: message.to_string() }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Mistake {}

/// Everything that is wrong with one file.
#[derive(Clone, Debug, PartialEq)]
pub struct BadFile {
    pub file: String,
    pub mistakes: Vec<Mistake>,
}

impl fmt::Display for BadFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines = self.mistakes.iter().map(|mistake| match mistake.line {
            Some(line) => format!("{}:{line}: {mistake}", self.file),
            None => format!("{}: {mistake}", self.file),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for BadFile {}

pub fn read(path: &Path) -> Result<String, BadFile> {
    let limited = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > MAX_BYTES {
            return Err(io::Error::other("the file is larger than the limit of 64 KiB"));
        }
        String::from_utf8(bytes).map_err(|_| io::Error::other("TOML must be saved as UTF-8"))
    };
    limited().map_err(|error| BadFile {
        file: path.display().to_string(),
        mistakes: vec![Mistake::new("", error)],
    })
}

/// Parses `text`, then lets `check` look for the mistakes that types cannot catch.
pub fn parse<T: DeserializeOwned>(
    file: &str,
    text: &str,
    check: impl FnOnce(&T) -> Vec<Mistake>,
) -> Result<T, BadFile> {
    let bad = |mistakes| BadFile { file: file.to_owned(), mistakes };
    let describe = |key: String, error: &toml::de::Error| {
        let line = error.span().map(|span| line_at(text, span.start));
        bad(vec![Mistake { key, line, message: with_suggestion(error.message()) }])
    };
    let document = toml::Deserializer::parse(text).map_err(|e| describe(String::new(), &e))?;
    let value = serde_path_to_error::deserialize(document).map_err(|error| {
        describe(error.path().to_string().trim_matches('.').to_owned(), error.inner())
    })?;
    let mut mistakes = check(&value);
    for mistake in &mut mistakes {
        mistake.line = line_of(text, &mistake.key);
    }
    if mistakes.is_empty() { Ok(value) } else { Err(bad(mistakes)) }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// The line of `key`, or of the nearest table above it that the file has.
fn line_of(text: &str, key: &str) -> Option<usize> {
    let root = DeTable::parse(text).ok()?;
    let mut table = Some(root.get_ref());
    let mut line = None;
    for part in key.split('.') {
        let entry = table.and_then(|table| table.iter().find(|(name, _)| name.get_ref() == part));
        let Some((name, value)) = entry else { break };
        line = Some(line_at(text, name.span().start));
        table = DeValue::as_table(value.get_ref());
    }
    line
}

/// Serde lists every valid name after an unknown one; the nearest is the useful one.
fn with_suggestion(message: &str) -> String {
    let message = message.replace("unknown field", "unknown key");
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(typed) = names.next().filter(|_| message.starts_with("unknown ")) else {
        return message;
    };
    let nearest = names
        .map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), name), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match (nearest, message.split_once(", expected")) {
        (Some((_, name)), Some((start, _))) => format!("{start}; did you mean `{name}`?"),
        _ => message.clone(),
    }
}
