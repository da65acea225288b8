//! Who is signed in. A page takes an `Admin` and a form a `Posted`, so neither can skip the checks.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use actix_web::cookie::{Cookie, SameSite};
use actix_web::dev::Payload;
use actix_web::http::{Method, StatusCode};
use actix_web::{FromRequest, HttpRequest, HttpResponse, web};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use futures_util::future::LocalBoxFuture;
use minijinja::value::merge_maps;
use minijinja::{Value, context};
use parking_lot::Mutex;

use super::form::Form;
use super::page::{Failure, Place};
use super::{Console, fields};
use crate::editing::{Edit, Expect};
use crate::keys::random_hex;
use crate::token::{Claims, TokenError, Tokens};

pub const COOKIE: &str = "gpuspawner-session";
const LIFE: Duration = Duration::from_secs(12 * 3600);
const ASK_HUB_AFTER: Duration = Duration::from_secs(5);

/// Checked again as the session is used, so that it ends with what it was opened with.
#[derive(Clone)]
pub enum Proof {
    Token(Claims),
    Hub { access_token: String, checked: Instant },
}

#[derive(Clone)]
struct Session {
    name: String,
    csrf: String,
    proof: Proof,
    opened: Instant,
}

/// In memory only, as they hold tokens of the hub's: a restart signs everyone out.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Session>>);

impl Sessions {
    /// Returns the cookie's value.
    pub fn open(&self, name: String, proof: Proof) -> String {
        tracing::info!(admin = name, "signed in to the console");
        let (id, mut sessions) = (random_hex(32), self.0.lock());
        sessions.retain(|_, session| session.opened.elapsed() < LIFE);
        let session = Session { name, csrf: random_hex(32), proof, opened: Instant::now() };
        sessions.insert(id.clone(), session);
        id
    }

    pub fn close(&self, id: &str) {
        self.0.lock().remove(id);
    }

    fn get(&self, id: &str) -> Option<Session> {
        self.0.lock().get(id).filter(|session| session.opened.elapsed() < LIFE).cloned()
    }

    fn confirm(&self, id: &str) {
        if let Some(Session { proof: Proof::Hub { checked, .. }, .. }) = self.0.lock().get_mut(id) {
            *checked = Instant::now();
        }
    }
}

pub fn cookie(
    request: &HttpRequest,
    name: &'static str,
    value: String,
    path: &str,
) -> Cookie<'static> {
    let is_https = request.connection_info().scheme() == "https";
    let cookie = Cookie::build(name, value).path(path.to_owned()).secure(is_https);
    cookie.http_only(true).same_site(SameSite::Lax).finish()
}

pub fn is_same(secret: &str, given: &str) -> bool {
    verify_slices_are_equal(secret.as_bytes(), given.as_bytes()).is_ok()
}

/// Unless the browser says that another site made the request.
pub fn is_own(request: &HttpRequest) -> bool {
    header(request, "Sec-Fetch-Site").is_none_or(|site| site == "same-origin")
}

fn header<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

pub struct Admin {
    pub place: Place,
    pub session: String,
    name: String,
    csrf: String,
}

impl Admin {
    pub fn page(&self, template: &str, variables: Value) -> HttpResponse {
        self.page_with(StatusCode::OK, template, variables)
    }

    pub fn page_with(&self, status: StatusCode, template: &str, variables: Value) -> HttpResponse {
        let own = context!(admin => self.name.as_str(), csrf => self.csrf.as_str());
        self.place.render(status, template, merge_maps([variables, own]))
    }

    async fn signed_in(request: &HttpRequest) -> Result<Self, Failure> {
        let place = Place::of(request);
        let found = find_session(request).await.map_err(|error| place.unavailable(error))?;
        let Some((session, Session { name, csrf, .. })) = found else {
            let mut failure = place.failure(StatusCode::UNAUTHORIZED, "You are not signed in.");
            let path = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
            failure.sign_in =
                path.and_then(|path| path.as_str().strip_prefix(&place.base)).map(Into::into);
            return Err(failure);
        };
        Ok(Self { place, session, name, csrf })
    }

    fn with_csrf(self, given: Option<&str>) -> Result<Self, Failure> {
        let refusal =
            "This request did not come from a current page of the console, so nothing was done.";
        match given.is_some_and(|given| is_same(&self.csrf, given)) {
            true => Ok(self),
            false => Err(self.place.failure(StatusCode::FORBIDDEN, refusal)),
        }
    }
}

async fn find_session(request: &HttpRequest) -> anyhow::Result<Option<(String, Session)>> {
    let console = request.app_data::<web::Data<Console>>();
    let Some((console, tokens)) = console.zip(request.app_data::<web::Data<Tokens>>()) else {
        return Ok(None);
    };
    let id = request.cookie(COOKIE).map(|cookie| cookie.value().to_owned()).unwrap_or_default();
    let Some(session) = console.sessions.get(&id) else { return Ok(None) };
    let holds = match (&session.proof, &console.hub) {
        (Proof::Token(claims), _) => match tokens.still_good(claims).await {
            Err(TokenError::Store(error)) => return Err(error.into()),
            checked => checked.is_ok(),
        },
        (Proof::Hub { access_token, checked }, Some(hub)) if checked.elapsed() > ASK_HUB_AFTER => {
            let is_admin = hub.user(access_token).await?.is_some_and(|user| user.admin);
            if is_admin {
                console.sessions.confirm(&id);
            }
            is_admin
        }
        (Proof::Hub { .. }, _) => true,
    };
    if !holds {
        console.sessions.close(&id);
    }
    Ok(holds.then_some((id, session)))
}

impl FromRequest for Admin {
    type Error = Failure;
    type Future = LocalBoxFuture<'static, Result<Self, Failure>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async move {
            let admin = Self::signed_in(&request).await?;
            // A script on a user's server, which may share the origin, must not read the CSRF token.
            match header(&request, "Sec-Fetch-Mode") {
                None | Some("navigate") => Ok(admin),
                Some(_) => admin.with_csrf(header(&request, "X-CSRF-Token")),
            }
        })
    }
}

/// A form that an admin sent from one of the console's own pages.
pub struct Posted {
    pub admin: Admin,
    pub form: Form,
}

impl Posted {
    /// An edit of the version that the page showed.
    pub fn edit(&self, name: &str) -> Edit {
        let expect = match self.form.get("etag") {
            "" => Expect::Absent,
            tag => Expect::Version(vec![tag.to_owned()]),
        };
        let force = self.form.get("action") == "force";
        Edit { name: name.to_owned(), author: self.admin.name.clone(), expect, force }
    }
}

impl FromRequest for Posted {
    type Error = Failure;
    type Future = LocalBoxFuture<'static, Result<Self, Failure>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, form) = (request.clone(), Form::from_request(request, payload));
        Box::pin(async move {
            let form = form.await?;
            let admin = Admin::signed_in(&request).await;
            match admin.and_then(|admin| admin.with_csrf(Some(form.get("csrf")))) {
                Ok(admin) => Ok(Self { admin, form }),
                // Another site's text must not be shown as the admin's own edit.
                Err(failure) if !is_own(&request) => Err(failure),
                Err(mut failure) => {
                    failure.unsaved = Some(fields::draft(&form)).filter(|text| !text.is_empty());
                    Err(failure)
                }
            }
        })
    }
}
