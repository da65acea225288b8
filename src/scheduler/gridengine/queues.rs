//! Reading qstat's queues, and telling which hosts a job can land on.

use std::collections::BTreeMap;

use super::groups::HostGroups;
use super::xml;
use crate::job::Job;
use crate::scheduler::{Cards, Node, Unavailable};

/// Grid Engine tells only what is free, so the total is that plus what running jobs asked for.
pub fn parse(output: &str, resource: &str) -> Result<Vec<Node>, Unavailable> {
    let document = xml::document(output, "job_info")?;
    let mut hosts: BTreeMap<&str, (Node, u32, u32)> = BTreeMap::new();
    for instance in xml::all(document.root(), "Queue-List") {
        let Some((queue, host)) = xml::text(instance, "name").and_then(|name| name.split_once('@'))
        else {
            continue;
        };
        let amounts = |element| {
            let named = xml::all(instance, element)
                .filter(|found| found.attribute("name") == Some(resource));
            named.filter_map(|found| found.text()?.parse::<f64>().ok()).sum::<f64>() as u32
        };
        let (node, free, used) = hosts.entry(host).or_default();
        *free = amounts("resource").max(*free);
        *used = amounts("hard_request").saturating_add(*used);
        // An alarm only says that the host is busy.
        if xml::text(instance, "state").unwrap_or_default().chars().all(|flag| "aA".contains(flag))
        {
            node.taking_jobs = true;
            node.queues.push(queue.to_owned());
        } else {
            node.features.push(closed(queue));
        }
    }
    let nodes = hosts.into_iter().map(|(name, (node, free, used))| {
        let cards = Cards { free, total: free.saturating_add(used), ..Cards::default() };
        Node {
            name: name.to_owned(),
            cards: Vec::from_iter((cards.total > 0).then_some(cards)),
            ..node
        }
    });
    Ok(nodes.collect())
}

fn closed(queue: &str) -> String {
    format!("closed:{queue}")
}

pub fn fits(job: &Job, node: &Node, groups: &HostGroups) -> Option<bool> {
    let Some(wanted) = &job.queue else { return Some(true) };
    if wanted.contains(['*', '?']) {
        return None;
    }
    wanted.split(',').try_fold(false, |any, instance| {
        let (queue, place) = instance.split_once('@').unwrap_or((instance, &node.name));
        Some(
            any || (groups.includes(place, &node.name)?
                && node.queues.iter().any(|open| open == queue)),
        )
    })
}

/// Whether the host has enough GPUs for the job, behind a queue that is closed.
pub fn is_closed_to(job: &Job, node: &Node) -> bool {
    let is_closed = |instance: &str| {
        node.features.contains(&closed(instance.split('@').next().unwrap_or(instance)))
    };
    let enough = node.cards.iter().map(|cards| cards.total).sum::<u32>() >= job.gpus;
    enough
        && job.queue.as_ref().map_or(!node.taking_jobs, |wanted| wanted.split(',').any(is_closed))
}
