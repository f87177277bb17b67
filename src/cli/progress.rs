//! Progress on standard error: a live line on a terminal, timestamped lines elsewhere.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{TERMINAL, tell};
use crate::engine::{Event, Graph, Task};

pub fn time_of_day() -> impl std::fmt::Display {
    chrono::Local::now().format("%H:%M:%S%.3f")
}

pub struct Progress {
    bar: Option<ProgressBar>,
    running: Mutex<BTreeSet<String>>,
}

impl Progress {
    pub fn new() -> Self {
        let is_live = std::io::stderr().is_terminal()
            && std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let bar = is_live.then(|| {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {prefix}{wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = TERMINAL.add(ProgressBar::new_spinner().with_style(style));
            bar.enable_steady_tick(Duration::from_millis(150));
            bar
        });
        Self {
            bar,
            running: Mutex::default(),
        }
    }

    pub fn applying(graph: &Graph<impl Task>) -> Self {
        let progress = Self::new();
        if let Some(bar) = &progress.bar {
            bar.set_length(graph.tasks().filter(|task| task.is_pending()).count() as u64);
        }
        progress
    }

    pub fn note(&self, text: &str) {
        match &self.bar {
            Some(bar) => bar.set_message(text.to_string()),
            None => tell(format!("{} {text}", time_of_day())),
        }
    }

    pub fn event(&self, event: Event) {
        let (task, ending) = match event {
            Event::Started(task) => (task, None),
            Event::Finished(task, took) => {
                (task, Some(format!("done in {:.1} s", took.as_secs_f64())))
            }
            Event::Failed(task) => (task, Some("failed".into())),
        };
        let (id, action) = (task.id().to_string(), task.action().name());
        let Some((bar, mut running)) = self.bar.as_ref().zip(self.running.lock().ok()) else {
            return self.note(&format!(
                "{action} {id}: {}",
                ending.as_deref().unwrap_or("started")
            ));
        };
        if let Some(ending) = ending {
            running.remove(&id);
            bar.inc(1);
            bar.println(format!("  {action} {id}: {ending}"));
        } else {
            running.insert(id);
        }
        bar.set_prefix(format!("{}/{} ", bar.position(), bar.length().unwrap_or(0)));
        bar.set_message(
            running
                .iter()
                .take(8)
                .cloned()
                .collect::<Vec<_>>()
                .join(", "),
        );
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
