//! A profile's text as form fields, and back. `fields.toml` lists them.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::form::Form;
use crate::editing::merge;
use crate::toml_file;

const RESOURCE_PARTS: [&str; 4] = ["default", "min", "max", "choices"];

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    Text,
    /// Text of several lines.
    Block,
    /// A number where it reads as one; otherwise text, for the profile's checks to judge.
    Number,
    Flag,
    /// A list, one entry a line.
    Lines,
    /// A list of numbers, sizes or times, with commas.
    Amounts,
    Variables,
    /// Fixed, a range or a list: one input for each of `RESOURCE_PARTS`.
    Resource,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Field {
    key: String,
    label: String,
    kind: Kind,
    hint: String,
    wide: bool,
    /// What each of its inputs holds.
    values: Vec<String>,
    /// One entry a line cannot spell its value, so an edit would change more than was typed.
    locked: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    title: String,
    hint: String,
    open: bool,
    fields: Vec<Field>,
}

static SECTIONS: LazyLock<HashMap<String, Vec<Section>>> =
    LazyLock::new(|| toml::from_str(include_str!("fields.toml")).expect("fields.toml is valid"));

/// The form for a file, filled in.
pub fn sections(file: &Table) -> Vec<Section> {
    let mut sections = SECTIONS["sections"].clone();
    let lists = file.get("options").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    sections.extend(lists.map(|name| list_section(name)));
    for section in &mut sections {
        for field in &mut section.fields {
            let value = find(file, &field.key);
            field.values = field.show(value);
            field.locked = matches!(field.kind, Kind::Lines | Kind::Variables)
                && field.read(&field.values).is_some_and(|read| Some(&read) != value);
            if field.locked {
                field.hint = "Change this one in the TOML view".into();
            }
            section.open |= field.values.iter().any(|value| !value.is_empty());
        }
    }
    sections
}

fn list_section(name: &str) -> Section {
    let parts = [
        ("label", "Label", Kind::Text),
        ("default", "Default", Kind::Text),
        ("choices", "Choices", Kind::Lines),
    ];
    let fields = parts.map(|(part, label, kind)| Field {
        key: format!("options.{name}.{part}"),
        label: label.into(),
        kind,
        ..Field::default()
    });
    Section { title: format!("List: {name}"), fields: fields.into(), ..Section::default() }
}

fn find<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    match key.split_once('.') {
        Some((first, rest)) => find(table.get(first)?.as_table()?, rest),
        None => table.get(key),
    }
}

/// `None` removes the key, and any table that this leaves empty.
fn set(table: &mut Table, key: &str, value: Option<Value>) {
    let (key, value) = match key.split_once('.') {
        None => (key, value),
        Some((first, rest)) => {
            let inner = table.get_mut(first).and_then(Value::as_table_mut);
            let mut inner = inner.map(std::mem::take).unwrap_or_default();
            set(&mut inner, rest, value);
            (first, (!inner.is_empty()).then(|| inner.into()))
        }
    };
    match value {
        Some(value) => table.insert(key.into(), value),
        None => table.remove(key),
    };
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn number(text: &str) -> Value {
    let whole = text.parse().map(Value::Integer);
    whole.or_else(|_| text.parse().map(Value::Float)).unwrap_or_else(|_| text.into())
}

impl Kind {
    fn show(self, value: Option<&Value>) -> String {
        let lines: Vec<_> = match value {
            None | Some(Value::Boolean(false)) => Vec::new(),
            Some(Value::Array(entries)) => entries.iter().map(plain).collect(),
            Some(Value::Table(table)) => {
                table.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect()
            }
            Some(value) => vec![plain(value)],
        };
        lines.join(if self == Self::Amounts { ", " } else { "\n" })
    }

    fn read(self, text: &str) -> Option<Value> {
        let entries =
            |between| text.split(between).map(str::trim).filter(|entry| !entry.is_empty());
        let variable = |line: &str| {
            let (name, value) = line.split_once('=').unwrap_or((line, ""));
            (name.trim().to_owned(), Value::from(value.trim()))
        };
        (!text.trim().is_empty()).then(|| match self {
            Self::Text | Self::Resource => text.trim().into(),
            Self::Block => text.into(),
            Self::Number => number(text.trim()),
            Self::Flag => true.into(),
            Self::Lines => entries('\n').collect::<Vec<_>>().into(),
            Self::Amounts => entries(',').map(number).collect::<Vec<_>>().into(),
            Self::Variables => entries('\n').map(variable).collect::<Table>().into(),
        })
    }
}

fn part_kind(part: &str) -> Kind {
    if part == "choices" { Kind::Amounts } else { Kind::Number }
}

impl Field {
    fn show(&self, value: Option<&Value>) -> Vec<String> {
        if self.kind != Kind::Resource {
            return vec![self.kind.show(value)];
        }
        let part = |part| match value {
            Some(Value::Table(parts)) => part_kind(part).show(parts.get(part)),
            fixed => Kind::Number.show(fixed.filter(|_| part == "default")),
        };
        RESOURCE_PARTS.map(part).into()
    }

    fn inputs(&self) -> Vec<String> {
        match self.kind {
            Kind::Resource => RESOURCE_PARTS.map(|part| format!("{}.{part}", self.key)).into(),
            _ => vec![self.key.clone()],
        }
    }

    fn read(&self, typed: &[String]) -> Option<Value> {
        if self.kind != Kind::Resource {
            return self.kind.read(typed.first()?);
        }
        let parts = RESOURCE_PARTS.iter().zip(typed);
        let parts: Table = parts
            .filter_map(|(part, text)| Some(((*part).into(), part_kind(part).read(text)?)))
            .collect();
        match (parts.len(), parts.get("default")) {
            (0 | 1, Some(fixed)) => Some(fixed.clone()),
            (0, None) => None,
            _ => Some(parts.into()),
        }
    }

    /// A browser drops the line breaks of what it puts in a one-line input.
    fn is_unchanged(&self, typed: &[String]) -> bool {
        typed == self.values
            || (self.kind == Kind::Text && typed.concat() == self.values.concat().replace('\n', ""))
    }
}

/// The editor's text, with whichever fields were changed.
pub fn draft(form: &Form) -> String {
    let text = form.text("text");
    let has_fields = form.get("view") == "form" && text.len() <= toml_file::MAX_BYTES;
    let Some(before) = has_fields.then(|| text.parse::<Table>().ok()).flatten() else {
        return text;
    };
    let mut wanted = before.clone();
    for field in sections(&before).iter().flat_map(|section| &section.fields) {
        let typed: Vec<_> = field.inputs().iter().map(|name| form.text(name)).collect();
        if !field.locked && !field.is_unchanged(&typed) {
            set(&mut wanted, &field.key, field.read(&typed));
        }
    }
    merge::rewrite(&text, Some(&before), &wanted)
}

#[cfg(test)]
#[path = "fields_tests.rs"]
mod tests;
