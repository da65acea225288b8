//! The routes that only a hub's Spawner needs.

use std::collections::HashMap;

use actix_web::http::StatusCode;
use actix_web::{post, put, web};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::auth::Caller;
use super::problem::Problems;
use super::{Problem, body};
use crate::spawn::{Spawn, SpawnView, Spawns};
use crate::web::form::{self, FormRequest};

#[derive(Serialize, ToSchema)]
pub struct Form {
    /// The fields for the hub's spawn page: `profile`, and one for each of its options.
    html: String,
}

/// Render the dropdown for one user
#[utoipa::path(tag = "hub", request_body = FormRequest, responses((status = 200, description = "The form", body = Form), Problems))]
#[post("/form")]
pub async fn render_form(
    caller: Caller,
    spawns: web::Data<Spawns>,
    payload: web::Payload,
) -> Result<web::Json<Form>, Problem> {
    let request: FormRequest = body::json(payload).await?;
    let latest = spawns.latest_of(caller.0.name, request.user.clone(), request.server.clone());
    let html = form::render(&spawns.context, &request, latest.await?.as_ref());
    let html =
        html.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error))?;
    Ok(web::Json(Form { html }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Holdings {
    /// The id of each spawn that the hub holds or waits for, with the latest revision it has seen.
    spawns: HashMap<String, i64>,
}

#[derive(Serialize, ToSchema)]
pub struct HoldingsReply {
    /// The spawns of which there is another revision.
    changed: Vec<SpawnView>,
    /// Those that are not on record under this token's name, as after restoring a backup.
    unknown: Vec<String>,
    /// When to report again.
    next_report_seconds: f64,
}

/// Report every spawn that this hub has
///
/// A spawn that the hub collected, and then leaves out of two reports in a row, is stopped.
#[utoipa::path(tag = "hub", request_body = Holdings, responses((status = 200, description = "Noted", body = HoldingsReply), Problems))]
#[put("/holdings")]
pub async fn report_holdings(
    caller: Caller,
    spawns: web::Data<Spawns>,
    payload: web::Payload,
) -> Result<web::Json<HoldingsReply>, Problem> {
    let holdings: Holdings = body::json(payload).await?;
    let (changed, unknown) = spawns.hub_reports(caller.0.name, holdings.spawns).await?;
    Ok(web::Json(HoldingsReply {
        changed: changed.iter().map(Spawn::view).collect(),
        unknown,
        next_report_seconds: spawns.context.waiting_interval().as_secs_f64(),
    }))
}
