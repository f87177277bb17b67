//! `$(( ))` with decimal integers, variables, brackets and `+ - * / %`.

const MAX_LENGTH: usize = 200;

struct Expression<'a> {
    rest: &'a str,
    variable: &'a mut dyn FnMut(&str) -> Option<String>,
}

/// None for anything else, and for what Bash would call an error.
pub fn evaluate(text: &str, variable: &mut dyn FnMut(&str) -> Option<String>) -> Option<i64> {
    if text.len() > MAX_LENGTH || text.contains("++") || text.contains("--") {
        return None;
    }
    let mut expression = Expression {
        rest: text,
        variable,
    };
    let sum = expression.sum()?;
    expression.rest.trim().is_empty().then_some(sum)
}

impl Expression<'_> {
    fn sign(&mut self, signs: &str) -> Option<char> {
        self.rest = self.rest.trim_start();
        let sign = self.rest.chars().next().filter(|c| signs.contains(*c))?;
        self.rest = &self.rest[1..];
        Some(sign)
    }

    fn sum(&mut self) -> Option<i64> {
        let mut value = self.product()?;
        while let Some(sign) = self.sign("+-") {
            let term = self.product()?;
            value = if sign == '+' {
                value.checked_add(term)
            } else {
                value.checked_sub(term)
            }?;
        }
        Some(value)
    }

    fn product(&mut self) -> Option<i64> {
        let mut value = self.factor()?;
        while let Some(sign) = self.sign("*/%") {
            let factor = self.factor()?;
            value = match sign {
                '*' => value.checked_mul(factor),
                '/' => value.checked_div(factor),
                _ => value.checked_rem(factor),
            }?;
        }
        Some(value)
    }

    fn factor(&mut self) -> Option<i64> {
        match self.sign("(-") {
            Some('(') => {
                let sum = self.sum()?;
                self.sign(")")?;
                return Some(sum);
            }
            Some(_) => return self.factor()?.checked_neg(),
            None => {}
        }
        let end = self
            .rest
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(self.rest.len());
        let (token, rest) = self.rest.split_at(end);
        self.rest = rest;
        let text = if super::word::is_name(token) {
            (self.variable)(token)?
        } else {
            token.into()
        };
        match text.as_str() {
            "" if !token.is_empty() => Some(0),
            octal if octal.len() > 1 && octal.starts_with('0') => None,
            decimal => decimal.parse().ok(),
        }
    }
}
