//! Reading qstat's jobs, and qacct.

use std::collections::HashMap;

use super::xml;
use crate::scheduler::{JobRef, JobStatus, Listed, Reason, Unavailable, Verdict, spawn_of, tag};
use crate::text::one_line;

const IN_ERROR: &str = "it is in the error state (Eqw)";

pub fn parse(output: &str) -> Result<Vec<Listed>, Unavailable> {
    let document = xml::document(output, "job_info")?;
    Ok(xml::all(document.root(), "job_list").filter_map(job).collect())
}

fn job(element: roxmltree::Node) -> Option<Listed> {
    let queue = xml::text(element, "queue_name").and_then(|queue| queue.split_once('@'));
    let host = queue.map(|(_, host)| host.to_owned());
    Some(Listed {
        spawn: spawn_of(xml::text(element, "JB_name")?)?.to_owned(),
        owner: xml::text(element, "JB_owner")?.to_owned(),
        id: xml::text(element, "JB_job_number")?.to_owned(),
        // The element, because the attribute of this name calls Eqw "pending".
        status: status(xml::text(element, "state")?),
        node: host.clone(),
        address: host,
        time_limit: None,
    })
}

fn status(state: &str) -> JobStatus {
    let stuck = |why| JobStatus::Stuck(Verdict::because(Reason::Rejected, why));
    match state {
        _ if state.contains('d') => JobStatus::Finishing,
        _ if state.contains('E') => stuck(IN_ERROR),
        _ if !state.contains('q') => JobStatus::Running,
        _ if state.contains('h') => stuck("it was put on hold"),
        _ => JobStatus::Pending(None),
    }
}

pub fn is_in_error(job: &Listed) -> bool {
    matches!(&job.status, JobStatus::Stuck(verdict) if verdict.detail.as_deref() == Some(IN_ERROR))
}

/// `details` is from `qstat -xml -j`.
pub fn explain_errors(jobs: &mut [Listed], details: &str) {
    let Ok(document) = xml::document(details, "detailed_job_info") else { return };
    for number in xml::all(document.root(), "JB_job_number") {
        let job = jobs.iter_mut().find(|job| Some(job.id.as_str()) == number.text());
        let message =
            number.parent().and_then(|parent| xml::all(parent, "QIM_message").last()?.text());
        let (Some(job), Some(message)) = (job, message) else { continue };
        // It starts with a time and process ids: `01/02/2027 11:37:18 [1001:5992]: `.
        let message = one_line(message.split_once("]: ").map_or(message, |(_, rest)| rest));
        job.status = JobStatus::Stuck(
            match message.starts_with("exit_status of job") && message.ends_with("= 100") {
                // The job script's way to say what a shell says with 127.
                true => Verdict::of_exit(Some(127)),
                false => Verdict::because(Reason::Rejected, format!("{IN_ERROR}, with {message}")),
            },
        );
    }
}

fn field(record: &str, name: &str) -> Option<String> {
    let value = record.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.map(|value| value.trim().to_owned())
}

pub fn accounted(output: &str, missing: &[JobRef]) -> Vec<Listed> {
    let by_tag: HashMap<_, _> = missing.iter().map(|job| (tag(&job.spawn), job)).collect();
    output
        .split("==========")
        .filter_map(|record| ended(record, by_tag.get(&field(record, "jobname")?)?))
        .collect()
}

fn ended(record: &str, wanted: &JobRef) -> Option<Listed> {
    if field(record, "owner")? != wanted.owner || field(record, "jobnumber") != wanted.id {
        return None;
    }
    let number = |text: &str| text.split([' ', ':']).next()?.parse().ok();
    let failed = field(record, "failed")?;
    // The exit status is 0 for a job that never started, so `failed` comes first.
    let verdict = match number(&failed)? {
        0 | 100 => Verdict::of_exit(number(&field(record, "exit_status")?)),
        37 => Verdict::new(Reason::TimeLimit),
        _ => Verdict::because(Reason::Failed, one_line(&failed)),
    };
    Some(Listed {
        spawn: wanted.spawn.clone(),
        owner: wanted.owner.clone(),
        id: wanted.id.clone()?,
        status: JobStatus::Ended(verdict),
        node: field(record, "hostname"),
        address: None,
        time_limit: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_in_xml_is_not_an_empty_queue() {
        assert!(parse("<?xml version='1.0'?>\n<comunication_error></comunication_error>").is_err());
        assert_eq!(parse("Hello\n<job_info><job_info></job_info></job_info>\nBye"), Ok(Vec::new()));
    }

    #[test]
    fn a_failed_start_is_not_a_clean_exit() {
        let wanted = JobRef {
            spawn: "s".into(),
            owner: "alice".into(),
            id: Some("2".into()),
            urgent: false,
        };
        let output = "==========\njobname      gpuspawner-s\nowner        alice\njobnumber    2\nfailed       28  : changing into working directory\nexit_status  0\n";
        let verdict = Verdict::because(Reason::Failed, "28 : changing into working directory");
        assert_eq!(accounted(output, &[wanted])[0].status, JobStatus::Ended(verdict));
    }
}
