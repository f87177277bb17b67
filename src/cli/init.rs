//! `scaleout init`

use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::output::{print, tell};
use super::target::{DEFAULT_PROFILE, ProviderName};
use crate::error::{Context, Error, Result};
use crate::{profile, template};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it; `-` is standard output
    #[arg(short, long, value_name = "PROFILE", default_value = DEFAULT_PROFILE)]
    file: PathBuf,
    /// The cluster's name
    #[arg(long, default_value = "demo")]
    name: String,
    /// Where its machines run
    #[arg(long, default_value = "local")]
    provider: ProviderName,
    /// Start from Arktos, which needs a release of your own, in place of stock Kubernetes
    #[arg(long)]
    arktos: bool,
}

pub fn run(args: &Args) -> Result<()> {
    profile::check_format("cluster-name", &args.name)
        .map_err(|why| Error::invalid(format!("--name {:?} {why}", args.name)))?;
    let provider = clap::ValueEnum::to_possible_value(&args.provider)
        .map(|value| value.get_name().to_string());
    // Quoted only where YAML would read the name as something else.
    let name = if args.name == "null" {
        "\"null\""
    } else {
        &args.name
    };
    let text = template::render(
        include_str!("../../templates/starter.yaml"),
        &json!({"name": name, "provider": provider, "arktos": args.arktos}),
    )?;
    if args.file.as_os_str() == "-" {
        return print(text);
    }
    let shown = args.file.display();
    let mut file = std::fs::File::create_new(&args.file).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => Error::invalid(format!("{shown} exists already"))
            .hint("keep it, or name another file with -f"),
        _ => Error::failed(format!("cannot write {shown}: {error}")),
    })?;
    file.write_all(text.as_bytes())
        .context(format!("cannot write {shown}"))?;
    tell(format!(
        "Wrote {shown}. Next: `scaleout plan --offline` to review it, `scaleout up` to run it."
    ));
    Ok(())
}
