//! Cuts a paste into commands, words and operators by Bash's rules.

use super::transcript::Line;
use super::word::{Part, Word};
use crate::profile::import::Refusal;

/// How far a quote may run, so that a stray one is reported near its place.
const MAX_LINES_IN_A_QUOTE: usize = 100;
const MAX_NESTING: usize = 32;
const PARAMETER_OPERATORS: [&str; 16] = [
    ":-", ":=", ":+", ":?", "-", "=", "+", "?", "%%", "%", "##", "#", ",,", "^^", "//", "/",
];

pub enum Token {
    Word { word: Word, line: usize },
    Operator(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
enum Until {
    Blank,
    DoubleQuote,
    Brace { quoted: bool },
    Parenthesis,
}

pub struct Lexer<'a> {
    lines: &'a [Line],
    row: usize,
    column: usize,
    /// The row in which an open quote must close.
    last_row: usize,
    nesting: usize,
}

type Lexed<T> = Result<T, &'static str>;

impl<'a> Lexer<'a> {
    pub fn new(lines: &'a [Line], row: usize) -> Self {
        Self {
            lines,
            row,
            column: 0,
            last_row: row,
            nesting: 0,
        }
    }

    /// One line with its continuations and here-documents, and the row that follows them.
    pub fn statement(
        mut self,
        quotes_may_span_lines: bool,
    ) -> Result<(Vec<Token>, usize), Refusal> {
        let (mut tokens, mut here_documents) = (Vec::new(), Vec::new());
        loop {
            self.skip_blanks();
            let line = self.row + 1;
            self.last_row = self.row
                + if quotes_may_span_lines {
                    MAX_LINES_IN_A_QUOTE
                } else {
                    0
                };
            let refuse = |cause| Refusal::new(line, "", cause);
            if self.rest().is_empty() || self.rest().starts_with('#') {
                self.next_row();
                let continues = matches!(tokens.last(), Some(Token::Operator("&&" | "||" | "|")));
                if !continues || self.row >= self.lines.len() {
                    break;
                }
            } else if self.take(&["<<<"]).is_none() && self.take(&["<<-", "<<"]).is_some() {
                self.skip_blanks();
                here_documents.push(self.word(Until::Blank).map_err(refuse)?.outline());
            } else if self
                .take(&["&>>", "&>", "2>&", "2>>", "2>", "1>", ">&", ">>", ">", "<"])
                .is_some()
            {
                self.skip_blanks();
                self.word(Until::Blank).map_err(refuse)?;
            } else if let Some(operator) =
                self.take(&["&&", "||", "|&", "|", "&", ";", "()", "(", ")"])
            {
                tokens.push(Token::Operator(if operator == "|&" {
                    "|"
                } else {
                    operator
                }));
            } else {
                let word = self.command_word(line)?;
                tokens.push(Token::Word { word, line });
            }
        }
        for end in here_documents {
            let length = self
                .lines
                .iter()
                .skip(self.row)
                .position(|line| line.text.trim() == end);
            self.row += length.map_or(0, |length| length + 1);
        }
        Ok((tokens, self.row))
    }

    fn command_word(&mut self, line: usize) -> Result<Word, Refusal> {
        let name = self
            .rest()
            .split([' ', '\t', ';'])
            .next()
            .and_then(super::word::assigned_name)
            .unwrap_or_default();
        let refuse = |cause| Refusal::new(line, name, cause);
        let mut word = self.word(Until::Blank).map_err(refuse)?;
        if name.is_empty() {
            return Ok(word);
        }
        let start = if let Some(Part::Text { text, .. }) = word.0.first() {
            text.as_str()
        } else {
            ""
        };
        let next = if start.ends_with('=') {
            self.rest().trim_start()
        } else {
            self.rest()
        };
        if next.starts_with('<') && next.contains('>')
            || start
                .split_once('=')
                .is_some_and(|(_, v)| v.starts_with('['))
        {
            return Err(refuse(
                "holds a placeholder; put your own value in its place",
            ));
        }
        if self.rest().starts_with('<') || start.contains(['“', '”', '‘', '’']) {
            return Err(refuse(
                "is not quoted as Bash needs; put the value between plain ' quotes",
            ));
        }
        if self.take(&["("]).is_some() {
            self.word(Until::Parenthesis).map_err(refuse)?;
            word.0.push(Part::Opaque("an array"));
        }
        Ok(word)
    }

    fn rest(&self) -> &'a str {
        self.lines
            .get(self.row)
            .and_then(|line| line.text.get(self.column..))
            .unwrap_or_default()
    }

    fn take(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let found = choices
            .iter()
            .find(|choice| self.rest().starts_with(**choice))?;
        self.column += found.len();
        Some(found)
    }

    fn next_row(&mut self) {
        (self.row, self.column) = (self.row + 1, 0);
    }

    fn next_char(&mut self) -> Lexed<char> {
        if let Some(c) = self.rest().chars().next() {
            self.column += c.len_utf8();
            return Ok(c);
        }
        self.next_row();
        let is_open =
            self.row > self.last_row || self.lines.get(self.row).is_none_or(|line| line.prompted);
        if is_open {
            Err("has a quote or bracket that is never closed; close it")
        } else {
            Ok('\n')
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            self.column += self.rest().len() - self.rest().trim_start().len();
            // Blanks after this backslash come from copying a terminal.
            if self.rest().trim_end() != "\\" {
                return;
            }
            self.next_row();
        }
    }

    fn word(&mut self, until: Until) -> Lexed<Word> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err("is nested too deeply; write the value out");
        }
        let quoted = matches!(until, Until::DoubleQuote | Until::Brace { quoted: true });
        let mut word = Word::default();
        loop {
            if self.rest() == "\\" {
                self.next_row();
                self.last_row = self.last_row.max(self.row);
                continue;
            }
            if until == Until::Blank
                && self
                    .rest()
                    .chars()
                    .next()
                    .is_none_or(|c| " \t;&|<>()".contains(c))
            {
                break;
            }
            match (self.next_char()?, until) {
                ('"', Until::DoubleQuote)
                | ('}', Until::Brace { .. })
                | (')', Until::Parenthesis) => break,
                ('(', Until::Parenthesis) => {
                    word.push('(', false);
                    word.0.extend(self.word(until)?.0);
                    word.push(')', false);
                }
                ('"', _) => word.0.extend(self.word(Until::DoubleQuote)?.0),
                ('\'', _) if !quoted => self
                    .raw_text('\'', false)?
                    .chars()
                    .for_each(|c| word.push(c, true)),
                ('\\', _) if !quoted || self.rest().starts_with(['$', '`', '"', '\\']) => {
                    word.push(self.next_char()?, true);
                }
                ('`', _) => {
                    self.raw_text('`', true)?;
                    word.0.push(Part::Opaque("the output of a command"));
                }
                ('$', _) => word.0.push(self.dollar(quoted)?),
                (c, _) => word.push(c, quoted),
            }
        }
        self.nesting -= 1;
        Ok(word)
    }

    fn raw_text(&mut self, end: char, has_escapes: bool) -> Lexed<String> {
        let mut text = String::new();
        loop {
            match self.next_char()? {
                c if c == end => return Ok(text),
                '\\' if has_escapes => text.extend(['\\', self.next_char()?]),
                c => text.push(c),
            }
        }
    }

    fn name(&mut self) -> String {
        let name: String = self
            .rest()
            .chars()
            .take_while(|c| c.is_ascii_alphanumeric() || *c == '_')
            .collect();
        self.column += name.len();
        name
    }

    fn dollar(&mut self, quoted: bool) -> Lexed<Part> {
        if self.take(&["("]).is_some() {
            let is_arithmetic = self.rest().starts_with('(');
            let inner = self.word(Until::Parenthesis)?;
            return Ok(if is_arithmetic {
                Part::Arithmetic(inner)
            } else {
                Part::Opaque("the output of a command")
            });
        }
        if self.take(&["{"]).is_some() {
            let name = self.name();
            let operator = self.take(&PARAMETER_OPERATORS).unwrap_or_default();
            // A pattern is a pattern inside double quotes too.
            let operand = self.word(Until::Brace {
                quoted: quoted && !operator.starts_with(['%', '#', '/']),
            })?;
            return Ok(Part::Parameter {
                name,
                operator,
                operand,
            });
        }
        if !quoted && self.take(&["'"]).is_some() {
            let text = self.raw_text('\'', true)?;
            return Ok(if text.contains('\\') {
                Part::Opaque("a $'...' escape")
            } else {
                Part::Text { text, quoted: true }
            });
        }
        if self.take(&["$", "?", "!", "#", "@", "*", "-"]).is_some() {
            return Ok(Part::Opaque("the state of a running shell"));
        }
        Ok(match self.name() {
            name if name.is_empty() => {
                let is_translation = !quoted && self.rest().starts_with('"');
                Part::Text {
                    text: if is_translation { "" } else { "$" }.into(),
                    quoted,
                }
            }
            name => Part::Parameter {
                name,
                operator: "",
                operand: Word::default(),
            },
        })
    }
}
