//! From a file to a checked profile, with every problem tied to its line.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::conform::Reading;
use super::problem::Problem;
use super::types::Profile;
use super::{formats, tree, validate};
use crate::error::{Error, Result, bulleted};

const MAX_BYTES: u64 = 1 << 20;
const MAX_PROBLEMS_SHOWN: usize = 50;

/// What the command line says in place of the file.
#[derive(Clone, Default)]
pub struct Overrides {
    pub name: Option<String>,
    pub release: Option<String>,
}

/// A profile and where it came from. It may still have problems; see [`Loaded::check`].
#[derive(Clone)]
pub struct Loaded {
    pub profile: Profile,
    /// Paths in the profile start here.
    pub folder: PathBuf,
    source: Source,
    problems: Vec<Problem>,
}

#[derive(Clone)]
struct Source {
    file: String,
    lines: BTreeMap<String, usize>,
}

pub fn schema() -> Value {
    let settings = schemars::generate::SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<Profile>()
        .to_value()
}

pub fn load(path: &Path, overrides: &Overrides) -> Result<Loaded> {
    let file = path.display().to_string();
    let opened = std::fs::File::open(path).map_err(|error| {
        Error::invalid(format!("cannot read the profile {file}: {error}"))
            .hint("name one with -f, or write one with `scaleout init`")
    })?;
    let mut loaded = parse(&read_bounded(opened, &file)?, &file, overrides)?;
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    loaded.folder = absolute.parent().map(Path::to_path_buf).unwrap_or_default();
    Ok(loaded)
}

/// Reads at most 1 MiB of text as editors save it: UTF-8 or UTF-16, any line ending, with or without a BOM.
pub fn read_bounded(input: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    input
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::invalid(format!("cannot read {name}: {error}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::invalid(format!("{name} is larger than 1 MiB"))
            .hint("check that this is the right file, or split it"));
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &rest
                .as_chunks::<2>()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
        .map_err(|_| 1)
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        all => std::str::from_utf8(all).map(String::from).map_err(|error| {
            all[..error.valid_up_to()]
                .split(|byte| *byte == b'\n')
                .count()
        }),
    };
    let text = text.map_err(|line| {
        Error::invalid(format!("{name}:{line}: not UTF-8 text")).hint("save the file as UTF-8")
    })?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

pub fn parse(text: &str, file: &str, overrides: &Overrides) -> Result<Loaded> {
    let mut loaded = parse_fields(text, file, overrides)?;
    add_unexplained(&mut loaded.problems, validate::problems(&loaded.profile));
    Ok(loaded)
}

/// Checks each field alone, and none of the rules between them.
fn parse_fields(text: &str, file: &str, overrides: &Overrides) -> Result<Loaded> {
    let root = tree::parse(text)
        .map_err(|error| Error::invalid(format!("{file}:{}: {}", error.line, error.message)))?;
    let mut reading = Reading::default();
    let value = reading.read(&root, &schema(), "");
    let (source, problems) = (
        Source {
            file: file.into(),
            lines: reading.lines,
        },
        reading.problems,
    );
    let mut profile: Profile = match value.map(serde_json::from_value) {
        Some(Ok(profile)) => profile,
        Some(Err(error)) => return Err(source.reject(vec![Problem::new("", error)])),
        None => return Err(source.reject(problems)),
    };
    if let Some(name) = &overrides.name {
        formats::check("cluster-name", name)
            .map_err(|why| Error::invalid(format!("--name {name:?} {why}")))?;
        profile.name.clone_from(name);
    }
    if let Some(release) = &overrides.release {
        // A flag's path starts in the working folder, not in the profile's.
        let absolute = if release.contains("://") {
            None
        } else {
            std::path::absolute(release).ok()
        };
        profile.release.source =
            Some(absolute.map_or_else(|| release.clone(), |path| path.display().to_string()));
    }
    Ok(Loaded {
        profile,
        folder: PathBuf::new(),
        source,
        problems,
    })
}

/// A value that was left out for being wrong must not be reported again, as missing or for what its default implies.
fn add_unexplained(known: &mut Vec<Problem>, more: Vec<Problem>) {
    let follows_from = |problem: &Problem, earlier: &str| {
        earlier.starts_with(&problem.field)
            || problem
                .cured_by
                .as_ref()
                .is_some_and(|cure| earlier.starts_with(cure))
    };
    let explained = |problem: &Problem| {
        known
            .iter()
            .any(|earlier| follows_from(problem, &earlier.field))
    };
    let more: Vec<Problem> = more
        .into_iter()
        .filter(|problem| !explained(problem))
        .collect();
    known.extend(more);
}

impl Loaded {
    /// Fails only if it is unclear where the cluster is.
    pub fn check_place(&self) -> Result<()> {
        if self
            .problems
            .iter()
            .any(|problem| problem.field.starts_with("provider"))
        {
            self.check(Ok(()))
        } else {
            Ok(())
        }
    }

    /// Fails with the file's own problems and those that a later stage found, all at once.
    pub fn check<T>(&self, later: Result<T, Vec<Problem>>) -> Result<T> {
        let mut problems = self.problems.clone();
        match later {
            Ok(value) if problems.is_empty() => return Ok(value),
            Ok(_) => {}
            Err(more) => add_unexplained(&mut problems, more),
        }
        Err(self.source.reject(problems))
    }
}

impl Source {
    /// The line of a field, or of the nearest enclosing one that is written.
    fn line(&self, mut field: &str) -> usize {
        loop {
            if let Some(line) = self.lines.get(field) {
                return *line;
            }
            match field.rfind(['.', '[']) {
                Some(end) => field = &field[..end],
                None => return 1,
            }
        }
    }

    fn reject(&self, mut problems: Vec<Problem>) -> Error {
        problems.sort_by_cached_key(|problem| self.line(&problem.field));
        problems.dedup();
        let heading = match problems.len() {
            1 => "the profile has 1 problem".to_string(),
            count if count > MAX_PROBLEMS_SHOWN => {
                format!("the profile has {count} problems; the first {MAX_PROBLEMS_SHOWN} are")
            }
            count => format!("the profile has {count} problems"),
        };
        let placed =
            |problem: &Problem| format!("{}:{}: {problem}", self.file, self.line(&problem.field));
        Error::invalid(bulleted(
            heading,
            problems.iter().take(MAX_PROBLEMS_SHOWN).map(placed),
        ))
    }
}

/// Holds a profile from a saved plan to the rules of a file, since anyone may have edited it.
pub fn reload(profile: &Profile, origin: &str) -> Result<Loaded> {
    let loaded = parse(
        &format!("{:#}", to_written(profile)),
        origin,
        &Overrides::default(),
    )?;
    loaded.check(Ok(()))?;
    Ok(loaded)
}

/// Checks that a profile from state is readable. A rule added since must not lock anyone out of a running cluster.
pub fn reload_recorded(profile: &Profile) -> Result<Profile> {
    let loaded = parse_fields(
        &format!("{:#}", to_written(profile)),
        "the recorded profile",
        &Overrides::default(),
    )?;
    loaded.check(Ok(()))?;
    Ok(loaded.profile)
}

/// A profile as a user would write it, without the fields that say nothing.
pub fn to_written(profile: &Profile) -> Value {
    fn prune(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| {
                prune(field);
                !field.is_null()
            }),
            Value::Array(items) => items.iter_mut().for_each(prune),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(profile).unwrap_or_default();
    prune(&mut value);
    value
}

/// The schema as an editor needs it: YAML reads `1.34` and `v: 2` as numbers, which the loader takes as text.
pub fn editor_schema() -> Value {
    fn widen(schema: &mut Value) {
        let is_quantity = matches!(
            schema["format"].as_str(),
            Some("version" | "size" | "share" | "word" | "octets")
        );
        if is_quantity {
            schema["type"] = serde_json::json!(["string", "number", "null"]);
        }
        if let Some(values) = schema
            .get_mut("additionalProperties")
            .filter(|values| values["type"] == "string")
        {
            values["type"] = serde_json::json!(["string", "number", "boolean"]);
        }
        schema
            .as_object_mut()
            .into_iter()
            .flat_map(|fields| fields.values_mut())
            .filter(|inner| inner.is_object())
            .for_each(widen);
    }
    let mut schema = schema();
    widen(&mut schema);
    schema["patternProperties"] =
        serde_json::json!({"^x-": {"description": "Ignored; a place for anchors."}});
    schema
}
