//! The state that a run saves before its first change.

use chrono::Utc;

use super::{Options, restoring};
use crate::blueprint::Blueprint;
use crate::error::Result;
use crate::state::{Certificates, FORMAT_VERSION, Layout, State};

pub fn next_state(
    recorded: Option<State>,
    id: &str,
    blueprint: &Blueprint,
    options: &Options,
) -> Result<State> {
    let is_new = recorded.is_none();
    let mut state = recorded.unwrap_or_else(|| State::new(id, blueprint));
    state.format_version = FORMAT_VERSION;
    state.aim_at(Layout::of(blueprint));
    if let Some(restore) = &options.restore {
        restoring::adopt(&mut state, &restore.backup);
    }
    let (now, validity) = (
        Utc::now(),
        blueprint.profile.certificate_validity().duration(),
    );
    if !is_new && (options.renew_certificates || state.certificates.not_after - now < validity / 5)
    {
        state.certificates = Certificates {
            generation: state.certificates.generation.saturating_add(1),
            not_after: now + validity,
            ..state.certificates
        };
    }
    let partitions = blueprint.control_plane_ids();
    state.secrets.extend(&partitions)?;
    if options.rotate {
        state
            .certificates
            .rotation
            .advance(&mut state.secrets, &partitions)?;
    }
    Ok(state)
}
