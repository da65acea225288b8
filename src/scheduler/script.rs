//! The job script, which does nothing but start the launcher.

use minijinja::context;

use super::Submission;
use crate::job::template;
use crate::wire;

pub struct Script<'a> {
    pub launcher: &'a str,
    /// Whole lines, in the scheduler's syntax.
    pub directives: Vec<String>,
    /// A shell expansion that gives the job's id.
    pub job_id: &'a str,
}

impl Script<'_> {
    pub fn render(self, submission: &Submission) -> Result<String, String> {
        let variables = context! {
            launcher => self.launcher,
            directives => self.directives,
            job_id => self.job_id,
            spawn => submission.spawn,
            log => wire::fallback_log(submission.spawn),
            folder => wire::USER_FOLDER,
            ticket => serde_json::to_string(submission.ticket).map_err(|e| e.to_string())?,
        };
        template::shell(include_str!("job.sh.j2"), variables)
    }
}
