use super::*;

/// The draft that comes of opening `text` in the form and typing `changes`.
fn edited(text: &str, changes: &[(&str, &str)]) -> String {
    let sections = sections(&text.parse().unwrap());
    let fields = sections.iter().flat_map(|section| &section.fields);
    let shown = fields.flat_map(|field| field.inputs().into_iter().zip(field.values.clone()));
    let typed = changes.iter().chain(&[("view", "form")]).map(|&(name, v)| (name.into(), v.into()));
    let all = shown.chain(typed).chain([("text".into(), text.into())]);
    let sent = all.map(|(name, value): (String, String)| (name, value.replace('\n', "\r\n")));
    draft(&Form(sent.collect()))
}

#[test]
fn an_untouched_form_changes_nothing() {
    let more = "env = { A = ' b ' }\nprologue = '''\na\n'''\n[options.x]\nchoices = ['1', '2']\n";
    let text = format!(
        "command = ['sh', \"a\\nb\"]\n{}{more}",
        include_str!("../../../profiles/a30.toml")
    );
    assert_eq!(edited(&text, &[]), text);
}

#[test]
fn each_kind_of_field_is_written_as_an_admin_would() {
    let text = "title = 't'\nqueue = 'q'\n\n[resources]\ngpus = 1  # few\ntime = { default = '1h', max = '2h' }\n";
    let changes = [
        ("queue", ""),
        ("default", "true"),
        ("groups", "a\n\n b c \n"),
        ("resources.gpus.choices", "1, 2"),
        ("resources.time.max", ""),
        ("cuda.env", "A=b=c"),
    ];
    let expected = r#"title = 't'
default = true
groups = ["a", "b c"]

[resources]
gpus = { default = 1, choices = [1, 2] }  # few
time = "1h"

[cuda.env]
A = "b=c"
"#;
    assert_eq!(edited(text, &changes), expected);
}

#[test]
fn a_list_that_the_form_cannot_spell_is_left_alone() {
    let text = "command = ['sh', '-c', \"a\\nb\", '']\n";
    assert_eq!(edited(text, &[("command", "bash\n-c\na\nb\n")]), text);
}

#[test]
fn every_key_of_a_profile_has_a_field() {
    let (schema, sections) = (crate::profile::json_schema(), sections(&Table::new()));
    let keys: Vec<_> =
        sections.iter().flat_map(|section| &section.fields).map(|f| &f.key).collect();
    for (table, prefix) in
        [("Profile", ""), ("Gpu", "gpu."), ("Resources", "resources."), ("Cuda", "cuda.")]
    {
        for key in schema["components"]["schemas"][table]["properties"].as_object().unwrap().keys()
        {
            let is_table = ["gpu", "resources", "cuda", "options"].contains(&key.as_str());
            assert!(is_table || keys.contains(&&format!("{prefix}{key}")), "{prefix}{key}");
        }
    }
}
