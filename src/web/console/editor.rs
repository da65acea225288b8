//! The page that edits one profile. Each button posts the whole draft, so the server keeps none.

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use minijinja::value::Serde;
use minijinja::{Value, context};
use toml::Table;

use super::fields;
use super::form::Form;
use super::page::{Reply, status_of, with_query};
use super::session::{Admin, Posted};
use crate::editing::{EditError, Editor, Review, Saved, diff, etag, merge};

const BLANK: &str = "title = \"New profile\"\n";

#[derive(Default)]
struct Draft {
    name: String,
    is_new: bool,
    text: String,
    /// Of the file that the draft was made from.
    etag: String,
    as_toml: bool,
    review: Review,
    asked_cluster: bool,
    is_unsaved: bool,
    refusal: Option<EditError>,
    /// What saving again would do to someone else's newer file.
    clash: Option<String>,
}

impl Draft {
    fn reviewed(mut self, editor: &Editor) -> Self {
        self.review = editor.review(self.name_to_check(), &self.text);
        self
    }

    /// A new profile can be previewed before it has a name.
    fn name_to_check(&self) -> &str {
        if self.name.is_empty() { "unnamed" } else { &self.name }
    }

    fn page(self, admin: &Admin, editor: &Editor) -> HttpResponse {
        let file = self.text.parse::<Table>().ok().filter(|_| !self.as_toml);
        let status = self.refusal.as_ref().map_or(StatusCode::OK, status_of);
        let refusal = self.refusal.map(|error| match error.mistakes() {
            [] => Value::from(error.to_string()),
            // The page lists them itself.
            _ => Value::from(true),
        });
        let variables = context! {
            is_broken => !self.is_new && editor.catalog.shelf().broken.contains_key(&self.name),
            read_only => editor.read_only(),
            sections => Serde(file.as_ref().map(fields::sections)),
            review => Serde(&self.review),
            name => self.name,
            is_new => self.is_new,
            text => self.text,
            etag => self.etag,
            asked_cluster => self.asked_cluster,
            is_unsaved => self.is_unsaved,
            clash => self.clash,
            refusal,
        };
        admin.page_with(status, "editor.html", variables)
    }
}

pub async fn open(admin: Admin, editor: web::Data<Editor>, name: web::Path<String>) -> Reply {
    let name = name.into_inner();
    let text = editor.file(&name).map_err(|error| admin.place.refusal(&error))?.to_string();
    let (etag, as_toml) = (etag(&text), editor.catalog.shelf().broken.contains_key(&name));
    Ok(Draft { name, text, etag, as_toml, ..Draft::default() }
        .reviewed(&editor)
        .page(&admin, &editor))
}

/// Blank, or a duplicate of `?from=NAME`.
pub async fn open_new(
    admin: Admin,
    editor: web::Data<Editor>,
    query: web::Query<Form>,
) -> HttpResponse {
    let from = query.get("from");
    let (name, text) = match editor.catalog.shelf().files.get(from) {
        Some(original) => (format!("{from}-copy"), without_default(original)),
        None => (String::new(), BLANK.to_owned()),
    };
    Draft { name, text, is_new: true, ..Draft::default() }.reviewed(&editor).page(&admin, &editor)
}

fn without_default(text: &str) -> String {
    let Ok(before) = text.parse::<Table>() else { return text.to_owned() };
    let mut wanted = before.clone();
    wanted.remove("default");
    merge::rewrite(text, Some(&before), &wanted)
}

pub async fn submit(
    posted: Posted,
    editor: web::Data<Editor>,
    request: HttpRequest,
) -> HttpResponse {
    let (Posted { admin, form }, existing) = (&posted, request.match_info().get("name"));
    let action = form.get("action");
    let mut draft = Draft {
        name: existing.unwrap_or(form.get("name").trim()).to_owned(),
        is_new: existing.is_none(),
        text: fields::draft(form),
        etag: form.get("etag").to_owned(),
        as_toml: action == "toml" || (action != "form" && form.get("view") == "toml"),
        ..Draft::default()
    }
    .reviewed(&editor);
    draft.is_unsaved = etag(&draft.text) != draft.etag;
    match action {
        "check" => {
            draft.review = editor.rehearse(draft.name_to_check(), &draft.text).await;
            draft.asked_cluster = true;
        }
        "save" | "force" => {
            match editor.save(posted.edit(&draft.name), draft.text.as_bytes()).await {
                Ok(saved) => return after_saving(admin, &draft.name, &saved),
                Err(error) => refuse(&mut draft, error, &editor),
            }
        }
        _ => {}
    }
    draft.page(admin, &editor)
}

pub fn after_saving(admin: &Admin, name: &str, saved: &Saved) -> HttpResponse {
    let what = if saved.review.unchecked.is_some() { "unchecked" } else { "saved" };
    admin.place.redirect(&with_query("", what, name))
}

fn refuse(draft: &mut Draft, error: EditError, editor: &Editor) {
    match &error {
        EditError::Invalid(mistakes) => draft.review.mistakes.clone_from(mistakes),
        EditError::Objections(objections) => draft.review.objections.clone_from(objections),
        EditError::Changed(name) | EditError::Exists(name) if !draft.is_new => {
            let theirs = editor.catalog.shelf().files.get(name).cloned();
            draft.clash = Some(diff(theirs.as_deref().unwrap_or_default(), &draft.text));
            draft.etag = theirs.as_deref().map(etag).unwrap_or_default();
        }
        _ => {}
    }
    draft.refusal = Some(error);
}
