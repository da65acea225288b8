//! The health of each cluster.

use actix_web::web;
use minijinja::context;
use minijinja::value::Serde;

use super::page::Reply;
use super::session::Admin;
use crate::spawn::Spawns;

pub async fn list(admin: Admin, spawns: web::Data<Spawns>) -> Reply {
    let live = spawns.live_counts().await.map_err(|error| admin.place.unavailable(error))?;
    let clusters = spawns.context.clusters.iter().map(|cluster| {
        let health = cluster.health();
        let own = live.iter().filter(|count| count.cluster == cluster.name);
        context! {
            name => cluster.name.as_str(),
            scheduler => format!("{:?}", cluster.settings.scheduler).to_lowercase(),
            answered_at => Serde(health.answered_at),
            error => health.error,
            live => Serde(own.collect::<Vec<_>>()),
        }
    });
    Ok(admin.page("clusters.html", context!(clusters => clusters.collect::<Vec<_>>())))
}
