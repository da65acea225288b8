//! GPU use: each profile's hours, and each spawn's plot.

use actix_web::web;
use minijinja::{Value, context};

use super::page::Reply;
use super::session::Admin;
use crate::profile::Quantity;
use crate::spawn::usage::{Point, TRIAL_LIMITS};
use crate::spawn::{Spawn, Spawns};

pub async fn list(admin: Admin, spawns: web::Data<Spawns>) -> Reply {
    let hours = spawns.meters.hours().await.map_err(|error| admin.place.unavailable(error))?;
    let shelf = spawns.context.catalog.shelf();
    let profiles = hours.iter().map(|(name, hours)| {
        let of = |measure: &str| hours.get(measure).copied().unwrap_or(0.0);
        let shown = |measure: &str| format!("{:.1}", of(measure));
        context! {
            name => name.as_str(),
            held => shown("held"),
            used => shown("used"),
            unknown => format!("{:.1}", (of("held") - of("measured")).max(0.0)),
            percent => (of("measured") > 0.0).then(|| (100.0 * of("used") / of("measured")).round() as i64),
            limit => shelf.profiles.get(name).and_then(|profile| profile.idle_limit).map(Quantity::label),
            freed => TRIAL_LIMITS.map(|limit| shown(&format!("idle-{}", limit.seconds()))).to_vec(),
        }
    });
    let limits = TRIAL_LIMITS.map(Quantity::label).to_vec();
    Ok(admin.page("usage.html", context!(profiles => profiles.collect::<Vec<_>>(), limits)))
}

/// SVG paths in a box of 1000 by 100, with gaps where nothing was measured.
pub fn plot(spawn: &Spawn, points: &[Point]) -> Option<Value> {
    let (first, last) = (points.first()?.at, points.last()?.at);
    points.iter().find(|point| point.percent.or(point.memory_mb).is_some())?;
    let path = |percent_of: &dyn Fn(&Point) -> Option<f64>| {
        let mut pen = 'M';
        let steps = points.iter().filter_map(|point| {
            let percent = percent_of(point);
            let command = std::mem::replace(&mut pen, if percent.is_some() { 'L' } else { 'M' });
            let x = 1000.0 * (point.at - first) as f64 / (last - first).max(1) as f64;
            Some(format!("{command}{x:.1} {:.1}h0", 100.0 - percent?.min(100.0)))
        });
        steps.collect::<String>()
    };
    let card = spawn.hardware.cards.as_ref().and_then(|cards| cards.first()?.memory_mb);
    let time = |seconds| jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string();
    Some(context! {
        busy => path(&|point| point.percent),
        memory => path(&|point| Some(100.0 * point.memory_mb? / f64::from(card?.max(1)))),
        from => time(first),
        to => time(last),
    })
}
