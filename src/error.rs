//! The error that every layer returns. Only `cli` turns it into text and an exit code.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Trying again unchanged would fail again.
    Failed,
    /// Throttling, not ready yet, a lost reply: the engine tries again.
    Passing,
    /// The command line or the profile is wrong.
    Invalid,
    /// The cluster exists but does not work.
    Unverified,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Error {
    fn new(kind: Kind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            hint: None,
        }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn passing(message: impl Display) -> Self {
        Self::new(Kind::Passing, message)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn unverified(message: impl Display) -> Self {
        Self::new(Kind::Unverified, message)
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    /// Names the place or the work that the error belongs to.
    pub fn during(mut self, work: impl Display) -> Self {
        self.message = format!("{work}: {}", self.message);
        self
    }

    pub fn is_passing(&self) -> bool {
        self.kind == Kind::Passing
    }
}

/// A foreign error with its causes, which HTTP clients keep out of their own message.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut cause = error.source();
    while let Some(inner) = cause {
        let part = inner.to_string();
        if !text.contains(&part) {
            text = format!("{text}: {part}");
        }
        cause = inner.source();
    }
    text
}

/// A heading followed by one bullet per item.
pub fn bulleted<T: Display>(heading: impl Display, items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().fold(heading.to_string(), |text, item| {
        format!("{text}\n  - {}", item.to_string().replace('\n', "\n    "))
    })
}

pub trait Context<T> {
    /// Turns a foreign error into a failure that says what was being done.
    fn context(self, work: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for std::result::Result<T, E> {
    fn context(self, work: impl Display) -> Result<T> {
        self.map_err(|error| Error::failed(format!("{work}: {}", with_causes(&error))))
    }
}
