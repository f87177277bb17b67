//! A word of a command, before expansion.

#[derive(Clone, Debug, Default)]
pub struct Word(pub Vec<Part>);

#[derive(Clone, Debug)]
pub enum Part {
    Text {
        text: String,
        quoted: bool,
    },
    /// `$NAME`, or `${NAME<operator><operand>}`.
    Parameter {
        name: String,
        operator: &'static str,
        operand: Word,
    },
    Arithmetic(Word),
    /// Something whose value only a running shell knows.
    Opaque(&'static str),
}

pub struct Assignment {
    pub name: String,
    pub appends: bool,
    pub value: Word,
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The variable that `NAME=...` or `NAME+=...` sets.
pub fn assigned_name(text: &str) -> Option<&str> {
    text.split_once('=')
        .map(|(name, _)| name.strip_suffix('+').unwrap_or(name))
        .filter(|name| is_name(name))
}

impl Word {
    pub fn push(&mut self, c: char, is_quoted: bool) {
        match self.0.last_mut() {
            Some(Part::Text { text, quoted }) if *quoted == is_quoted => text.push(c),
            _ => self.0.push(Part::Text {
                text: c.into(),
                quoted: is_quoted,
            }),
        }
    }

    /// The text with `$` for each expansion: enough to recognise a command.
    pub fn outline(&self) -> String {
        self.0
            .iter()
            .map(|part| {
                if let Part::Text { text, .. } = part {
                    text.as_str()
                } else {
                    "$"
                }
            })
            .collect()
    }

    /// Bash wants the name unquoted before a command, but not in the arguments of `export` and `env`.
    pub fn assignment(&self, may_be_quoted: bool) -> Option<Assignment> {
        let (Part::Text { text, quoted }, rest) = self.0.split_first()? else {
            return None;
        };
        let name = assigned_name(text)?;
        if *quoted && !may_be_quoted {
            return None;
        }
        let (target, start) = text.split_once('=')?;
        let start = match start
            .strip_prefix('~')
            .filter(|path| !quoted && (path.is_empty() || path.starts_with('/')))
        {
            Some(path) => vec![
                Part::Parameter {
                    name: "HOME".into(),
                    operator: "",
                    operand: Word::default(),
                },
                Part::Text {
                    text: path.into(),
                    quoted: false,
                },
            ],
            None => vec![Part::Text {
                text: start.into(),
                quoted: *quoted,
            }],
        };
        Some(Assignment {
            name: name.into(),
            appends: target.ends_with('+'),
            value: Word([&start, rest].concat()),
        })
    }
}
