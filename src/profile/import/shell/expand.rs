//! Shell variables, and the value that a word has with them.

use std::collections::{BTreeMap, BTreeSet};

use super::arithmetic;
use super::word::{Part, Word, is_name};

const MAX_VALUE_BYTES: usize = 8192;
/// Set in every user's shell, to values that a paste does not tell.
const AMBIENT: [&str; 10] = [
    "HOME", "USER", "LOGNAME", "UID", "HOSTNAME", "PWD", "PATH", "RANDOM", "PPID", "SECONDS",
];

/// The text, or what it depends on that reading cannot tell.
pub type Value = Result<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub value: Value,
    /// 0 outside a paste.
    pub line: usize,
}

pub type Environment = BTreeMap<String, Setting>;

#[derive(Clone, Default)]
pub struct Scope {
    pub variables: Environment,
    pub exported: BTreeSet<String>,
}

/// One expansion, and what it learned on the way.
pub struct Expansion<'a> {
    pub scope: &'a mut Scope,
    pub line: usize,
    pub used: &'a mut BTreeSet<String>,
    /// Variables that were read, with no fallback, while unset.
    pub missing: Vec<String>,
}

/// A few lines that double a value could otherwise fill the memory.
pub fn bounded(text: String, line: usize) -> Value {
    if text.len() > MAX_VALUE_BYTES {
        Err(format!(
            "a value of over {MAX_VALUE_BYTES} bytes in line {line}"
        ))
    } else {
        Ok(text)
    }
}

impl Expansion<'_> {
    pub fn word(&mut self, word: &Word) -> Value {
        let mut value = String::new();
        for part in &word.0 {
            value += &match part {
                Part::Text { text, .. } => text.clone(),
                Part::Opaque(what) => return Err(format!("{what} in line {}", self.line)),
                Part::Parameter {
                    name,
                    operator,
                    operand,
                } => self.parameter(name, operator, operand)?,
                Part::Arithmetic(inner) => {
                    let text = self.word(inner)?;
                    let result = arithmetic::evaluate(&text, &mut |name| {
                        self.parameter(name, "", &Word::default()).ok()
                    });
                    result
                        .ok_or_else(|| {
                            format!(
                                "arithmetic in line {} that import cannot work out",
                                self.line
                            )
                        })?
                        .to_string()
                }
            };
            value = bounded(value, self.line)?;
        }
        Ok(value)
    }

    fn parameter(&mut self, name: &str, operator: &str, operand: &Word) -> Value {
        let line = self.line;
        let unsupported = || format!("an expansion in line {line} that import does not read");
        if !is_name(name) || matches!(operator, "" | ",," | "^^") && !operand.0.is_empty() {
            return Err(unsupported());
        }
        self.used.insert(name.into());
        let current = match self.scope.variables.get(name) {
            Some(setting) => Some(setting.value.clone()?),
            None if AMBIENT.contains(&name) => return Err(format!("${name} of your own shell")),
            None => None,
        };
        let present = current
            .clone()
            .filter(|value| !(operator.starts_with(':') && value.is_empty()));
        match (operator.trim_start_matches(':'), present) {
            ("-" | "=" | "?", Some(value)) => Ok(value),
            ("-", None) | ("+", Some(_)) => self.word(operand),
            ("+", None) => Ok(String::new()),
            ("?", None) => Err(format!(
                "${name}, which line {line} demands and the paste does not set"
            )),
            ("=", None) => {
                let value = self.word(operand);
                self.scope.variables.insert(
                    name.into(),
                    Setting {
                        value: value.clone(),
                        line,
                    },
                );
                value
            }
            (_, None) => {
                self.missing.push(name.into());
                Ok(String::new())
            }
            ("", Some(value)) => Ok(value),
            (",,", Some(value)) => Ok(value.to_lowercase()),
            ("^^", Some(value)) => Ok(value.to_uppercase()),
            (_, Some(value)) => {
                let is_plain = |part: &Part| match part {
                    Part::Text { text, quoted } => !quoted || !text.contains(['*', '/']),
                    _ => true,
                };
                let pattern = self.word(operand)?;
                if !operand.0.iter().all(is_plain) {
                    return Err(unsupported());
                }
                edit(&value, operator, &pattern).ok_or_else(unsupported)
            }
        }
    }
}

/// `${X%pattern}` and `${X#pattern}` with at most one `*`, and `${X/old/new}` with plain text.
fn edit(value: &str, operator: &str, pattern: &str) -> Option<String> {
    if pattern.contains(['?', '[', '\\', '&']) || pattern.matches('*').count() > 1 {
        return None;
    }
    if operator.starts_with('/') {
        let (old, new) = pattern.split_once('/').unwrap_or((pattern, ""));
        let is_plain = !old.is_empty() && !old.contains('*') && !old.starts_with(['#', '%']);
        return is_plain
            .then(|| value.replacen(old, new, if operator == "/" { 1 } else { usize::MAX }));
    }
    let matches = |text: &str| match pattern.split_once('*') {
        Some((start, end)) => text
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end)),
        None => text == pattern,
    };
    let mut cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let kept = match operator {
        "#" => cuts.find(|(start, _)| matches(start)).map(|(_, end)| end),
        "##" => cuts.rfind(|(start, _)| matches(start)).map(|(_, end)| end),
        "%" => cuts.rfind(|(_, end)| matches(end)).map(|(start, _)| start),
        _ => cuts.find(|(_, end)| matches(end)).map(|(start, _)| start),
    };
    Some(kept.unwrap_or(value).into())
}
