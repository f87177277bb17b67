//! Which commands of a statement run, and whether their assignments last.

use super::commands::Shell;
use super::expand::Scope;
use super::lexer::Token;
use super::word::Word;
use crate::profile::import::Refusal;

const MAX_SUBSHELLS: usize = 32;

#[derive(Default)]
pub struct Flow {
    /// The closing word of each open block, and whether its commands run for certain.
    blocks: Vec<(&'static str, bool)>,
    /// An `if`, loop or function whose body is still to open. Prose starts with these words too.
    announced: Option<&'static str>,
    outer_scopes: Vec<Scope>,
    /// The current command hangs on a test before its `&&` or `||`.
    after_test: bool,
}

impl Flow {
    pub fn is_certain(&self) -> bool {
        !self.after_test && self.blocks.last().is_none_or(|(_, certain)| *certain)
    }

    /// Follows the reserved words at the start of a command, and counts them.
    fn reserved_words(&mut self, words: &[(Word, usize)]) -> usize {
        let mut count = 0;
        for (word, _) in words {
            match word.outline().as_str() {
                "if" => self.announced = Some("then"),
                "for" | "while" | "until" => self.announced = Some("do"),
                "function" => self.announced = Some("{"),
                "case" if words.get(2).is_some_and(|(word, _)| word.outline() == "in") => {
                    self.blocks.push(("esac", false));
                }
                "then" if self.announced.take() == Some("then") => self.blocks.push(("fi", false)),
                "do" if self.announced.take() == Some("do") => self.blocks.push(("done", false)),
                "{" => {
                    let certain = self.announced.take() != Some("{") && self.is_certain();
                    self.blocks.push(("}", certain));
                }
                "then" | "else" | "!" => {}
                closing if self.blocks.last().is_some_and(|(end, _)| *end == closing) => {
                    _ = self.blocks.pop()
                }
                _ => break,
            }
            count += 1;
        }
        count
    }
}

impl Shell {
    pub fn statement(&mut self, tokens: Vec<Token>) -> Result<(), Refusal> {
        let mut words = Vec::new();
        let (mut before, mut succeeded) = (";", Some(true));
        let mut prose_brackets = 0;
        for token in tokens.into_iter().chain([Token::Operator(";")]) {
            let operator = match token {
                Token::Word { word, line } => {
                    words.push((word, line));
                    continue;
                }
                Token::Operator(operator) => operator,
            };
            match operator {
                "(" if words.is_empty() && self.flow.outer_scopes.len() < MAX_SUBSHELLS => {
                    self.flow.outer_scopes.push(self.scope.clone());
                }
                "(" => prose_brackets += 1,
                ")" if prose_brackets > 0 => prose_brackets -= 1,
                "()" => {
                    words.clear();
                    self.flow.announced = Some("{");
                }
                _ => {
                    let is_skipped = matches!(
                        (before, succeeded),
                        ("&&", Some(false)) | ("||", Some(true))
                    );
                    self.flow.after_test =
                        matches!(before, "&&" | "||") && succeeded.is_none() || is_skipped;
                    let command = words.split_off(self.flow.reserved_words(&words));
                    if !is_skipped && !command.is_empty() {
                        let own_process = (before == "|" || matches!(operator, "|" | "&"))
                            .then(|| self.scope.clone());
                        let outcome = self.command(&command)?;
                        succeeded = if self.flow.after_test { None } else { outcome };
                        self.leave(own_process);
                    }
                    if operator == ")" {
                        let outer = self.flow.outer_scopes.pop();
                        self.leave(outer);
                    }
                    words.clear();
                    before = operator;
                }
            }
        }
        Ok(())
    }

    fn leave(&mut self, outer: Option<Scope>) {
        if let Some(outer) = outer {
            self.scope = outer;
        }
    }
}
