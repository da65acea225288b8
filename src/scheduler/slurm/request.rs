//! A job, as sbatch's options.

use crate::job::Job;
use crate::scheduler::unsupported;
use crate::toml_file::Mistake;

/// Options that a directive may not give, and why.
const RESERVED: &[(&[&str], &str)] = &[
    (&["job-name"], "the service finds the job by its name"),
    (&["output", "error"], "the launcher collects the output"),
    (&["array", "requeue"], "a notebook is one job, run once"),
    (&["hold"], "a held job never starts"),
    (&["clusters"], "use `slurm_cluster` in the cluster's configuration"),
    (&["export"], "use `cuda.env`"),
    (&["wrap"], "use `command`"),
    (&["uid"], "the job runs as its user"),
    (&["wait", "test-only", "parsable", "quiet"], "the service needs sbatch's usual behaviour"),
];

const SHORT_FORMS: &[(char, &str)] = &[
    ('A', "account"),
    ('a', "array"),
    ('b', "begin"),
    ('C', "constraint"),
    ('c', "cpus-per-task"),
    ('e', "error"),
    ('G', "gpus"),
    ('H', "hold"),
    ('J', "job-name"),
    ('L', "licenses"),
    ('M', "clusters"),
    ('N', "nodes"),
    ('n', "ntasks"),
    ('o', "output"),
    ('p', "partition"),
    ('Q', "quiet"),
    ('q', "qos"),
    ('t', "time"),
    ('W', "wait"),
    ('w', "nodelist"),
    ('x', "exclude"),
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

/// The options in a directive, each by its long name, with its value or an empty one.
pub fn parse(directive: &str) -> Result<Vec<(String, String)>, String> {
    let not_an_option = || format!("`{directive}` is not an sbatch option, like `--qos=normal`");
    let mut options: Vec<(String, String)> = Vec::new();
    for word in shlex::split(bare(directive)).ok_or_else(not_an_option)? {
        let mut rest = word.chars().skip(1);
        if let Some(long) = word.strip_prefix("--") {
            let (name, value) = long.split_once('=').unwrap_or((long, ""));
            options.push((name.to_owned(), value.to_owned()));
        } else if let Some(short) = rest.next().filter(|_| word.starts_with('-')) {
            let long = SHORT_FORMS.iter().find(|(known, _)| *known == short);
            options.push((
                long.map_or(short.to_string(), |(_, long)| (*long).to_owned()),
                rest.collect(),
            ));
        } else {
            // sbatch would take a stray word for the script, and ignore what follows.
            options.last_mut().filter(|(_, value)| value.is_empty()).ok_or_else(not_an_option)?.1 =
                word;
        }
    }
    Ok(options)
}

/// Whether a directive gives one of these options.
pub fn gives(job: &Job, options: &[&str]) -> bool {
    let mut given = job.directives.iter().flat_map(|line| parse(line)).flatten();
    given.any(|(name, _)| options.contains(&name.as_str()))
}

fn check_directive(job: &Job, directive: &str) -> Result<(), String> {
    for (name, _) in parse(directive)? {
        if let Some((_, why)) = RESERVED.iter().find(|(names, _)| names.contains(&name.as_str())) {
            return Err(format!("`--{name}` cannot be given here: {why}"));
        }
        // sbatch keeps only the last of a repeated option, so one of the two would be lost.
        let asks_for_gpus = job.gpus > 0
            && ["gres", "gpus", "gpus-per-node", "gpus-per-task"].contains(&name.as_str());
        if asks_for_gpus || resources(job).iter().any(|(ours, _)| *ours == name) {
            return Err(format!("`--{name}` is already set by the profile's other keys"));
        }
    }
    Ok(())
}

pub fn resources(job: &Job) -> Vec<(&'static str, String)> {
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
