//! Diagnostics on standard error: warnings and lasting waits always, and every request and step with `--verbose`.

use std::io::Write;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use super::output::tell;

/// Shows only this crate's events, because those of libraries may hold secrets.
pub fn install(is_verbose: bool) {
    let level = if is_verbose {
        Level::DEBUG
    } else {
        Level::INFO
    };
    let time: fn(&mut Writer) -> std::fmt::Result =
        |line| write!(line, "{}", super::progress::time_of_day());
    let lines = tracing_subscriber::fmt::layer()
        .with_timer(time)
        .with_target(false)
        .with_writer(|| Line);
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // Fails only when there is one already.
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init();
}

/// Gets one whole event in each call.
struct Line;

impl Write for Line {
    fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
        tell(String::from_utf8_lossy(event));
        Ok(event.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
