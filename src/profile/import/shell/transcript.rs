//! Removes what surrounds commands in a paste: prompts, colours, Markdown and invisible characters.

pub struct Line {
    pub text: String,
    pub prompted: bool,
}

/// One entry for each line of the paste, so that line numbers hold.
pub fn lines(paste: &str) -> Vec<Line> {
    paste.lines().map(|line| undress(&visible(line))).collect()
}

fn visible(line: &str) -> String {
    let mut text = String::new();
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            '\u{1b}' => match chars.next() {
                Some('[') => _ = chars.find(char::is_ascii_alphabetic),
                Some(']') => _ = chars.find(|c| *c == '\u{7}'),
                _ => {}
            },
            '\0' | '\u{1a}' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {}
            _ if c.is_whitespace() && c != '\t' => text.push(' '),
            _ => text.push(c),
        }
    }
    text
}

fn undress(line: &str) -> Line {
    let start = line.trim_start();
    if start.starts_with("```") && start.matches("```").count() == 1 || start.trim_end() == ">" {
        return Line {
            text: String::new(),
            prompted: false,
        };
    }
    // Both a Markdown quotation and Bash's prompt for a continued command.
    let line = start.strip_prefix("> ").unwrap_or(line);
    let line = marked_up_command(line.trim()).unwrap_or(line);
    match after_prompt(line.trim_start()) {
        Some(command) => Line {
            text: command.into(),
            prompted: true,
        },
        None => Line {
            text: line.into(),
            prompted: false,
        },
    }
}

/// A command as an item of a list, or in backquotes.
fn marked_up_command(line: &str) -> Option<&str> {
    let is_marker = |word: &str| {
        matches!(word, "-" | "*")
            || word
                .strip_suffix(['.', ')'])
                .is_some_and(|number| number.parse::<u8>().is_ok())
    };
    let item = line
        .split_once(' ')
        .filter(|(word, _)| is_marker(word))
        .map_or(line, |(_, rest)| rest.trim_start());
    let code = if item.starts_with('`') && item.ends_with('`') {
        item.trim_matches('`').trim()
    } else {
        item
    };
    let is_command = ["export ", "unset ", "$ ", "./"]
        .iter()
        .any(|start| code.starts_with(start));
    (code != line && is_command).then_some(code)
}

/// A `#` with nothing before it stays a comment, although root's shortest prompt looks the same.
fn after_prompt(line: &str) -> Option<&str> {
    if let Some(rest) = line.strip_prefix('➜') {
        let (_folder, rest) = rest.trim_start().split_once(' ').unwrap_or_default();
        let rest = rest
            .strip_prefix("git:(")
            .and_then(|rest| rest.split_once(')'))
            .map_or(rest, |(_, rest)| rest);
        return Some(rest.trim_start_matches([' ', '✗']));
    }
    let (end, sign) = line.char_indices().find(|(_, c)| "$#%❯".contains(*c))?;
    let (before, after) = (&line[..end], &line[end + sign.len_utf8()..]);
    // Such as a Python environment's name.
    let before = before
        .strip_prefix('(')
        .and_then(|rest| rest.split_once(") "))
        .map_or(before, |(_, rest)| rest);
    let first = before.split(' ').next().unwrap_or_default();
    let names_place = first.contains('@')
        || first.contains(":~")
        || first.contains(":/")
        || first.starts_with('~');
    let names_shell = ["bash-", "sh-", "-bash-"]
        .iter()
        .any(|shell| before.starts_with(shell))
        || before == "/ ";
    let is_prompt = match before {
        "" => {
            sign != '#'
                && (after.is_empty() || after.starts_with(' ') || after.starts_with("export "))
        }
        _ if before.contains(['=', '"', '\'']) || before.contains(".sh") => false,
        _ => {
            (names_place || names_shell || before.starts_with('[') && before.ends_with(']'))
                && !after.starts_with(|c: char| c.is_ascii_uppercase() || c == '{' || c == '(')
        }
    };
    is_prompt.then_some(after)
}
