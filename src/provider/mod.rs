//! From a blueprint to the resources of one platform, and the calls that find and change them.

mod aws;
mod gce;
pub mod local;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::process::Command;
use std::time::Duration;

use async_trait::async_trait;

use crate::agent::scripts::Scripts;
use crate::blueprint::{Blueprint, Group};
use crate::engine::{Change, Driver, Live, Resource};
use crate::error::Result;
use crate::profile::{Platform, Profile, ProviderChoice};
use crate::state::Store;

/// The keys of the mark that every resource gets when it is created.
pub const NAME_MARK: &str = "scaleout-cluster";
pub const ID_MARK: &str = "scaleout-id";
/// The login that `ssh.publicKeys` opens. Machines set it up themselves.
pub const SSH_USER: &str = "scaleout";

/// What resources need besides the blueprint. An offline plan fills it with placeholders.
pub struct Inputs<'a> {
    pub cluster_id: &'a str,
    /// By group name. Holds no secret.
    pub boot_scripts: &'a BTreeMap<String, String>,
    /// The exact image for each `Group::image`, as `resolve_image` gave it when the cluster first used it.
    pub images: &'a BTreeMap<String, String>,
}

/// The field of a resource with a `group` that counts its machines. Lowering it drains nodes first.
pub const COUNT_FIELD: &str = "count";
/// The field, `true` or `false`, that says whether all its machines are powered on. `up` updates it to `true`.
pub const RUNNING_FIELD: &str = "running";

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    /// As its `machine_facts` prints it.
    pub name: String,
    pub group: String,
    pub address: Option<Ipv4Addr>,
    pub public_address: Option<Ipv4Addr>,
    pub running: bool,
    /// The provider's own ID.
    pub handle: String,
}

/// One cluster name in one place. Creating a provider makes no call.
#[async_trait]
pub trait Provider: Driver {
    /// Where it looks, such as "GCE project p, zone z".
    fn place(&self) -> String;

    /// Everything that would stop these changes, each with its remedy. Writes nothing.
    async fn preflight(&self, blueprint: &Blueprint, changes: &[Change]) -> Result<Vec<String>>;

    /// What may stop these changes, where `preflight` cannot tell. Writes nothing.
    async fn warnings(&self, _changes: &[Change]) -> Vec<String> {
        Vec::new()
    }

    /// The exact image that a `Group::image` means today.
    async fn resolve_image(&self, image: &str) -> Result<String>;

    /// The name of the cluster's bucket, which the boot fragment needs. Makes no write.
    async fn store_name(&self) -> Result<String>;

    /// None when there is no bucket. One that lacks our mark is an error.
    async fn open_store(&self) -> Result<Option<Store>>;

    /// Creates the bucket with this ID, or opens the one that an earlier or parallel run created.
    async fn create_store(&self, cluster_id: &str) -> Result<Store>;

    /// Removes the bucket, which the caller has emptied; whatever a dying machine still wrote goes with it.
    async fn delete_store(&self) -> Result<()>;

    /// The names of all clusters that have a bucket here.
    async fn cluster_names(&self) -> Result<Vec<String>>;

    /// Lists every resource marked with this cluster's name, whatever its ID, and (with no owner) any
    /// other whose name could collide with ours. Later calls may rely on what it learned.
    async fn observe(&self) -> Result<Vec<Live>>;

    /// The public address of a master or the proxy, once observed or created.
    fn public_address(&self, group: &str) -> Option<Ipv4Addr>;

    async fn machines(&self, cluster_id: &str) -> Result<Vec<Machine>>;

    /// Powers machines on or off and waits for it. A group must not replace those that are off.
    async fn set_running(&self, machines: &[Machine], running: bool) -> Result<()>;

    /// Removes these drained machines of one pool, lowering its size to match.
    async fn remove_machines(&self, machines: &[Machine]) -> Result<()>;

    /// The end of what a machine has written to its serial console, where the boot script puts its errors.
    async fn console(&self, _machine: &Machine) -> Result<String> {
        Ok(String::new())
    }

    /// Why a healthy new machine may take a while to send its first report.
    fn silence_hint(&self) -> Option<&'static str> {
        None
    }

    /// A command that runs `words` as root on a machine, where the user's SSH keys are not the way in.
    fn enter(
        &self,
        _machine: &Machine,
        _words: &[String],
        _wants_terminal: bool,
    ) -> Option<Command> {
        None
    }

    /// Settles what the profile leaves open and only this place can answer. State records the result.
    fn fill_in_defaults(&self, _profile: &mut Profile, _recorded: Option<&Profile>) {}
}

/// How long a boot may take unless `--timeout` says otherwise.
pub fn boot_timeout(profile: &Profile) -> Duration {
    if profile.provider.is_local() {
        local::host::boot_timeout(profile)
    } else {
        Duration::from_secs(900)
    }
}

/// Pure. Resources that run machines set `group`, `COUNT_FIELD` and `RUNNING_FIELD`, and wait for no bundle.
/// A changed boot script alone must replace nothing, so that a newer scaleout leaves machines as they are.
pub fn resources(blueprint: &Blueprint, inputs: &Inputs) -> Result<Vec<Resource>> {
    match blueprint.profile.provider.platform() {
        Platform::Local => Ok(local::resources(blueprint, inputs)),
        Platform::Gce(settings) => gce::resources(settings, blueprint, inputs),
        Platform::Aws(settings) => aws::resources(settings, blueprint, inputs),
    }
}

/// The ID of the resource that gives a master or the proxy its public address.
pub fn public_address_id(blueprint: &Blueprint, group: &Group) -> String {
    match blueprint.profile.provider.platform() {
        Platform::Local => local::network_id(blueprint.name()),
        Platform::Gce(_) => gce::public_address_id(group),
        Platform::Aws(_) => aws::public_address_id(group),
    }
}

/// The boot script and the agent, with the shell functions by which a machine reaches its store and learns who it is.
pub fn scripts(profile: &Profile, store_name: &str) -> Result<Scripts> {
    let fragment = match profile.provider.platform() {
        Platform::Local => local::BOOT_FRAGMENT.into(),
        Platform::Gce(settings) => gce::boot_fragment(settings, store_name)?,
        Platform::Aws(settings) => aws::boot_fragment(settings, store_name)?,
    };
    Scripts::new(profile, &fragment)
}

/// `cluster_name` is empty for `list`. `timeout` is the user's limit for each wait, in place of the provider's own.
pub async fn connect(
    choice: &ProviderChoice,
    cluster_name: &str,
    timeout: Option<Duration>,
) -> Result<Box<dyn Provider>> {
    match choice.platform() {
        Platform::Local => Ok(Box::new(local::Local::new(cluster_name, timeout))),
        Platform::Gce(settings) => gce::connect(settings, cluster_name, timeout).await,
        Platform::Aws(settings) => aws::connect(settings, cluster_name, timeout).await,
    }
}
