//! The error that passes between layers. Only `cli` turns it into a message and an exit code.
//!
//! A layer whose failures matter to its callers has a small enum of its own, which implements [`Classified`]. Callers
//! find it again with [`Error::find`], and never search a message.

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Trying again unchanged would fail again.
    Failed,
    /// Throttling, not ready yet, a lost reply: the engine tries again.
    Retryable,
    /// The command line or the profile is wrong.
    Invalid,
    /// The cluster exists but does not work.
    Unverified,
}

/// One layer's own errors. Their text includes that of their sources.
pub trait Classified: StdError + Send + Sync + 'static {
    fn class(&self) -> Class {
        Class::Failed
    }

    /// What the user can do about it.
    fn remedy(&self) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    class: Class,
    /// What was being done, innermost first.
    work: Vec<String>,
    cause: Arc<dyn StdError + Send + Sync>,
    hint: Option<String>,
}

/// What no caller tells apart.
#[derive(Debug, thiserror::Error)]
enum Plain {
    #[error("{0}")]
    Message(String),
    #[error("{}", with_causes(&**.0))]
    Foreign(#[source] Box<dyn StdError + Send + Sync>),
}

impl<T: Classified> From<T> for Error {
    fn from(cause: T) -> Self {
        Self {
            class: cause.class(),
            work: Vec::new(),
            hint: cause.remedy(),
            cause: Arc::new(cause),
        }
    }
}

impl Classified for Plain {}

impl Error {
    pub fn failed(message: impl Display) -> Self {
        Plain::Message(message.to_string()).into()
    }

    pub fn retryable(message: impl Display) -> Self {
        Self::failed(message).with_class(Class::Retryable)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::failed(message).with_class(Class::Invalid)
    }

    pub fn unverified(message: impl Display) -> Self {
        Self::failed(message).with_class(Class::Unverified)
    }

    pub fn with_class(self, class: Class) -> Self {
        Self { class, ..self }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self {
            hint: Some(hint.to_string()),
            ..self
        }
    }

    /// Gives it a hint unless it has one.
    pub fn or_hint(self, hint: impl Display) -> Self {
        if self.hint.is_some() {
            self
        } else {
            self.hint(hint)
        }
    }

    /// Names the place or the work that the error belongs to.
    pub fn during(mut self, work: impl Display) -> Self {
        self.work.push(work.to_string());
        self
    }

    pub fn class(&self) -> Class {
        self.class
    }

    pub fn remedy(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    pub fn is_retryable(&self) -> bool {
        self.class == Class::Retryable
    }

    /// The first of its causes that has this type.
    pub fn find<T: StdError + 'static>(&self) -> Option<&T> {
        let mut next = self.source();
        while let Some(cause) = next {
            if let Some(found) = cause.downcast_ref() {
                return Some(found);
            }
            // An I/O error's `source` passes over the error that it wraps.
            next = match cause
                .downcast_ref::<std::io::Error>()
                .and_then(std::io::Error::get_ref)
            {
                Some(wrapped) => Some(wrapped),
                None => cause.source(),
            };
        }
        None
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for work in self.work.iter().rev() {
            write!(f, "{work}: ")?;
        }
        write!(f, "{}", self.cause)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.cause)
    }
}

/// A foreign error with its causes, which HTTP clients keep out of their own message.
pub fn with_causes(error: &dyn StdError) -> String {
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

impl<T, E: StdError + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn context(self, work: impl Display) -> Result<T> {
        self.map_err(|error| Error::from(Plain::Foreign(Box::new(error))).during(work))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_found_by_type_through_every_wrapper() {
        let inner = "x".parse::<u8>().unwrap_err();
        let error = Err::<(), _>(std::io::Error::other(inner.clone()))
            .context("cannot read")
            .unwrap_err()
            .during("tp-1");
        assert_eq!(
            error.to_string(),
            "tp-1: cannot read: invalid digit found in string"
        );
        assert_eq!(error.find(), Some(&inner));
        assert!(error.find::<fmt::Error>().is_none());
    }
}
