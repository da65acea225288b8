//! Creating, replacing and deleting profiles.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, ETag, EntityTag, Header, IfMatch};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, delete, get, post, put, web};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::auth::Admin;
use super::problem::Problems;
use super::profiles::{ProfileView, view};
use super::{Problem, body};
use crate::editing::{Edit, EditError, Editor, Expect, Review, Saved, etag, merge};
use crate::profile::Profile;
use crate::spawn::Spawns;
use crate::toml_file;

const TOML: &str = "application/toml";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct Force {
    /// Save it even if its jobs would not work on the cluster as it is now.
    #[serde(default)]
    pub force: bool,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes a header")]
pub struct Precondition {
    /// The `ETag` that the file must still have, or `*` for any.
    #[param(rename = "If-Match")]
    if_match: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SavedProfile {
    #[serde(flatten)]
    view: ProfileView,
    /// The objections that were overruled, and any check that could not be made.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub fn etag_header(tag: String) -> ETag {
    ETag(EntityTag::new_strong(tag))
}

pub fn expectation(request: &HttpRequest) -> Result<Option<Expect>, Problem> {
    if !request.headers().contains_key(header::IF_MATCH) {
        return Ok(request.headers().contains_key(header::IF_NONE_MATCH).then_some(Expect::Absent));
    }
    match IfMatch::parse(request) {
        Ok(IfMatch::Any) => Ok(Some(Expect::Present)),
        Ok(IfMatch::Items(tags)) if !tags.is_empty() => {
            Ok(Some(Expect::Version(tags.iter().map(|tag| tag.tag().to_owned()).collect())))
        }
        _ => Err(Problem::invalid("If-Match: give the ETag as it came, with its quotes")),
    }
}

pub fn reply(spawns: &Spawns, name: &str, saved: Saved) -> Result<HttpResponse, Problem> {
    let catalog = &spawns.context.catalog;
    let profile = catalog.parse(name, &saved.text).map_err(Problem::invalid)?;
    let overruled = saved.review.objections.iter().map(ToString::to_string);
    let warnings = overruled.chain(saved.review.unchecked.clone()).collect();
    let view = view(spawns, &catalog.shelf(), name, &profile);
    let status = if saved.is_new { StatusCode::CREATED } else { StatusCode::OK };
    let tag = etag_header(etag(&saved.text));
    Ok(HttpResponse::build(status).insert_header(tag).json(SavedProfile { view, warnings }))
}

/// TOML has no null: such a key is left out.
#[derive(Deserialize)]
#[serde(untagged)]
enum Json {
    Object(IndexMap<String, Option<Json>>),
    Other(toml::Value),
}

impl From<Json> for toml::Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Other(value) => value,
            Json::Object(entries) => Self::Table(
                entries.into_iter().filter_map(|(key, value)| Some((key, value?.into()))).collect(),
            ),
        }
    }
}

/// The file that the body asks for.
async fn draft(
    editor: &Editor,
    name: &str,
    request: &HttpRequest,
    payload: web::Payload,
) -> Result<String, Problem> {
    let bytes = body::bytes(payload).await?;
    if request.content_type().eq_ignore_ascii_case(TOML) {
        return Ok(toml_file::decode(&bytes).map_err(|bad| EditError::Invalid(vec![bad]))?);
    }
    let json = body::parse::<Json>(&bytes).map_err(|_| {
        let unholdable = "A profile cannot hold a null in a list, or a number as large as that.";
        body::parse::<serde_json::Value>(&bytes).err().unwrap_or(Problem::invalid(unholdable))
    })?;
    let toml::Value::Table(mut wanted) = json.into() else {
        return Err(Problem::invalid("The body must be a JSON object."));
    };
    if wanted.get("name").is_some_and(|given| given.as_str() != Some(name)) {
        return Err(Problem::invalid("name: must be the one in the path, or be left out"));
    }
    // What was read can be sent back as it is.
    wanted.retain(|key, _| !["name", "availability", "mistakes", "warnings"].contains(&key));
    let shelf = editor.catalog.shelf();
    Ok(merge::with_api_values(shelf.files.get(name).map_or("", |text| text), &wanted))
}

/// Read a profile's file as it is, even if it is broken
#[utoipa::path(tag = "profiles", responses(
    (status = 200, description = "The file", body = str, content_type = "application/toml", headers(("ETag" = String))),
    Problems,
))]
#[get("/profiles/{name}/file")]
pub async fn get_file(
    _: Admin,
    editor: web::Data<Editor>,
    name: web::Path<String>,
) -> Result<HttpResponse, Problem> {
    let text = editor.file(&name)?;
    let tag = etag_header(etag(&text));
    Ok(HttpResponse::Ok().content_type(TOML).insert_header(tag).body(text.to_string()))
}

/// Create or replace a profile
///
/// Replacing one needs `If-Match`. JSON changes the file's values and keeps its comments and order;
/// TOML becomes the file.
#[utoipa::path(
    tag = "profiles",
    params(Force, Precondition),
    request_body(content((Profile = "application/json"), (str = "application/toml"))),
    responses(
        (status = 201, description = "Created, and live", body = SavedProfile, headers(("ETag" = String))),
        (status = 200, description = "Replaced, and live", body = SavedProfile, headers(("ETag" = String))),
        Problems,
    ),
)]
#[put("/profiles/{name}")]
pub async fn put_profile(
    Admin(author): Admin,
    editor: web::Data<Editor>,
    spawns: web::Data<Spawns>,
    name: web::Path<String>,
    query: web::Query<Force>,
    request: HttpRequest,
    payload: web::Payload,
) -> Result<HttpResponse, Problem> {
    let stated = expectation(&request)?;
    let text = draft(&editor, &name, &request, payload).await?;
    let expect = stated.clone().unwrap_or(Expect::Absent);
    let edit = Edit { name: name.clone(), author, expect, force: query.force };
    match editor.save(edit, text.as_bytes()).await {
        Err(EditError::Exists(_)) if stated.is_none() => Err(Problem::new(
            StatusCode::PRECONDITION_REQUIRED,
            "if_match_required",
            format!("{name} exists. To replace it, send its ETag as If-Match."),
        )),
        saved => reply(&spawns, &name, saved?),
    }
}

/// Delete a profile
///
/// Its spawns run on, and its revisions are kept.
#[utoipa::path(tag = "profiles", params(Precondition), responses((status = 204, description = "Deleted"), Problems))]
#[delete("/profiles/{name}")]
pub async fn delete_profile(
    Admin(author): Admin,
    editor: web::Data<Editor>,
    name: web::Path<String>,
    request: HttpRequest,
) -> Result<HttpResponse, Problem> {
    let expect = expectation(&request)?.unwrap_or(Expect::Anything);
    editor.delete(Edit { name: name.into_inner(), author, expect, force: false }).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Check a profile and preview its job, without saving it
#[utoipa::path(
    tag = "profiles",
    request_body(content((Profile = "application/json"), (str = "application/toml"))),
    responses((status = 200, description = "What was found", body = Review), Problems),
)]
#[post("/profiles/{name}/check")]
pub async fn check_profile(
    _: Admin,
    editor: web::Data<Editor>,
    name: web::Path<String>,
    request: HttpRequest,
    payload: web::Payload,
) -> Result<web::Json<Review>, Problem> {
    let text = draft(&editor, &name, &request, payload).await?;
    Ok(web::Json(editor.rehearse(&name, &text).await))
}
