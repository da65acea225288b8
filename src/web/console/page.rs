//! Rendering pages, and failures as pages.

use std::fmt::Display;
use std::sync::LazyLock;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use minijinja::value::merge_maps;
use minijinja::{Environment, Value, context};

use super::Base;
use crate::editing::EditError;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("templates/", $name)))),*] };
}

/// The `.html` in the names turns escaping on.
static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let all = templates![
        "layout.html",
        "parts.html",
        "failure.html",
        "sign_in.html",
        "profiles.html",
        "editor.html",
        "history.html",
        "spawns.html",
        "spawn.html",
        "usage.html",
        "clusters.html"
    ];
    for (name, source) in all {
        environment.add_template(name, source).expect("the console's templates parse");
    }
    environment
});

pub type Reply = Result<HttpResponse, Failure>;

/// Where in the console a request is.
#[derive(Clone)]
pub struct Place {
    pub base: String,
}

impl Place {
    pub fn of(request: &HttpRequest) -> Self {
        Self { base: request.app_data::<Base>().map_or("/admin".into(), |base| base.0.clone()) }
    }

    pub fn render(&self, status: StatusCode, template: &str, variables: Value) -> HttpResponse {
        let variables = merge_maps([variables, context!(base => self.base.as_str())]);
        match TEMPLATES.get_template(template).and_then(|template| template.render(variables)) {
            Ok(html) => {
                HttpResponse::build(status).content_type("text/html; charset=utf-8").body(html)
            }
            Err(error) => {
                tracing::error!(template, %error, "cannot render a page");
                HttpResponse::InternalServerError().body("This page cannot be shown; see the log.")
            }
        }
    }

    /// `path` is below the console's own.
    pub fn redirect(&self, path: &str) -> HttpResponse {
        let location = (header::LOCATION, format!("{}{path}", self.base));
        HttpResponse::SeeOther().insert_header(location).finish()
    }

    pub fn failure(&self, status: StatusCode, message: impl Display) -> Failure {
        Failure {
            place: self.clone(),
            status,
            message: message.to_string(),
            unsaved: None,
            sign_in: None,
        }
    }

    pub fn unavailable(&self, error: impl Display) -> Failure {
        self.failure(StatusCode::SERVICE_UNAVAILABLE, error)
    }

    pub fn refusal(&self, error: &EditError) -> Failure {
        self.failure(status_of(error), error)
    }
}

pub fn status_of(error: &EditError) -> StatusCode {
    match error {
        EditError::Missing(_) => StatusCode::NOT_FOUND,
        EditError::ReadOnly(_) => StatusCode::FORBIDDEN,
        EditError::Exists(_) | EditError::Changed(_) => StatusCode::CONFLICT,
        EditError::Invalid(_) | EditError::Objections(_) => StatusCode::UNPROCESSABLE_ENTITY,
        EditError::Disk(_) | EditError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// `path?key=value`.
pub fn with_query(path: &str, key: &str, value: &str) -> String {
    format!("{path}?{}", serde_urlencoded::to_string([(key, value)]).unwrap_or_default())
}

#[derive(thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    place: Place,
    status: StatusCode,
    message: String,
    /// An edit that would otherwise be lost.
    pub unsaved: Option<String>,
    /// Go to the sign-in page instead, and come back to this path.
    pub sign_in: Option<String>,
}

impl std::fmt::Debug for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl ResponseError for Failure {
    fn error_response(&self) -> HttpResponse {
        if let Some(next) = &self.sign_in {
            return self.place.redirect(&with_query("/sign-in", "next", next));
        }
        let variables = context! {
            heading => self.status.canonical_reason(),
            message => self.message.as_str(),
            unsaved => self.unsaved.as_deref(),
        };
        self.place.render(self.status, "failure.html", variables)
    }
}

pub async fn nothing_here(request: HttpRequest) -> Reply {
    Err(Place::of(&request).failure(StatusCode::NOT_FOUND, "There is no such page."))
}
