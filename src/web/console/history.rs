//! Revisions with their diffs, of one profile or of all.

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, web};
use minijinja::context;
use minijinja::value::Serde;

use super::editor::after_saving;
use super::form::Form;
use super::page::{Reply, status_of};
use super::session::{Admin, Posted};
use crate::editing::{EditError, Editor, etag};

const PAGE: u32 = 20;

async fn page(
    admin: &Admin,
    editor: &Editor,
    name: Option<&str>,
    cursor: Option<i64>,
    refused: Option<(i64, EditError)>,
) -> Reply {
    let read = editor.revisions(name.map(Into::into), cursor, PAGE).await;
    let (revisions, next) = read.map_err(|error| admin.place.unavailable(error))?;
    let status = refused.as_ref().map_or(StatusCode::OK, |(_, error)| status_of(error));
    let refused = refused.map(|(number, error)| {
        context! {
            number,
            message => error.to_string(),
            mistakes => Serde(error.mistakes()),
            can_force => matches!(error, EditError::Objections(_)),
        }
    });
    Ok(admin.page_with(
        status,
        "history.html",
        context! {
            name,
            next,
            refused,
            revisions => Serde(revisions),
            is_first_page => cursor.is_none(),
            etag => name.map(|name| editor.file(name).map(|text| etag(&text)).unwrap_or_default()),
            read_only => editor.read_only(),
        },
    ))
}

pub async fn list(
    admin: Admin,
    editor: web::Data<Editor>,
    query: web::Query<Form>,
    request: HttpRequest,
) -> Reply {
    let name = request.match_info().get("name");
    page(&admin, &editor, name, query.get("cursor").parse().ok(), None).await
}

pub async fn restore(posted: Posted, editor: web::Data<Editor>, name: web::Path<String>) -> Reply {
    let number = posted.form.get("revision").parse().unwrap_or_default();
    match editor.restore(posted.edit(&name), number).await {
        Ok(saved) => Ok(after_saving(&posted.admin, &name, &saved)),
        Err(error) => page(&posted.admin, &editor, Some(&name), None, Some((number, error))).await,
    }
}
