//! Reads a YAML tree by the profile's JSON Schema, so that one pass finds every wrong field.
//!
//! A wrong value is reported and left out; the rest can still be checked for meaning.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::formats;
use super::problem::{Problem, shown, suggest};
use super::tree::{Content, Node};

#[derive(Default)]
pub struct Reading {
    pub problems: Vec<Problem>,
    pub lines: BTreeMap<String, usize>,
}

pub fn type_of(schema: &Value) -> &str {
    let first = schema["type"].as_array().and_then(|types| types.first());
    first
        .unwrap_or(&schema["type"])
        .as_str()
        .unwrap_or("string")
}

pub fn choices_of(schema: &Value) -> Vec<String> {
    let listed = schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|choice| !choice.is_null());
    listed
        .map(|choice| {
            choice
                .as_str()
                .map_or_else(|| choice.to_string(), String::from)
        })
        .collect()
}

impl Reading {
    pub fn read(&mut self, node: &Node, schema: &Value, field: &str) -> Option<Value> {
        self.lines.insert(field.to_string(), node.line);
        let outcome = match (type_of(schema), &*node.value) {
            ("object", Content::Map(entries)) => return self.read_map(entries, schema, field),
            ("object", Content::Null) => return self.read_map(&[], schema, field),
            ("array", Content::List(items)) => {
                let read =
                    |(index, item)| self.read(item, &schema["items"], &format!("{field}[{index}]"));
                return Some(items.iter().enumerate().filter_map(read).collect());
            }
            ("array", Content::Null) => return None,
            ("object", _) => Err(match schema["properties"].as_object() {
                Some(known) => {
                    format!(
                        "must be a mapping; its keys are {}",
                        known.keys().cloned().collect::<Vec<_>>().join(", ")
                    )
                }
                None => "must be a mapping; write `name: value` on indented lines".to_string(),
            }),
            ("array", _) => Err("must be a list; write it like [first, second]".to_string()),
            (_, Content::Null) => Err("has no value; give one, or remove the line".to_string()),
            (_, Content::Text(text)) => {
                scalar(text, schema).map_err(|why| format!("{} {why}", shown(text)))
            }
            _ => Err(
                "must be a single value, not a list or mapping; quote it if it has brackets"
                    .to_string(),
            ),
        };
        outcome
            .map_err(|message| self.problems.push(Problem::new(field, message)))
            .ok()
    }

    fn read_map(
        &mut self,
        entries: &[(String, Node)],
        schema: &Value,
        field: &str,
    ) -> Option<Value> {
        let child = |key: &str| {
            if field.is_empty() {
                key.to_string()
            } else {
                format!("{field}.{key}")
            }
        };
        let mut values = Map::new();
        for (key, node) in entries {
            let place = child(&key.escape_debug().take(100).collect::<String>());
            let open_ended = schema
                .get("additionalProperties")
                .filter(|inner| inner.is_object());
            if let Some(inner) = schema["properties"].get(key).or(open_ended) {
                values.extend(
                    self.read(node, inner, &place)
                        .map(|value| (key.clone(), value)),
                );
            } else if !(field.is_empty() && key.starts_with("x-")) {
                let known: Vec<&str> = schema["properties"]
                    .as_object()
                    .into_iter()
                    .flat_map(Map::keys)
                    .map(String::as_str)
                    .collect();
                self.lines.insert(place.clone(), node.line);
                self.problems.push(Problem::new(
                    place,
                    format!("unknown field; {}", suggest(key, &known)),
                ));
            }
        }
        let mut complete = true;
        for key in schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            complete &= values.contains_key(key);
            if !entries.iter().any(|(given, _)| given == key) {
                let meaning = schema["properties"][key]["description"]
                    .as_str()
                    .unwrap_or_default();
                self.problems.push(Problem::new(
                    child(key),
                    format!("is missing; add it. {meaning}"),
                ));
            }
        }
        complete.then_some(Value::Object(values))
    }
}

fn scalar(text: &str, schema: &Value) -> Result<Value, String> {
    let choices = choices_of(schema);
    if !choices.is_empty() && !choices.iter().any(|choice| choice == text.trim()) {
        return Err(format!(
            "is not allowed; {}",
            suggest(
                text,
                &choices.iter().map(String::as_str).collect::<Vec<_>>()
            )
        ));
    }
    match type_of(schema) {
        "boolean" => match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true.into()),
            "false" | "no" | "off" => Ok(false.into()),
            _ => Err("is not a switch; write true or false".into()),
        },
        "integer" => integer(text.trim(), schema),
        _ if text.trim().contains(|c: char| c.is_control() && c != '\t') => {
            Err("holds a line break or control character; keep it on one line".into())
        }
        _ => formats::check(schema["format"].as_str().unwrap_or_default(), text.trim())
            .map(|()| text.trim().into()),
    }
}

fn integer(text: &str, schema: &Value) -> Result<Value, String> {
    let least = schema["minimum"].as_u64().unwrap_or(0);
    let most = schema["maximum"].as_u64().unwrap_or(u32::MAX.into());
    if text.len() > 1 && text.starts_with('0') && text.chars().all(|c| c.is_ascii_digit()) {
        return Err("has a leading zero, which some programs read as octal; remove it".into());
    }
    let number = text
        .parse::<u64>()
        .ok()
        .filter(|number| (least..=most).contains(number));
    number
        .map(Value::from)
        .ok_or_else(|| format!("is not allowed; use a whole number from {least} to {most}"))
}
