//! YAML as a tree that keeps each value's line and exact text, so `1.30` never becomes `1.3`.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::problem::shown;

const MAX_DEPTH: usize = 32;
/// Counted with aliases expanded, which is what an alias bomb inflates.
const MAX_WEIGHT: usize = 4 << 20;
const WEIGHT_OF_A_NODE: usize = 32;

#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub value: Rc<Content>,
    weight: usize,
    depth: usize,
}

#[derive(Debug)]
pub enum Content {
    Null,
    Text(String),
    List(Vec<Node>),
    /// An entry's node carries the line of its key.
    Map(Vec<(String, Node)>),
}

pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
}

fn refuse<T>(line: usize, message: impl Into<String>) -> Result<T, SyntaxError> {
    Err(SyntaxError {
        line,
        message: message.into(),
    })
}

pub fn parse(text: &str) -> Result<Node, SyntaxError> {
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut root = None;
    let mut total_weight = 0;
    for item in Parser::new_from_str(text) {
        let (event, span) = item.map_err(|error| SyntaxError {
            line: error.marker().line(),
            message: format!("not valid YAML: {}; {}", error.info(), syntax_remedy(text)),
        })?;
        let line = span.start.line();
        let is_map = matches!(event, Event::MappingStart { .. });
        let (node, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let weight = WEIGHT_OF_A_NODE + value.len();
                total_weight += weight;
                let content = if is_null {
                    Content::Null
                } else {
                    Content::Text(value.into_owned())
                };
                (
                    Node {
                        line,
                        value: Rc::new(content),
                        weight,
                        depth: 0,
                    },
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let Some(node) = anchors.get(&anchor_id) else {
                    return refuse(
                        line,
                        "this alias refers to a value that contains it; write the value out",
                    );
                };
                total_weight += node.weight;
                (
                    Node {
                        line,
                        ..node.clone()
                    },
                    0,
                )
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() >= MAX_DEPTH {
                    return too_deep(line);
                }
                open.push(Open {
                    line,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(finished) = open.pop() else { continue };
                total_weight += WEIGHT_OF_A_NODE;
                let anchor = finished.anchor;
                (close(finished)?, anchor)
            }
            _ => continue,
        };
        if total_weight > MAX_WEIGHT {
            return refuse(
                line,
                "the profile has too many values once its aliases are expanded; remove some",
            );
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        match open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if matches!(*node.value, Content::Null) => {}
            None if root.is_some() => {
                return refuse(
                    node.line,
                    "a second YAML document starts here; keep one profile per file",
                );
            }
            None => root = Some(node),
        }
    }
    root.map_or_else(
        || refuse(1, "the profile is empty; `scaleout init` writes one"),
        Ok,
    )
}

/// Text copied from a web page or a chat brings faults that are hard to see.
fn syntax_remedy(text: &str) -> &'static str {
    if text.contains('\u{a0}') {
        "the file has no-break spaces; replace them with plain ones"
    } else if text.trim_start().starts_with("```") {
        "remove the Markdown fence"
    } else {
        "check the indentation (spaces, no tabs) and quotes here"
    }
}

fn too_deep<T>(line: usize) -> Result<T, SyntaxError> {
    refuse(
        line,
        format!("nested more than {MAX_DEPTH} levels deep; no profile needs that"),
    )
}

fn close(open: Open) -> Result<Node, SyntaxError> {
    let weight = WEIGHT_OF_A_NODE
        + open
            .children
            .iter()
            .map(|child| child.weight)
            .sum::<usize>();
    let depth = 1 + open
        .children
        .iter()
        .map(|child| child.depth)
        .max()
        .unwrap_or(0);
    if depth > MAX_DEPTH {
        return too_deep(open.line);
    }
    let content = if open.is_map {
        Content::Map(entries(open.children)?)
    } else {
        Content::List(open.children)
    };
    Ok(Node {
        line: open.line,
        value: Rc::new(content),
        weight,
        depth,
    })
}

/// Pairs keys with values and applies `<<` merges, which never win over a key that is written out.
fn entries(children: Vec<Node>) -> Result<Vec<(String, Node)>, SyntaxError> {
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    let mut seen = HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let Content::Text(name) = &*key.value else {
            return refuse(
                key.line,
                "a key must be plain text; quote it, or fill in the placeholder",
            );
        };
        if name == "<<" {
            let sources = if let Content::List(items) = &*value.value {
                items.clone()
            } else {
                vec![value]
            };
            for source in sources {
                let Content::Map(inherited) = &*source.value else {
                    return refuse(key.line, "`<<` merges only mappings; point it at one");
                };
                merged.extend(inherited.iter().cloned());
            }
        } else if seen.insert(name.clone()) {
            entries.push((
                name.clone(),
                Node {
                    line: key.line,
                    ..value
                },
            ));
        } else {
            return refuse(
                key.line,
                format!("{} is given twice; keep one", shown(name)),
            );
        }
    }
    entries.extend(
        merged
            .into_iter()
            .filter(|(name, _)| seen.insert(name.clone())),
    );
    Ok(entries)
}
