//! Renders the files under `templates/`, which are compiled in by their users.
//!
//! The delimiters are `<< value >>`, `<% block %>` and `<# comment #>`, because Bash uses tera's own.

use serde_json::Value;
use tera::{Delimiters, Kwargs, State, Tera};

use crate::error::{Context, Result};

/// A parsed template. Parse once where many machines share it.
pub struct Template(Tera);

impl Template {
    pub fn parse(source: &str) -> Result<Self> {
        let mut tera = Tera::default();
        let delimiters = Delimiters {
            block_start: "<%".into(),
            block_end: "%>".into(),
            variable_start: "<<".into(),
            variable_end: ">>".into(),
            comment_start: "<#".into(),
            comment_end: "#>".into(),
        };
        tera.set_delimiters(delimiters)
            .context("template delimiters")?;
        tera.register_filter("shell", |text: &str, _: Kwargs, _: &State| {
            shell_quote(text)
        });
        tera.register_filter("json", |text: &str, _: Kwargs, _: &State| {
            Value::from(text).to_string()
        });
        tera.add_raw_template("template", source)
            .context("a built-in template is broken")?;
        Ok(Self(tera))
    }

    pub fn render(&self, values: &Value) -> Result<String> {
        let context = tera::Context::from_serialize(values).context("template values")?;
        self.0
            .render("template", &context)
            .context("a built-in template is broken")
    }
}

pub fn render(source: &str, values: &Value) -> Result<String> {
    Template::parse(source)?.render(values)
}

pub fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
