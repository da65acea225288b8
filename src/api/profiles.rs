use actix_web::{HttpResponse, get, web};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::auth::Caller;
use super::problem::Problems;
use super::{List, Problem};
use crate::editing::{EditError, etag};
use crate::profile::{Profile, Shelf};
use crate::scheduler::Availability;
use crate::spawn::Spawns;
use crate::toml_file::Mistake;

/// A profile file's keys, with its name and what is free.
#[derive(Serialize, ToSchema)]
pub struct ProfileView {
    pub name: String,
    #[serde(flatten)]
    pub profile: Profile,
    /// Null where unknown.
    pub availability: Option<Availability>,
    /// What is wrong with its file. If anything is, the other keys are the last good version's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mistakes: Vec<Mistake>,
}

pub fn view(spawns: &Spawns, shelf: &Shelf, name: &str, profile: &Profile) -> ProfileView {
    let availability = spawns.context.clusters.availability(profile);
    let mistakes = shelf.broken.get(name).map(|bad| bad.mistakes.clone()).unwrap_or_default();
    ProfileView { name: name.to_owned(), profile: profile.clone(), availability, mistakes }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    #[param(minimum = 1, maximum = 1000, default = 1000)]
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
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
        items: page.map(|(name, profile)| view(&spawns, &shelf, name, profile)).collect(),
        next: (end < shelf.profiles.len()).then(|| end.to_string()),
    }))
}

/// Read a profile
#[utoipa::path(tag = "profiles", responses((status = 200, description = "The profile", body = ProfileView, headers(("ETag" = String))), Problems))]
#[get("/profiles/{name}")]
pub async fn get_profile(
    _: Caller,
    spawns: web::Data<Spawns>,
    name: web::Path<String>,
) -> Result<HttpResponse, Problem> {
    let shelf = spawns.context.catalog.shelf();
    let profile =
        shelf.profiles.get(name.as_str()).ok_or_else(|| match shelf.broken.get(name.as_str()) {
            Some(bad) => EditError::Missing(format!(
                "{name} is not in service: {}",
                EditError::Invalid(bad.mistakes.clone())
            )),
            None => EditError::no_profile(&name),
        })?;
    let mut response = HttpResponse::Ok();
    if let Some(text) = shelf.files.get(name.as_str()) {
        response.insert_header(super::edits::etag_header(etag(text)));
    }
    Ok(response.json(view(&spawns, &shelf, &name, profile)))
}

/// The JSON Schema of a profile file, for completion in editors
#[utoipa::path(tag = "profiles", security(()), responses((status = 200, description = "The schema", body = Object)))]
#[get("/profile.schema.json")]
pub async fn profile_schema() -> web::Json<serde_json::Value> {
    web::Json(crate::profile::json_schema())
}
