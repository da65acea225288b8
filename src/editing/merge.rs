//! Giving a profile file new values while keeping its comments, order and spellings.

use std::str::FromStr;

use toml::{Table, Value};
use toml_edit::{Array, Decor, DocumentMut, Item, RawString, TableLike};

use crate::profile::{Profile, Size, Span};

/// `wanted` holds all the keys, as the API spells them: `4h` leaves a file's `04:00:00` alone.
pub fn with_api_values(text: &str, wanted: &Table) -> String {
    let profile = toml::from_str::<Profile>(text).ok();
    rewrite(text, profile.and_then(|profile| Table::try_from(profile).ok()).as_ref(), wanted)
}

/// Changes only what differs between `before` and `wanted`. Text that is not TOML is replaced.
pub fn rewrite(text: &str, before: Option<&Table>, wanted: &Table) -> String {
    let mut document: DocumentMut = text.parse().unwrap_or_default();
    merge(document.as_table_mut(), before, wanted, &[]);
    document.to_string()
}

fn merge(table: &mut dyn TableLike, before: Option<&Table>, wanted: &Table, path: &[&str]) {
    let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
    for key in keys {
        if !wanted.contains_key(&key) && before.is_none_or(|before| before.contains_key(&key)) {
            table.remove(&key);
        }
    }
    for (key, value) in wanted {
        let old = before.and_then(|before| before.get(key));
        if old == Some(value) {
            continue;
        }
        let is_resource = path == ["resources"];
        if value.is_table() && !is_resource && !table.get(key).is_some_and(Item::is_table_like) {
            let mut section = toml_edit::Table::new();
            section.set_implicit(true);
            table.insert(key, Item::Table(section));
        }
        let item = table.entry(key).or_insert(Item::None);
        match (item.as_table_like_mut(), value) {
            (Some(inner), Value::Table(wanted)) => {
                // A range's omitted keys follow from its others, so a changed one is spelt out.
                let old = old.and_then(Value::as_table).filter(|_| !is_resource);
                merge(inner, old, wanted, &[path, &[key]].concat());
                if let Some(inline) = item.as_inline_table_mut() {
                    inline.fmt();
                }
            }
            _ => replace(item, value, path.first() == Some(&"resources")),
        }
    }
}

fn replace(item: &mut Item, value: &Value, is_amount: bool) {
    let mut new = editable(value);
    if let Some(old) = item.as_value() {
        *new.decor_mut() = old.decor().clone();
        if let (Some(old), Some(new)) = (old.as_array(), new.as_array_mut()) {
            keep_layout(old, new, is_amount);
        }
    }
    *item = Item::Value(new);
}

/// Splits what stands between two entries into the end of the first's line, and the rest.
fn at_line_end(between: Option<&RawString>) -> (&str, &str) {
    let between = between.and_then(RawString::as_str).unwrap_or_default();
    between.split_at(between.find('\n').unwrap_or(0))
}

/// A size or a time has many spellings.
fn is_same(a: &toml_edit::Value, b: &toml_edit::Value, are_amounts: bool) -> bool {
    fn as_amounts<T: FromStr + PartialEq>(a: &str, b: &str) -> bool {
        a.parse::<T>().is_ok_and(|a| b.parse().is_ok_and(|b: T| a == b))
    }
    match a.as_str().zip(b.as_str()) {
        Some((a, b)) => {
            a == b || are_amounts && (as_amounts::<Span>(a, b) || as_amounts::<Size>(a, b))
        }
        None => a.is_integer() && a.as_integer() == b.as_integer(),
    }
}

/// In a list of several lines, entries that stay keep the comments above and beside them.
fn keep_layout(old: &Array, new: &mut Array, are_amounts: bool) {
    if !old.to_string().trim().contains('\n') {
        return;
    }
    // Without a last comma, what follows the last entry counts as its suffix.
    let last = old.iter().last().filter(|_| !old.trailing_comma());
    let end = last.map_or(Some(old.trailing()), |last| last.decor().suffix());
    let gaps: Vec<_> =
        old.iter().map(|entry| entry.decor().prefix()).chain([end]).map(at_line_end).collect();
    let mut beside = gaps[0].0;
    for entry in new.iter_mut() {
        let kept = old.iter().position(|earlier| is_same(earlier, entry, are_amounts));
        if let Some(earlier) = kept.and_then(|at| old.get(at)) {
            entry.clone_from(earlier);
        }
        let above = kept.map(|at| gaps[at].1).filter(|above| above.starts_with('\n'));
        *entry.decor_mut() = Decor::new(format!("{beside}{}", above.unwrap_or("\n  ")), "");
        beside = kept.map_or("", |at| gaps[at + 1].0);
    }
    let below = Some(gaps[old.len()].1).filter(|below| below.starts_with('\n'));
    new.set_trailing(format!("{beside}{}", below.unwrap_or("\n")));
    new.set_trailing_comma(!new.is_empty());
}

fn editable(value: &Value) -> toml_edit::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Boolean(flag) => (*flag).into(),
        Value::Datetime(time) => (*time).into(),
        Value::Array(entries) => entries.iter().map(editable).collect(),
        Value::Table(table) => table.iter().map(|(key, value)| (key, editable(value))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = r#"# header
title = "Old"  # shown
directives = [
  # binding
  "--hint=nomultithread",
]
gpu.model = "A30"

# bounds
[resources]
time = "04:00:00"
gpus = { min = 2, max = 4 }  # a node has 4
"#;

    fn api_values(text: &str) -> Table {
        Table::try_from(toml::from_str::<Profile>(text).unwrap()).unwrap()
    }

    #[test]
    fn what_was_read_is_written_back_unchanged() {
        assert_eq!(with_api_values(FILE, &api_values(FILE)), FILE);
    }

    #[test]
    fn changes_keep_comments_and_mean_what_was_asked() {
        let wanted = api_values(
            r#"title = "New"
            queue = "gpu"
            directives = ["--hint=nomultithread", "--nice"]
            gpu = { model = "A30", type = "a30" }
            resources = { time = "4h", gpus = { default = 2, min = 1, max = 4 } }
            options.account.choices = ["a"]
            cuda.env.A = "b""#,
        );
        let text = with_api_values(FILE, &wanted);
        assert_eq!(api_values(&text), wanted, "{text}");
        assert!(text.starts_with("# header\ntitle = \"New\"  # shown\n"), "{text}");
        for kept in ["# binding\n", "# bounds\n[resources]\ntime = \"04:00:00\"", "# a node has 4"]
        {
            assert!(text.contains(kept), "{text}");
        }
    }

    #[test]
    fn a_comment_stays_with_its_entry() {
        for last_comma in [",", ""] {
            let text = format!(
                "title = 't'\nusers = [ # all\n  'x', # X\n  # over Y\n  'y', # Y\n  'z'{last_comma} # Z\n]\n"
            );
            let wanted = api_values("title = 't'\nusers = ['z', 'new', 'x']");
            let expected = "title = 't'\nusers = [ # all\n  'z', # Z\n  \"new\",\n  'x', # X\n]\n";
            assert_eq!(with_api_values(&text, &wanted), expected);
        }
    }

    #[test]
    fn an_amount_keeps_its_spelling_and_comment() {
        let text = "title = 't'\n[resources.gpus]\nchoices = [\n  1, # most\n]\n\
                    [resources.time]\nchoices = [\n  '01:00:00', # short\n]\n";
        let wanted =
            "title = 't'\nresources = { gpus.choices = [1, 2], time.choices = ['1h', '2h'] }";
        let text = with_api_values(text, &api_values(wanted));
        assert!(text.contains("1, # most\n  2,") && text.contains("'01:00:00', # short"), "{text}");
    }

    #[test]
    fn a_new_table_can_go_inside_an_inline_one() {
        let wanted = api_values("title = 't'\ncuda = { root = '/c', env = { A = 'b' } }");
        let text = with_api_values("title = 't'\ncuda = { root = '/c' }", &wanted);
        assert_eq!(api_values(&text), wanted, "{text}");
    }
}
