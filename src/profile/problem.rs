//! Something wrong with one field of a profile.

use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Such as `tenantPartitions.overrides.tp-2.serviceCidr`.
    pub field: String,
    /// The cause, then the remedy.
    pub message: String,
    /// Another field, whose setting would end this problem.
    pub cured_by: Option<String>,
}

impl Problem {
    pub fn new(field: impl Display, message: impl Display) -> Self {
        Self {
            field: field.to_string(),
            message: message.to_string(),
            cured_by: None,
        }
    }

    pub fn cured_by(self, field: impl Display) -> Self {
        Self {
            cured_by: Some(field.to_string()),
            ..self
        }
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.field.is_empty() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}: {}", self.field, self.message)
        }
    }
}

/// "did you mean" for a near miss, and otherwise the choices.
pub fn suggest(given: &str, choices: &[&str]) -> String {
    let plain = |word: &str| {
        word.chars()
            .take(80)
            .filter(|c| !matches!(c, '-' | '_' | ' '))
            .collect::<String>()
            .to_lowercase()
    };
    let nearest = choices
        .iter()
        .map(|choice| {
            (
                strsim::damerau_levenshtein(&plain(given), &plain(choice)),
                choice,
            )
        })
        .filter(|(distance, choice)| *distance <= choice.len() / 3)
        .min();
    match nearest {
        Some((_, choice)) => format!("did you mean `{choice}`?"),
        None => format!("use one of: {}", choices.join(", ")),
    }
}

/// A user's value, shortened and with control characters made visible.
pub fn shown(text: &str) -> String {
    let start: String = text.chars().take(80).collect();
    let cut = if start.len() < text.len() { "..." } else { "" };
    format!("`{}{cut}`", start.escape_debug())
}
