//! What a check found, and how that is shown.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::cli::output;
use crate::text::{counted, one_line};

#[derive(Deserialize, Serialize)]
pub struct Finding {
    subject: String,
    seen: String,
    grade: Grade,
}

/// Anything short of `Ok` comes with its remedy.
#[derive(Deserialize, Serialize)]
enum Grade {
    Ok,
    Warning(String),
    Failure(String),
}

impl Finding {
    fn new(subject: &str, seen: impl Display, grade: Grade) -> Self {
        Self { subject: subject.into(), seen: seen.to_string(), grade }
    }

    pub fn ok(subject: &str, seen: impl Display) -> Self {
        Self::new(subject, seen, Grade::Ok)
    }

    pub fn warning(subject: &str, seen: impl Display, remedy: impl Display) -> Self {
        Self::new(subject, seen, Grade::Warning(remedy.to_string()))
    }

    pub fn failure(subject: &str, seen: impl Display, remedy: impl Display) -> Self {
        Self::new(subject, seen, Grade::Failure(remedy.to_string()))
    }
}

/// Prints each finding as it comes, since some checks take long.
#[derive(Default)]
pub struct Report {
    warnings: u64,
    failures: u64,
}

impl Report {
    pub fn add(&mut self, Finding { subject, seen, grade }: Finding) {
        self.warnings += u64::from(matches!(grade, Grade::Warning(_)));
        self.failures += u64::from(matches!(grade, Grade::Failure(_)));
        let (label, remedy) = match grade {
            Grade::Ok => ("ok", None),
            Grade::Warning(remedy) => ("warn", Some(remedy)),
            Grade::Failure(remedy) => ("FAIL", Some(remedy)),
        };
        let mut text = format!("{label:4}  {}", one_line(&format!("{subject}: {seen}")));
        text.extend(remedy.map(|remedy| format!("\n      remedy: {}", one_line(&remedy))));
        // The trial's job must still be stopped, so nothing that befalls the output ends the run.
        let _ = output::line(&text);
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        findings.into_iter().for_each(|finding| self.add(finding));
    }

    pub fn has_failure(&self) -> bool {
        self.failures > 0
    }

    pub fn conclude(self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.has_failure(), "{} failed", counted(self.failures, "check"));
        output::line(&format!("No check failed; {}.", counted(self.warnings, "warning")))
    }
}
