//! The bash that prepares a job's environment and then becomes Jupyter.

use minijinja::context;

use super::{Job, template};
use crate::wire::FAILURE_PREFIX;

impl Job {
    /// `note` is written to the log first.
    pub fn setup_script(&self, note: Option<&str>) -> Result<String, String> {
        let cuda = &self.cuda;
        let env: Vec<_> = cuda.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let variables = context! {
            note,
            env,
            failure_prefix => FAILURE_PREFIX,
            prologue => cuda.prologue.clone(),
            source => cuda.source.clone(),
            unload => cuda.unload.clone(),
            modules => cuda.modules.clone(),
            root => cuda.root.clone(),
        };
        template::shell(include_str!("setup.sh.j2"), variables)
    }
}
