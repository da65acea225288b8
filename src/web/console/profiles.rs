//! The list of profiles.

use actix_web::{HttpResponse, web};
use minijinja::value::Serde;
use minijinja::{Value, context};

use super::form::Form;
use super::page::{Reply, with_query};
use super::session::{Admin, Posted};
use crate::editing::Editor;
use crate::profile::Profile;

const PAGE: usize = 50;

fn row(editor: &Editor, name: &str, profile: &Profile) -> Value {
    context! {
        name,
        title => profile.title.as_str(),
        card => profile.gpu.model.as_deref(),
        queue => profile.queue.as_deref(),
        is_default => profile.default,
        disabled => profile.disabled.as_deref(),
        audience => [&profile.groups[..], &profile.users].concat().join(", "),
        gpus => Serde(editor.clusters.availability(profile)),
    }
}

pub async fn list(
    admin: Admin,
    editor: web::Data<Editor>,
    query: web::Query<Form>,
) -> HttpResponse {
    let (shelf, wanted) = (editor.catalog.shelf(), query.get("q").trim().to_lowercase());
    let mut found = shelf.ordered();
    found.retain(|(name, profile)| {
        let texts = [
            Some(*name),
            Some(&profile.title),
            profile.gpu.model.as_deref(),
            profile.queue.as_deref(),
        ];
        texts.into_iter().flatten().any(|text| text.to_lowercase().contains(&wanted))
    });
    let start = query.get("cursor").parse().unwrap_or(0).min(found.len());
    let rows = found[start..].iter().take(PAGE).map(|(name, profile)| row(&editor, name, profile));
    let broken = shelf.broken.iter().map(|(name, bad)| {
        context!(name => name.as_str(), mistakes => Serde(&bad.mistakes), in_service => shelf.profiles.contains_key(name))
    });
    // Only a profile's name is ever repeated from the address.
    let named = |key| Some(query.get(key)).filter(|name| crate::profile::is_plain_name(name));
    admin.page(
        "profiles.html",
        context! {
            profiles => rows.collect::<Vec<_>>(),
            broken => broken.collect::<Vec<_>>(),
            next => Some(start + PAGE).filter(|next| *next < found.len()),
            q => query.get("q"),
            read_only => editor.read_only(),
            scan_error => editor.scan_error(),
            saved => named("saved"),
            unchecked => named("unchecked"),
            deleted => named("deleted"),
        },
    )
}

pub async fn delete(posted: Posted, editor: web::Data<Editor>, name: web::Path<String>) -> Reply {
    let place = &posted.admin.place;
    editor.delete(posted.edit(&name)).await.map_err(|error| place.refusal(&error))?;
    Ok(place.redirect(&with_query("", "deleted", &name)))
}
