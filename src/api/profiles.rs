use actix_web::{get, web};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::auth::Caller;
use super::problem::Problems;
use super::{List, Problem};
use crate::profile::Profile;
use crate::scheduler::Availability;
use crate::spawn::Spawns;

/// A profile file's keys, with its name and what is free.
#[derive(Serialize, ToSchema)]
pub struct ProfileView {
    pub name: String,
    #[serde(flatten)]
    pub profile: Profile,
    /// Null where unknown.
    pub availability: Option<Availability>,
}

fn view(spawns: &Spawns, name: &str, profile: &Profile) -> ProfileView {
    let availability = spawns.context.clusters.availability(profile);
    ProfileView { name: name.to_owned(), profile: profile.clone(), availability }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    #[param(minimum = 1, maximum = 1000, default = 1000)]
    limit: Option<u32>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

/// List the profiles, in the order that users see
#[utoipa::path(tag = "profiles", params(Paging), responses(
    (status = 200, description = "One page", body = List<ProfileView>), Problems,
))]
#[get("/profiles")]
pub async fn list_profiles(
    _: Caller,
    spawns: web::Data<Spawns>,
    paging: web::Query<Paging>,
) -> Result<web::Json<List<ProfileView>>, Problem> {
    let limit = super::page_size(paging.limit, 1000)? as usize;
    let start: usize = super::cursor(paging.cursor.as_deref())?.unwrap_or(0);
    let shelf = spawns.context.catalog.shelf();
    let page = shelf.ordered().into_iter().skip(start).take(limit);
    let end = start.saturating_add(limit);
    Ok(web::Json(List {
        items: page.map(|(name, profile)| view(&spawns, name, profile)).collect(),
        next: (end < shelf.profiles.len()).then(|| end.to_string()),
    }))
}

/// Read a profile
#[utoipa::path(tag = "profiles", responses((status = 200, description = "The profile", body = ProfileView), Problems))]
#[get("/profiles/{name}")]
pub async fn get_profile(
    _: Caller,
    spawns: web::Data<Spawns>,
    name: web::Path<String>,
) -> Result<web::Json<ProfileView>, Problem> {
    match spawns.context.catalog.shelf().profiles.get(name.as_str()) {
        Some(profile) => Ok(web::Json(view(&spawns, &name, profile))),
        None => Err(Problem::not_found(format!("There is no profile called {name}."))),
    }
}
