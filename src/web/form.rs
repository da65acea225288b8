//! The dropdown on the hub's spawn page.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::profile::{Field, OptionValue, Options, Profile};
use crate::spawn::Context;

/// The `.html` in the name turns escaping on.
static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates
        .add_template("form.html", include_str!("form.html"))
        .expect("the form's template parses");
    templates
});

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FormRequest {
    pub user: String,
    #[serde(default)]
    pub server: String,
    #[serde(default)]
    pub groups: Vec<String>,
    /// The user's last choice. Whatever is no longer offered gives way to the default.
    pub profile: Option<String>,
    #[serde(default)]
    pub options: BTreeMap<String, OptionValue>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    title: &'a str,
    description: &'a str,
    ephemeral: bool,
    fields: Vec<Field>,
}

fn entry<'a>(name: &'a str, profile: &'a Profile, previous: &Options) -> Entry<'a> {
    Entry {
        name,
        title: &profile.title,
        description: &profile.description,
        ephemeral: profile.ephemeral,
        fields: profile.fields(previous),
    }
}

pub fn render(context: &Context, request: &FormRequest) -> Result<String, minijinja::Error> {
    let shelf = context.catalog.shelf();
    let offered = shelf.ordered();
    let last = offered.iter().position(|(name, _)| request.profile.as_deref() == Some(name));
    let none = Options::new();
    let entries = offered.iter().enumerate().map(|(index, (name, profile))| {
        entry(name, profile, if last == Some(index) { &request.options } else { &none })
    });
    let variables =
        context!(profiles => Serde(entries.collect::<Vec<_>>()), selected => last.unwrap_or(0));
    TEMPLATES.get_template("form.html")?.render(variables)
}
