//! The line that `--verbose` shows for each request. It holds no header, body or message of the cloud.

use std::time::Instant;

use super::refusal::Refusal;

#[derive(Clone, Copy)]
pub struct Label<'a> {
    pub method: &'a str,
    pub resource: &'a str,
}

impl<'a> Label<'a> {
    /// Google's requests do not tell their method, but their types are named after it. `_build` is never called.
    pub fn of<Request>(_build: impl FnOnce() -> Request, resource: &'a str) -> Self {
        let path = std::any::type_name::<Request>();
        Self {
            method: path.rsplit("builder::").next().unwrap_or(path),
            resource,
        }
    }

    pub fn trace(self, refusal: Option<&Refusal>, started: Instant) {
        let outcome = refusal.map_or("ok".into(), Refusal::summary);
        let milliseconds = started.elapsed().as_millis();
        tracing::debug!(
            "GCE {} {}: {outcome} in {milliseconds} ms",
            self.method.replace("::", "."),
            self.resource
        );
    }
}
