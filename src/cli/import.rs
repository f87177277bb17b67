//! `scaleout import`

use std::path::PathBuf;

use super::output::{print, tell};
use crate::cluster::plan;
use crate::distribution::flag_problems;
use crate::error::{Error, Result};
use crate::profile::import::{Source, import};
use crate::profile::{Problem, Profile, read_bounded};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// The lines that you run before kube-up.sh, as pasted; `-` is standard input. They are never executed
    file: Option<PathBuf>,
    /// Read the variables that this shell exports
    #[arg(long)]
    from_env: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let imported = match &args.file {
        Some(path) if path.as_os_str() == "-" => {
            let file = "standard input";
            import(
                Source::Paste {
                    file,
                    text: &read_bounded(std::io::stdin(), file)?,
                },
                &planning_problems,
            )
        }
        Some(path) => {
            let file = &path.display().to_string();
            let opened = std::fs::File::open(path).map_err(|error| {
                Error::invalid(format!("cannot read {file}: {error}"))
                    .hint("name a file of kube-up settings, or `-`")
            })?;
            import(
                Source::Paste {
                    file,
                    text: &read_bounded(opened, file)?,
                },
                &planning_problems,
            )
        }
        None => {
            let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
            let variables = std::env::vars_os()
                .map(|(name, value)| (text(name), text(value)))
                .collect();
            import(Source::Environment(variables), &planning_problems)
        }
    }?;
    print(imported.profile)?;
    tell(imported.account);
    Ok(())
}

fn planning_problems(profile: &Profile) -> Vec<Problem> {
    [
        plan::fresh(profile).err().unwrap_or_default(),
        flag_problems(profile),
    ]
    .concat()
}
