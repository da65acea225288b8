//! A job, as sbatch's options.

use crate::job::Job;
use crate::scheduler::unsupported;
use crate::toml_file::Mistake;

/// Options that a directive may not give, with their short forms and the reason.
const RESERVED: &[(&str, Option<&str>, &str)] = &[
    ("job-name", Some("-J"), "the service finds the job by its name"),
    ("output", Some("-o"), "the launcher collects the output"),
    ("error", Some("-e"), "the launcher collects the output"),
    ("time", Some("-t"), "use `resources.time`"),
    ("array", Some("-a"), "a notebook is one job"),
    ("wait", Some("-W"), "the service must not wait for the job to end"),
    ("hold", Some("-H"), "a held job never starts"),
    ("clusters", Some("-M"), "use `slurm_cluster` in the cluster's configuration"),
    ("requeue", None, "a notebook cannot be run again"),
    ("export", None, "use `cuda.env`"),
    ("wrap", None, "use `command`"),
    ("uid", None, "the job runs as its user"),
    ("test-only", None, "no job would be submitted"),
    ("parsable", None, "the service reads sbatch's usual reply"),
];

pub fn check(job: &Job) -> Vec<Mistake> {
    let gpu = &job.gpu;
    let mut mistakes = unsupported(
        "Slurm",
        &[
            ("gpu.min_capability", gpu.min_capability.is_some()),
            ("gpu.min_memory", gpu.min_memory.is_some()),
            ("requirements", job.requirements.is_some()),
            ("parallel_environment", job.parallel_environment.is_some()),
            ("ephemeral", job.ephemeral),
        ],
    );
    let refusals = job.directives.iter().filter_map(|line| check_directive(job, line).err());
    mistakes.extend(refusals.map(|why| Mistake::new("directives", why)));
    mistakes
}

/// Admins paste whole lines from their site's guide.
fn bare(directive: &str) -> &str {
    directive.strip_prefix("#SBATCH").unwrap_or(directive).trim_start()
}

pub fn words(directive: &str) -> Result<Vec<String>, String> {
    let words = shlex::split(bare(directive));
    words
        .filter(|words| words.first().is_some_and(|first| first.starts_with('-')))
        .ok_or_else(|| format!("`{directive}` is not an sbatch option, like `--qos=normal`"))
}

fn check_directive(job: &Job, directive: &str) -> Result<(), String> {
    let words = words(directive)?;
    let gives = |long: &str, short: Option<&str>| {
        words.iter().any(|word| match word.strip_prefix("--") {
            Some(option) => option.split('=').next() == Some(long),
            None => short.is_some_and(|short| word.starts_with(short)),
        })
    };
    if let Some((long, _, why)) = RESERVED.iter().find(|(long, short, _)| gives(long, *short)) {
        return Err(format!("`--{long}` cannot be given here: {why}"));
    }
    // sbatch keeps only the last of a repeated option, so one of the two would be lost.
    let ours = resources(job);
    let shorts = [
        ("partition", "-p"),
        ("account", "-A"),
        ("qos", "-q"),
        ("constraint", "-C"),
        ("cpus-per-task", "-c"),
    ];
    let short_of = |long| shorts.iter().find(|(name, _)| *name == long).map(|(_, short)| *short);
    match ours.iter().find(|(long, _)| gives(long, short_of(*long))) {
        Some((long, _)) => Err(format!("`--{long}` is already set by the profile's other keys")),
        None => Ok(()),
    }
}

fn resources(job: &Job) -> Vec<(&'static str, String)> {
    let kind = job.gpu.kind.as_ref().map(|kind| format!("{kind}:")).unwrap_or_default();
    let gpus = (job.gpus > 0).then(|| format!("{kind}{}", job.gpus));
    let per_task = job.gpu.per_task;
    let cpus = match job.cpus_per_gpu {
        Some(each) if !per_task => ("cpus-per-gpu", Some(each.to_string())),
        _ => ("cpus-per-task", job.cpus.map(|cpus| cpus.to_string())),
    };
    let options = [
        ("partition", job.queue.clone()),
        ("account", job.account.clone()),
        ("qos", job.qos.clone()),
        ("constraint", job.gpu.constraint.clone()),
        if per_task { ("gpus-per-task", gpus) } else { ("gres", gpus.map(|n| format!("gpu:{n}"))) },
        cpus,
        ("mem", job.memory.map(|size| size.to_string())),
        ("tmp", job.disk.map(|size| size.to_string())),
        ("time", Some(job.time.clock())),
    ];
    options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Later options win, so the site's can change the first few but not the last.
pub fn options(job: &Job, tag: &str) -> Vec<String> {
    // Without the last, the job would get the service's resource limits.
    let defaults = ["--nodes=1", "--ntasks=1", "--propagate=NONE"].map(String::from);
    let resources = resources(job).into_iter().map(|(name, value)| format!("--{name}={value}"));
    let site = job.directives.iter().map(|line| bare(line).to_owned());
    // sbatch runs in a bare environment. Exporting NONE would also empty a nested srun's.
    let fixed = ["--output=/dev/null", "--export=ALL", "--no-requeue"].map(String::from);
    let name = format!("--job-name={tag}");
    defaults.into_iter().chain(resources).chain(site).chain(fixed).chain([name]).collect()
}
