//! Reading sinfo, and telling which nodes a job can land on.

use std::collections::BTreeMap;

use super::addresses::Address;
use super::request;
use crate::job::Job;
use crate::profile::Span;
use crate::scheduler::{Cards, Node, Unavailable};
use crate::text::one_line;

/// Without the suffixes, sinfo cuts each field at 20 characters.
pub const FORMAT: &str =
    "NodeList:|,NodeAddr:|,Partition:|,Available:|,StateComplete:|,Gres:|,GresUsed:|,Features:|";

/// The nodes, and the address of each.
pub fn parse(output: &str) -> Result<(Vec<Node>, Vec<Address>), Unavailable> {
    let Some((_, table)) = output.split_once("NODELIST|") else {
        return Err(Unavailable(format!("sinfo printed no table: {}", one_line(output))));
    };
    let (mut nodes, mut addresses) = (BTreeMap::new(), Vec::new());
    for line in table.lines().skip(1) {
        let fields: Vec<_> = line.split('|').collect();
        let [name, address, partition, open, state, gres, used, features, ..] = fields[..] else {
            continue;
        };
        addresses.push(Address::new(name, address, state.split('+')));
        // A node has a line for each of its partitions.
        let node = nodes.entry(name).or_insert_with(|| Node {
            name: name.to_owned(),
            features: features.split(',').map(str::to_owned).collect(),
            taking_jobs: takes_jobs(state.split('+')),
            cards: cards(gres, used),
            ..Node::default()
        });
        if open == "up" {
            node.queues.push(partition.trim_end_matches('*').to_owned());
            node.in_default_queue |= partition.ends_with('*');
        }
    }
    Ok((nodes.into_values().collect(), addresses))
}

pub fn takes_jobs<'a>(mut flags: impl Iterator<Item = &'a str>) -> bool {
    const CLOSED: &[&str] = &[
        "down",
        "drain",
        "fail",
        "maint",
        "reserved",
        "not_responding",
        "inval",
        "future",
        "unknown",
    ];
    !flags.any(|flag| CLOSED.iter().any(|closed| flag.to_lowercase().starts_with(closed)))
}

pub fn cards(gres: &str, used: &str) -> Vec<Cards> {
    let used = gpu_counts(used);
    let kinds = gpu_counts(gres).into_iter().map(|(kind, total)| Cards {
        free: total.saturating_sub(used.get(&kind).copied().unwrap_or(0)),
        kind,
        total,
        ..Cards::default()
    });
    kinds.collect()
}

/// Reads `gpu:a30:2(IDX:0,2),gpu:1,shard:8`.
fn gpu_counts(gres: &str) -> BTreeMap<Option<String>, u32> {
    let gres = gres.replace(":(null)", "");
    let outside_brackets: String = gres.split(['(', ')']).step_by(2).collect();
    let mut counts = BTreeMap::new();
    for entry in outside_brackets.split(',') {
        let (kind, count) = match entry.split(':').collect::<Vec<_>>()[..] {
            ["gpu", count] => (None, count),
            ["gpu", kind, count] => (Some(kind.to_owned()), count),
            _ => continue,
        };
        let sum: &mut u32 = counts.entry(kind).or_default();
        *sum = sum.saturating_add(count.parse().unwrap_or(0));
    }
    counts
}

fn names_partition(job: &Job, partition: &str) -> bool {
    job.queue.iter().flat_map(|queues| queues.split(',')).any(|queue| queue == partition)
}

/// Of partitions by their names, the default's with a `*`. A job that names several gets the longest.
pub fn longest_time<'a>(limits: impl Iterator<Item = (&'a str, Span)>, job: &Job) -> Option<Span> {
    let is_wanted = |partition: &str| match job.queue {
        Some(_) => names_partition(job, partition.trim_end_matches('*')),
        None => partition.ends_with('*') && !request::gives(job, &["partition"]),
    };
    limits.filter(|(name, _)| is_wanted(name)).map(|(_, limit)| limit).max()
}

pub fn fits(job: &Job, node: &Node, cards: &Cards) -> Option<bool> {
    if request::gives(job, &["partition", "constraint", "reservation", "nodelist", "exclude"]) {
        return None;
    }
    let in_queue = match &job.queue {
        Some(_) => node.queues.iter().any(|queue| names_partition(job, queue)),
        None => node.in_default_queue,
    };
    let has = |feature: &str| node.features.iter().any(|known| known == feature);
    let constraint_holds = match job.gpu.constraint.as_deref() {
        None => true,
        Some(nested) if nested.contains(['(', '[', '*', '!']) => return None,
        Some(mixed) if mixed.contains('|') && mixed.contains(['&', ',']) => return None,
        Some(any) if any.contains('|') => any.split('|').any(has),
        Some(all) => all.split(['&', ',']).all(has),
    };
    Some(constraint_holds && in_queue && (job.gpu.kind.is_none() || job.gpu.kind == cards.kind))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::Availability;

    const SINFO: &str = "\
NODELIST|NODE_ADDR|PARTITION|AVAIL|STATECOMPLETE|GRES|GRES_USED|AVAIL_FEATURES|
cpu1|10.0.0.1|submit*|up|idle|(null)|gpu:0|(null)|
mixed|10.0.0.2|gpu|up|mixed|gpu:a30:4(S:0-1),gpu:tesla:2|gpu:a30:2(IDX:0,2),gpu:tesla:0(IDX:N/A)|new,big|
mixed|10.0.0.2|long|down|mixed|gpu:a30:4(S:0-1),gpu:tesla:2|gpu:a30:2(IDX:0,2),gpu:tesla:0(IDX:N/A)|new,big|
plain|10.0.0.3|gpu|up|mixed|gpu:8|gpu:(null):3(IDX:0-2)|old|
drained|10.0.0.4|gpu|up|idle+drain|gpu:a30:4|gpu:a30:0(IDX:N/A)|new|
";

    fn free_of(profile: &str) -> Option<(u32, u32)> {
        let profile = toml::from_str(&format!("title = 't'\n{profile}")).unwrap();
        let job = Job::example(&profile, &Default::default()).unwrap();
        let (nodes, _) = parse(SINFO).unwrap();
        Availability::count(&nodes, |node, cards| fits(&job, node, cards))
            .map(|a| (a.free, a.total))
    }

    #[test]
    fn only_cards_that_the_job_could_get_are_counted() {
        assert_eq!(free_of("queue = 'gpu'"), Some((9, 14)));
        assert_eq!(free_of("queue = 'gpu'\ngpu.type = 'a30'"), Some((2, 4)));
        assert_eq!(free_of("queue = 'gpu'\ngpu.constraint = 'new&big'"), Some((4, 6)));
        assert_eq!(free_of("queue = 'gpu'\ngpu.constraint = 'old|none'"), Some((5, 8)));
        assert_eq!(free_of("queue = 'long'"), Some((0, 0)));
        assert_eq!(free_of("directives = ['-p gpu']"), None);
        assert_eq!(free_of("queue = 'gpu'\ngpu.constraint = '[new*2]'"), None);
    }
}
