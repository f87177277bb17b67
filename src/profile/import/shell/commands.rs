//! What single commands do to variables: assignments, `export`, `unset`, and starting kube-up.sh.

use std::collections::{BTreeMap, BTreeSet};

use super::expand::{Expansion, Scope, Setting, Value, bounded};
use super::flow::Flow;
use super::word::{Assignment, Word, assigned_name, is_name};
use crate::profile::import::{Refusal, variables};

const MAX_VARIABLES: usize = 2000;
const MAX_NOTES: usize = 40;
/// Commands that start the command in their arguments.
const WRAPPERS: [&str; 12] = [
    "env", "sudo", "time", "nohup", "nice", "timeout", "exec", "command", "bash", "sh", "source",
    ".",
];
const TESTS: [&str; 7] = ["[", "[[", "test", "grep", "which", "type", "command"];
const SILENT: [&str; 4] = ["cd", "set", ":", "clear"];

type Words<'a> = &'a [(Word, usize)];

#[derive(Default)]
pub struct Shell {
    pub scope: Scope,
    pub flow: Flow,
    /// The line and the variables of each script's last run.
    pub kube_up: Option<(usize, Scope)>,
    pub kubemark: Option<(usize, Scope)>,
    /// Each variable's last line, and what to say should no script get it.
    pub mentions: BTreeMap<String, (usize, &'static str)>,
    pub used: BTreeSet<String>,
    pub notes: Vec<String>,
    pub has_exported: bool,
    pub has_printed: bool,
    exports_all: bool,
}

impl Shell {
    pub fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Whether the command succeeds; None for a test. A recipe is written for other commands to succeed.
    pub fn command(&mut self, words: Words) -> Result<Option<bool>, Refusal> {
        let (prefix, rest) = words.split_at(
            words
                .iter()
                .take_while(|(word, _)| word.assignment(false).is_some())
                .count(),
        );
        let Some(((name, line), arguments)) = rest.split_first() else {
            self.assign_each(prefix, self.exports_all)?;
            return Ok(Some(true));
        };
        let name = name.outline();
        let outlines: Vec<String> = arguments.iter().map(|(word, _)| word.outline()).collect();
        let has_option = |sign: char, letter: char| {
            outlines.iter().any(|word| {
                word.starts_with(sign) && !word.starts_with("--") && word.contains(letter)
            })
        };
        match name.as_str() {
            "export" => self.declare(arguments, Some(!has_option('-', 'n')))?,
            "declare" | "typeset" | "readonly" | "local" => {
                let exports = has_option('-', 'x') || self.exports_all;
                self.declare(
                    arguments,
                    if has_option('+', 'x') {
                        Some(false)
                    } else {
                        exports.then_some(true)
                    },
                )?;
            }
            "unset" if !has_option('-', 'f') => {
                outlines
                    .iter()
                    .filter(|name| is_name(name))
                    .for_each(|name| self.unset(name, *line));
            }
            "set"
                if has_option('-', 'a')
                    || has_option('+', 'a')
                    || outlines.contains(&"allexport".into()) =>
            {
                self.exports_all = outlines
                    .first()
                    .is_some_and(|option| option.starts_with('-'));
            }
            ":" => arguments
                .iter()
                .for_each(|(word, line)| _ = self.expand(word, *line, "this line")),
            _ if variables::find(&name).is_some()
                && outlines.first().is_some_and(|word| word.starts_with('=')) =>
            {
                return Err(Refusal::new(
                    *line,
                    &name,
                    "has a blank before its `=`, which Bash refuses; remove it",
                ));
            }
            _ => self.program(prefix, rest)?,
        }
        Ok((!TESTS.contains(&name.as_str())).then_some(name != "false"))
    }

    fn expand(&mut self, word: &Word, line: usize, target: &str) -> Value {
        let mut expansion = Expansion {
            scope: &mut self.scope,
            line,
            used: &mut self.used,
            missing: Vec::new(),
        };
        let value = expansion.word(word);
        for name in expansion.missing {
            self.note(format!(
                "line {line}: ${name} is not set before this command, so it is empty in {target}"
            ));
        }
        value
    }

    fn value_of(&mut self, assignment: &Assignment, line: usize) -> Value {
        let value = self.expand(&assignment.value, line, &assignment.name)?;
        if value.starts_with('<') && value.ends_with('>') {
            return Err(format!(
                "the placeholder for {} in line {line}",
                assignment.name
            ));
        }
        Ok(value)
    }

    fn store(
        &mut self,
        assignment: &Assignment,
        mut value: Value,
        line: usize,
    ) -> Result<(), Refusal> {
        let name = &assignment.name;
        if let Some(earlier) = self.scope.variables.get(name)
            && assignment.appends
        {
            value = earlier
                .value
                .clone()
                .and_then(|start| bounded(start + &value?, line));
        }
        self.set(name, value, line);
        if self.mentions.len() > MAX_VARIABLES {
            return Err(Refusal::new(
                line,
                "",
                format!("over {MAX_VARIABLES} variables; paste only kube-up's settings"),
            ));
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: Value, line: usize) {
        let value = if self.flow.is_certain() {
            value
        } else {
            Err(format!("whether line {line} runs"))
        };
        self.scope
            .variables
            .insert(name.into(), Setting { value, line });
        self.mentions
            .insert(name.into(), (line, "is set only for another command"));
    }

    fn unset(&mut self, name: &str, line: usize) {
        if self.flow.is_certain() || !self.scope.variables.contains_key(name) {
            self.scope.variables.remove(name);
            self.scope.exported.remove(name);
            self.mentions.insert(
                name.into(),
                (line, "is unset, so kube-up's default applies"),
            );
        } else {
            self.set(name, Ok(String::new()), line);
        }
    }

    /// Each of these assignments sees the ones before it.
    fn assign_each(&mut self, words: Words, exports: bool) -> Result<(), Refusal> {
        for (assignment, line) in words
            .iter()
            .filter_map(|(word, line)| Some((word.assignment(false)?, *line)))
        {
            let value = self.value_of(&assignment, line);
            self.store(&assignment, value, line)?;
            self.scope
                .exported
                .extend(exports.then_some(assignment.name));
        }
        Ok(())
    }

    /// A command's arguments are all expanded before any is assigned.
    fn expand_all(&mut self, arguments: Words) -> Vec<(Assignment, Value, usize)> {
        let assignments = arguments
            .iter()
            .filter_map(|(word, line)| Some((word.assignment(true)?, *line)));
        assignments
            .map(|(assignment, line)| {
                let value = self.value_of(&assignment, line);
                (assignment, value, line)
            })
            .collect()
    }

    fn declare(&mut self, arguments: Words, exports: Option<bool>) -> Result<(), Refusal> {
        for (assignment, value, line) in self.expand_all(arguments) {
            self.store(&assignment, value, line)?;
        }
        let mut previous = String::new();
        for (word, line) in arguments {
            let outline = word.outline();
            let name = assigned_name(&outline).unwrap_or(&outline);
            if is_name(name) {
                self.mentions
                    .entry(name.into())
                    .or_insert((*line, "has no value, so kube-up's default applies"));
                match exports {
                    Some(true) => self.has_exported |= self.scope.exported.insert(name.into()),
                    Some(false) => _ = self.scope.exported.remove(name),
                    None => {}
                }
                previous = name.into();
            } else if name.starts_with('$') {
                self.note(format!(
                    "line {line} exports names that only a running shell knows; they are not read"
                ));
            } else if !(previous.is_empty() && name.starts_with(['-', '+'])) {
                let cause = "Bash refuses the word that follows; quote a value with blanks, and put none around `=`";
                return Err(Refusal::new(*line, &previous, cause));
            }
        }
        Ok(())
    }

    /// Any other command. Its assignments last only while it runs.
    fn program(&mut self, prefix: Words, words: Words) -> Result<(), Refusal> {
        let outlines: Vec<String> = words.iter().map(|(word, _)| word.outline()).collect();
        let programs: Vec<&str> = outlines
            .iter()
            .map(|word| word.rsplit('/').next().unwrap_or_default())
            .collect();
        let (first, line) = (
            programs.first().copied().unwrap_or_default(),
            words.first().map_or(0, |(_, line)| *line),
        );
        let reach = if WRAPPERS.contains(&first) {
            programs.len()
        } else {
            1
        };
        let script = programs
            .iter()
            .take(reach)
            .position(|word| matches!(*word, "kube-up.sh" | "start-kubemark.sh"));
        let is_sourced = matches!(first, "source" | ".");
        self.has_printed |= !SILENT.contains(&first);
        if script.is_none() {
            self.note_unread(&outlines, is_sourced, line);
            if let Some((assignment, line)) = prefix
                .last()
                .and_then(|(word, line)| Some((word.assignment(false)?, line)))
                && assignment.value.outline().is_empty()
                && variables::find(&assignment.name).is_some()
                && !outlines.iter().any(|word| word.ends_with(".sh"))
            {
                return Err(Refusal::new(
                    *line,
                    &assignment.name,
                    "has a blank after its `=`; remove it",
                ));
            }
            if prefix.is_empty() {
                return Ok(());
            }
        }
        let wrapping = words.get(..script.unwrap_or(0)).unwrap_or_default();
        let arguments = self.expand_all(wrapping);
        let outer = self.scope.clone();
        self.assign_each(prefix, true)?;
        for pair in outlines
            .windows(2)
            .take(wrapping.len())
            .skip_while(|pair| pair[0] != "env")
        {
            match pair {
                [option, name] if option == "-u" => self.unset(name, line),
                [option, _] if option == "-i" => self.scope = Scope::default(),
                _ => {}
            }
        }
        for (assignment, value, line) in arguments {
            self.store(&assignment, value, line)?;
            self.scope.exported.insert(assignment.name);
        }
        let mut inner = std::mem::replace(&mut self.scope, outer);
        if is_sourced {
            inner.exported.extend(inner.variables.keys().cloned());
        }
        match script.and_then(|at| programs.get(at)) {
            Some(&"kube-up.sh") => {
                if first == "sudo"
                    && !outlines
                        .iter()
                        .any(|word| word == "-E" || word == "--preserve-env")
                {
                    self.note(format!(
                        "line {line}: sudo without -E hides exported variables; they count here"
                    ));
                }
                if let Some((earlier, _)) = self.kube_up.replace((line, inner)) {
                    self.note(format!(
                        "kube-up.sh runs in line {earlier} and again in line {line}; the last run counts"
                    ));
                }
            }
            Some(_) => self.kubemark = Some((line, inner)),
            None => {}
        }
        Ok(())
    }

    fn note_unread(&mut self, words: &[String], is_sourced: bool, line: usize) {
        if is_sourced {
            self.note(format!(
                "line {line} sources a file, which is not read; paste its lines in that place"
            ));
        }
        let named = words
            .iter()
            .flat_map(|word| word.split_whitespace())
            .filter_map(assigned_name);
        if let Some(name) = named
            .into_iter()
            .find(|name| variables::find(name).is_some())
        {
            self.note(format!(
                "line {line} is skipped: it names {name}, but is no command that sets it"
            ));
        }
    }
}
