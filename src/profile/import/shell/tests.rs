//! The reader against known values, and against Bash itself.

use std::collections::BTreeMap;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::read;

fn values(paste: &str) -> BTreeMap<String, String> {
    let known = |value: Result<String, String>| value.unwrap_or_else(|_| "?".into());
    read(paste)
        .unwrap()
        .kube_up
        .into_iter()
        .map(|(name, setting)| (name, known(setting.value)))
        .collect()
}

#[track_caller]
fn gives(paste: &str, expected: &str) {
    let found: Vec<String> = values(paste)
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    assert_eq!(found.join(" "), expected, "{paste}");
}

#[test]
fn prompts_and_markup_are_not_commands() {
    let starts = [
        "$ ",
        "% ",
        "❯ ",
        "> ",
        "- ",
        "2. ",
        "  ",
        "me@box:~/src$ ",
        "root@box:/src# ",
        "[me@box src]$ ",
        "bash-5.1# ",
        "(venv) me@box:~$ ",
        "me@mac src % ",
        "➜  src git:(main) ✗ ",
        "me@cloudshell:~ (lab)$ ",
        "$\u{a0}",
        "\u{1b}[01;32mme@box\u{1b}[00m:~$ ",
    ];
    for start in starts {
        gives(&format!("{start}export A=1 # B=2"), "A=1");
    }
    gives(
        "Here's mine:\n```bash\nexport A=1\n```\nThat's all (I think",
        "A=1",
    );
    gives(
        "`export A=1`\n# export B=2\nfor the record, it worked\nexport C=3",
        "A=1 C=3",
    );
}

#[test]
fn output_and_other_text_set_nothing() {
    gives(
        "$ make release\nB=2\nexport A=1\n./kube-up.sh\nexport A=2",
        "A=1",
    );
    gives(
        "$ export A=1\n$ cat old.sh\nexport A=2\n$ export B=3 \\\n> C=4",
        "A=1 B=3 C=4",
    );
    gives(
        "export A=1\ncat <<EOF >x\nexport A=2\nEOF\necho 'x\nexport A=3\n'",
        "A=1",
    );
}

#[test]
fn the_moment_of_the_run_counts() {
    gives(
        "export A=1\nB=2 ./cluster/kube-up.sh 2>&1 | tee log\nexport A=3 C=4",
        "A=1 B=2",
    );
    gives(
        "export A=1 B=1\ntime env -u A C=$B bash -x cluster/kube-up.sh",
        "B=1 C=1",
    );
    gives("(export A=1; cd x && ./kube-up.sh)", "A=1");
    gives(
        "export A=1\nvi cluster/kube-up.sh\nB=2 make\nC=3\nexport D=4",
        "A=1 D=4",
    );
    gives("A=1\nB=2", "A=1 B=2");
}

#[test]
fn what_needs_a_running_shell_is_unknown() {
    gives(
        "export A=$(date +%m) B=`id -un` C=$USER-x D=~/go E=\"<name>\" F=1\nexport G=$A",
        "A=? B=? C=? D=? E=? F=1 G=?",
    );
    gives(
        "if x; then\nexport A=1\nfi\n[ -f x ] && export B=1\nf() { export C=1; }\nexport D=1",
        "A=? B=? C=? D=1",
    );
    gives(&format!("export A=ab\n{}", "A=$A$A\n".repeat(64)), "A=?");
}

#[test]
fn what_bash_refuses_is_refused_with_its_place() {
    let pastes = [
        "export A=<name>",
        "export A=[your name]",
        "export A='x",
        "export A = 1",
        "export A= 1",
        "A=“x”",
    ];
    for paste in pastes {
        let refusal = read(&format!("# first\n{paste}")).unwrap_err();
        assert_eq!((refusal.line, refusal.name.as_str()), (2, "A"), "{paste}");
    }
    assert!(read(&format!("A={}", "${A:-".repeat(10_000))).is_err());
}

fn name() -> impl Strategy<Value = &'static str> {
    select(&["V_A", "V_B", "V_C", "V_D"][..])
}

fn expansion() -> impl Strategy<Value = String> {
    let fallback = select(&[":-", "-", ":+", "+"][..]);
    let operand = select(&["", "x", "a b", "\"q r\"", "'s'", "$V_A", "${V_B:-n}"][..]);
    let edit = select(
        &[
            "", "%-*", "%%a*", "#*a", "##*-", "#a", "/a/bb", "//-/_", ",,", "^^",
        ][..],
    );
    prop_oneof![
        name().prop_map(|name| format!("${name}.")),
        (name(), fallback, operand)
            .prop_map(|(name, operator, operand)| format!("${{{name}{operator}{operand}}}")),
        (name(), edit).prop_map(|(name, edit)| format!("${{{name}{edit}}}")),
        (0..99, select(&["+", "-", "*", "/", "%"][..]), 1..9)
            .prop_map(|(a, op, b)| format!("$(({a} {op} ({b}+1) * 2))")),
    ]
}

fn assignment() -> impl Strategy<Value = String> {
    let in_quotes = prop_oneof!["[ab #;'=&(é-]{1,3}", "\\\\[$\"\\\\a\n]", expansion()];
    let part = prop_oneof![
        "[abB0-9=#,./:@-]{1,4}",
        "'[ab \"$#\\\\;]{0,4}'",
        "\\\\[\"'$#;a]",
        "\\\\ a",
        "\\\\\na",
        expansion(),
        prop::collection::vec(in_quotes, 0..3).prop_map(|parts| format!("\"{}\"", parts.concat())),
    ];
    (
        name(),
        select(&["=", "=", "=", "+="][..]),
        prop::collection::vec(part, 0..4),
    )
        .prop_map(|(name, sign, parts)| format!("{name}{sign}{}", parts.concat()))
}

fn script() -> impl Strategy<Value = String> {
    let assignments = || {
        (
            prop::collection::vec(assignment(), 1..4),
            select(&[" ", "\t", " \\\n  "][..]),
        )
            .prop_map(|(all, gap)| all.join(gap))
    };
    let command = prop_oneof![
        4 => assignments().prop_map(|all| format!("export {all}")),
        2 => assignments(),
        1 => assignments().prop_map(|all| format!("{all} true")),
        1 => assignments().prop_map(|all| format!("( export {all} )")),
        2 => (select(&["unset", "export", "export -n", "declare -x"][..]), name()).prop_map(|(verb, name)| format!("{verb} {name}")),
    ];
    let separator = select(
        &[
            "\n",
            "\n\n",
            "; ",
            " && ",
            " &&\n",
            " || ",
            " # it's V_A=9\n",
        ][..],
    );
    (
        prop::collection::vec((command, separator), 1..8),
        prop::option::of(assignment()),
    )
        .prop_map(|(commands, inline)| {
            let body: String = commands
                .into_iter()
                .map(|(command, separator)| command + separator)
                .collect();
            format!(
                "{body}true\n{} kube-up.sh\nexport V_A=late\n",
                inline.unwrap_or_default()
            )
        })
}

/// What a child process gets when Bash runs the script, with `env` in the place of kube-up.sh.
fn bash(script: &str) -> BTreeMap<String, String> {
    let script = script.replace("kube-up.sh", "env -0");
    let mut command = Command::new("bash");
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("LC_ALL", "C.UTF-8");
    let output = command.args(["--norc", "-c", &script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{script}");
    let printed = String::from_utf8(output.stdout).unwrap();
    let entries = printed
        .split('\0')
        .filter(|entry| entry.starts_with("V_"))
        .filter_map(|entry| entry.split_once('='));
    entries
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1337), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_reader_agrees_with_bash(script in script()) {
        prop_assert_eq!(values(&script), bash(&script));
    }

    #[test]
    fn any_text_is_read_or_refused_at_one_of_its_lines(paste in "(export |A=|\\$\\{|\\$\\(|[ -/:-@é❯`{|}\\\\\n]){0,40}") {
        if let Err(refusal) = read(&paste) {
            prop_assert!((1..=paste.lines().count()).contains(&refusal.line));
        }
    }
}
