//! Signing in, with an admin token or through the hub, and out.

use std::time::Instant;

use actix_web::cookie::Cookie;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, web};
use minijinja::context;
use serde::Deserialize;

use super::Console;
use super::form::Form;
use super::page::{Place, Reply, nothing_here};
use super::session::{COOKIE, Posted, Proof, cookie, is_own, is_same};
use crate::keys::random_hex;
use crate::token::{Role, Tokens};

/// Holds `STATE:VERIFIER:NEXT` while the browser is at the hub.
const OAUTH_COOKIE: &str = "gpuspawner-oauth";

#[derive(Deserialize)]
pub struct Next {
    #[serde(default)]
    next: String,
}

/// It is put after the console's own path, so it cannot name another site.
fn below_console(next: &str) -> &str {
    let is_plain = next.chars().all(|c| c.is_ascii_alphanumeric() || "/?=&%._-+".contains(c));
    // Browsers read `%2e%2e` as `..` too.
    let path = next.split('?').next().unwrap_or_default();
    if is_plain && next.starts_with(['/', '?']) && !path.contains("..") && !path.contains('%') {
        next
    } else {
        ""
    }
}

fn page(
    request: &HttpRequest,
    console: &Console,
    next: &str,
    refusal: Option<String>,
) -> HttpResponse {
    let status = if refusal.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK };
    let hub = console.hub.as_ref().map(|hub| hub.console_url());
    Place::of(request).render(
        status,
        "sign_in.html",
        context!(hub, refusal, next => below_console(next)),
    )
}

fn with_cookie(mut response: HttpResponse, cookie: &Cookie, place: &Place) -> Reply {
    response.add_cookie(cookie).map_err(|error| place.unavailable(error))?;
    Ok(response)
}

fn enter(request: &HttpRequest, session: String, next: &str) -> Reply {
    let place = Place::of(request);
    let cookie = cookie(request, COOKIE, session, &place.base);
    with_cookie(place.redirect(below_console(next)), &cookie, &place)
}

pub async fn form(
    request: HttpRequest,
    console: web::Data<Console>,
    query: web::Query<Next>,
) -> HttpResponse {
    page(&request, &console, &query.next, None)
}

pub async fn with_token(
    request: HttpRequest,
    console: web::Data<Console>,
    tokens: web::Data<Tokens>,
    form: Form,
) -> Reply {
    let refusal = match tokens.verify(form.get("token").trim()).await {
        _ if !is_own(&request) => "Sign in from this page, not from another site.".into(),
        Ok(claims) if claims.role == Role::Admin => {
            let session = console.sessions.open(claims.name.clone(), Proof::Token(claims));
            return enter(&request, session, form.get("next"));
        }
        Ok(_) => "That is a hub's token. The console needs an admin token.".into(),
        Err(error) => error.to_string(),
    };
    Ok(page(&request, &console, form.get("next"), Some(refusal)))
}

pub async fn go_to_hub(
    request: HttpRequest,
    console: web::Data<Console>,
    query: web::Query<Next>,
) -> Reply {
    let Some(hub) = &console.hub else { return nothing_here(request).await };
    let (state, verifier) = (random_hex(16), random_hex(32));
    let kept = format!("{state}:{verifier}:{}", hex::encode(below_console(&query.next)));
    Ok(HttpResponse::SeeOther()
        .cookie(cookie(&request, OAUTH_COOKIE, kept, &hub.prefix))
        .insert_header((header::LOCATION, hub.authorize_url(&state, &verifier).as_str()))
        .finish())
}

pub async fn back_from_hub(
    request: HttpRequest,
    console: web::Data<Console>,
    query: web::Query<Form>,
) -> Reply {
    let Some(hub) = &console.hub else { return nothing_here(request).await };
    let place = Place::of(&request);
    let refuse = |why: &str| Err(place.failure(StatusCode::FORBIDDEN, why));
    let kept = request.cookie(OAUTH_COOKIE);
    let parts: Vec<_> = kept.iter().flat_map(|cookie| cookie.value().split(':')).collect();
    let (verifier, next) = match parts[..] {
        [state, verifier, next] if is_same(state, query.get("state")) => (verifier, next),
        _ => return refuse("This sign-in was not started in this browser. Please sign in again."),
    };
    let unavailable = |error| place.unavailable(error);
    let access_token = hub.access_token(query.get("code"), verifier).await.map_err(unavailable)?;
    // Being let through to the service is not enough: many hubs let everyone reach every service.
    let user = hub.user(&access_token).await.map_err(unavailable)?.filter(|user| user.admin);
    let Some(user) = user else { return refuse("The console is for the hub's admins.") };
    let proof = Proof::Hub { access_token, checked: Instant::now() };
    let session = console.sessions.open(format!("{} (hub)", user.name), proof);
    let next = String::from_utf8(hex::decode(next).unwrap_or_default()).unwrap_or_default();
    let mut spent = cookie(&request, OAUTH_COOKIE, String::new(), &hub.prefix);
    spent.make_removal();
    with_cookie(enter(&request, session, &next)?, &spent, &place)
}

pub async fn sign_out(Posted { admin, .. }: Posted, console: web::Data<Console>) -> HttpResponse {
    console.sessions.close(&admin.session);
    admin.place.redirect("/sign-in")
}
