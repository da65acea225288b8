//! minijinja, set up so that a misspelt variable is an error and values cannot become script.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};

const FUEL: u64 = 50_000;
const MAX_OUTPUT: usize = 128 * 1024;

static TEXT: LazyLock<Environment> = LazyLock::new(environment);

static SHELL: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = environment();
    environment.set_formatter(|out, _, value| {
        if value.is_undefined() {
            return Err(Error::from(ErrorKind::UndefinedError));
        }
        let text = value.to_string();
        if value.is_safe() {
            return Ok(out.write_str(&text)?);
        }
        let quoted = shlex::try_quote(&text);
        let quoted = quoted.map_err(|e| Error::new(ErrorKind::InvalidOperation, e.to_string()))?;
        Ok(out.write_str(&quoted)?)
    });
    environment
});

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    let syntax = SyntaxConfig::builder()
        // The usual `{#` also starts bash's `${#name}`.
        .comment_delimiters("{#-#", "#-#}")
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build();
    environment.set_syntax(syntax.expect("the delimiters are distinct"));
    environment
}

pub fn text(source: &str, variables: Value) -> Result<String, String> {
    render(&TEXT, source, variables)
}

/// Each value comes out as one shell word, unless the template marks it `safe`.
pub fn shell(source: &str, variables: Value) -> Result<String, String> {
    render(&SHELL, source, variables)
}

fn render(environment: &Environment, source: &str, variables: Value) -> Result<String, String> {
    let template = environment.template_from_str(source).map_err(|error| describe(&error))?;
    match template.render(variables.clone()) {
        Ok(output) if output.len() > MAX_OUTPUT => Err("the result is over 128 KiB".into()),
        Ok(output) if output.contains('\0') => Err("it holds a NUL character".into()),
        Ok(output) => Ok(output),
        Err(error) if error.kind() == ErrorKind::UndefinedError => {
            let known = variables.try_iter().into_iter().flatten();
            let known: Vec<_> = known.map(|name| name.to_string()).collect();
            let mut unknown: Vec<_> = template.undeclared_variables(false).into_iter().collect();
            unknown.retain(|name| !known.contains(name));
            unknown.sort();
            Err(format!(
                "unknown variable `{}`; there are {}",
                unknown.join("`, `"),
                known.join(", ")
            ))
        }
        Err(error) => Err(describe(&error)),
    }
}

fn describe(error: &Error) -> String {
    match error.detail() {
        Some(detail) => format!("template: {}: {detail}", error.kind()),
        None => format!("template: {}", error.kind()),
    }
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::*;

    #[test]
    fn a_value_stays_one_shell_word() {
        let value = "a b'; $(reboot) `x`\n\"";
        let script = shell("printf %s {{ value }}", context!(value)).unwrap();
        let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, value.as_bytes());
    }

    #[test]
    fn a_misspelt_variable_is_named() {
        for render in [text, shell] {
            let error = render("{{ acount }}", context!(account => "x")).unwrap_err();
            assert_eq!(error, "unknown variable `acount`; there are account");
        }
    }

    #[test]
    fn bash_lengths_are_not_comments() {
        assert_eq!(shell("echo ${#x}", context!()).unwrap(), "echo ${#x}");
    }

    #[test]
    fn endless_work_is_refused() {
        let source = "{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}";
        assert!(text(source, context!()).unwrap_err().contains("fuel"));
    }
}
