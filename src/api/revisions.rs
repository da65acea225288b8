//! A profile's history.

use actix_web::{HttpRequest, HttpResponse, get, post, web};

use super::auth::Admin;
use super::edits::{self, Force, Precondition};
use super::problem::Problems;
use super::profiles::Paging;
use super::{List, Problem};
use crate::editing::{Edit, EditError, Editor, Expect, Revision};
use crate::spawn::Spawns;

/// List a profile's revisions, newest first
///
/// They outlive the profile.
#[utoipa::path(tag = "profiles", params(Paging), responses(
    (status = 200, description = "One page", body = List<Revision>), Problems,
))]
#[get("/profiles/{name}/revisions")]
pub async fn list_revisions(
    _: Admin,
    editor: web::Data<Editor>,
    name: web::Path<String>,
    paging: web::Query<Paging>,
) -> Result<web::Json<List<Revision>>, Problem> {
    let (cursor, limit) =
        (super::cursor(paging.cursor.as_deref())?, super::page_size(paging.limit, 1000)?);
    let (items, next) = editor.revisions(Some(name.clone()), cursor, limit).await?;
    if items.is_empty() && cursor.is_none() {
        return Err(EditError::no_profile(&name).into());
    }
    Ok(web::Json(List { items, next: next.map(|next| next.to_string()) }))
}

/// Read one revision
#[utoipa::path(tag = "profiles", responses((status = 200, description = "The revision", body = Revision), Problems))]
#[get("/profiles/{name}/revisions/{number}")]
pub async fn get_revision(
    _: Admin,
    editor: web::Data<Editor>,
    path: web::Path<(String, i64)>,
) -> Result<web::Json<Revision>, Problem> {
    Ok(web::Json(editor.revision(&path.0, path.1).await?))
}

/// Restore a revision
///
/// It is checked like any edit, and becomes the newest revision.
#[utoipa::path(tag = "profiles", params(Force, Precondition), responses(
    (status = 200, description = "Restored", body = edits::SavedProfile),
    (status = 201, description = "Restored, after a deletion", body = edits::SavedProfile),
    Problems,
))]
#[post("/profiles/{name}/revisions/{number}/restore")]
pub async fn restore_revision(
    Admin(author): Admin,
    editor: web::Data<Editor>,
    spawns: web::Data<Spawns>,
    path: web::Path<(String, i64)>,
    query: web::Query<Force>,
    request: HttpRequest,
) -> Result<HttpResponse, Problem> {
    let (name, number) = path.into_inner();
    let expect = edits::expectation(&request)?.unwrap_or(Expect::Anything);
    let edit = Edit { name: name.clone(), author, expect, force: query.force };
    edits::reply(&spawns, &name, editor.restore(edit, number).await?)
}
