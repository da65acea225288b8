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
    /// Lines of bash to run first.
    pub preamble: String,
    /// For a scheduler that shows scripts to other users.
    pub ticket_in_file: bool,
}

impl<'a> Script<'a> {
    pub fn new(launcher: &'a str, job_id: &'a str) -> Self {
        Self {
            launcher,
            directives: Vec::new(),
            job_id,
            preamble: String::new(),
            ticket_in_file: false,
        }
    }

    pub fn render(self, submission: &Submission) -> Result<String, String> {
        let variables = context! {
                   launcher => self.launcher,
                   directives => self.directives,
                   job_id => self.job_id,
                   spawn => submission.spawn,
                   log => wire::fallback_log(submission.spawn),
                   folder => wire::USER_FOLDER,
                   preamble => self.preamble,
        ticket_file => self.ticket_in_file.then(|| wire::ticket_file(submission.spawn)),
                   ticket => submission.ticket_json(),
               };
        template::shell(include_str!("job.sh.j2"), variables)
    }
}
