//! Reading squeue.

use super::states;
use crate::profile::Span;
use crate::scheduler::{Listed, TAG_LENGTH, Unavailable, spawn_of};
use crate::text::one_line;

/// Any user can put line breaks and `|` in a job's name. Cut to a tag's length, a name has no
/// room to pass for another job's line.
pub fn format() -> String {
    format!(
        "JobID:|,UserName:|,State:|,exit_code:|,BatchHost:|,TimeLimit:@,StartTime:@,Partition:|,Reason:|,Name:{TAG_LENGTH}"
    )
}

pub fn parse(output: &str) -> Result<Vec<Listed>, Unavailable> {
    // The header is what tells an empty queue from a command that printed nothing.
    let Some((_, table)) = output.split_once("JOBID|USER|STATE|") else {
        return Err(Unavailable(format!("squeue printed no table: {}", one_line(output))));
    };
    Ok(table.lines().filter_map(job).collect())
}

fn job(line: &str) -> Option<Listed> {
    let (fields, name) = line.rsplit_once('|')?;
    let spawn = spawn_of(name.trim_end())?;
    let fields: Vec<_> = fields.splitn(7, '|').collect();
    let [id, owner, state, exit, node, rest, reason] = fields[..] else { return None };
    let mut rest = rest.splitn(3, '@');
    let [limit, start, partitions] = std::array::from_fn(|_| rest.next().unwrap_or_default());
    Some(Listed {
        spawn: spawn.to_owned(),
        owner: owner_named(owner),
        id: id.to_owned(),
        status: states::status(state, reason, partitions, exit_code(exit), start.parse().ok()),
        node: Some(node.to_owned()).filter(|node| !["n/a", "", "(null)"].contains(&node.as_str())),
        address: None,
        time_limit: time_limit(limit),
    })
}

/// For a uid that it cannot look up, Slurm prints `nobody` or the number, by its release.
pub fn owner_named(name: &str) -> String {
    if name == "nobody" || name.parse::<u32>().is_ok() { String::new() } else { name.to_owned() }
}

pub fn time_limit(text: &str) -> Option<Span> {
    match text.split(':').count() {
        _ if ["UNLIMITED", "infinite"].contains(&text) => "3650d".parse().ok(),
        2 => format!("00:{text}").parse().ok(),
        _ => text.parse().ok(),
    }
}

/// 22.05 prints the wait status, `768`; later versions print `3:0`.
fn exit_code(text: &str) -> Option<i32> {
    let (code, signal): (u8, u8) = match text.split_once(':') {
        Some((code, signal)) => (code.parse().ok()?, signal.parse().ok()?),
        None => text.parse::<u16>().ok()?.to_be_bytes().into(),
    };
    Some(if signal == 0 { code.into() } else { 128 + i32::from(signal & 0x7f) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::{JobStatus, Reason, Verdict};

    const HEADER: &str = "JOBID|USER|STATE|EXIT_CODE|EXEC_HOST|TIME_LIMIT|REASON|NAME\n";

    #[test]
    fn both_versions_give_the_same_exit_code() {
        for exit in ["768", "3:0"] {
            let row = format!(
                "1|alice|FAILED|{exit}|gpu-v100|30:00|NonZeroExitCode|gpuspawner-00112233aabbccdd\n"
            );
            let jobs = parse(&format!("CLUSTER: lab\n{HEADER}{row}")).unwrap();
            let verdict = Verdict { exit_code: Some(3), ..Verdict::new(Reason::Failed) };
            assert_eq!(jobs[0].status, JobStatus::Ended(verdict));
            assert_eq!(jobs[0].time_limit, "30m".parse().ok());
        }
    }

    #[test]
    fn output_without_a_header_is_not_an_empty_queue() {
        assert_eq!(parse(HEADER), Ok(Vec::new()));
        assert!(parse("").is_err() && parse("Maintenance tonight\n").is_err());
    }

    #[test]
    fn other_peoples_jobs_are_passed_over() {
        let rows = "2|bob|RUNNING|0|n1|1:00:00|None|train\n1|alice|FAILED|0|n1|\n";
        assert_eq!(parse(&format!("{HEADER}{rows}")), Ok(Vec::new()));
    }
}
