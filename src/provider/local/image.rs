//! The root file system that all local machines share, built once and cached.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tokio::process::Command;

use crate::digest::fingerprint;
use crate::error::{Context, Result};
use crate::{home, programs};

/// Everything that any bundle asks for, since machines may have no way out to fetch it.
const PACKAGES: &str = "systemd,systemd-sysv,dbus,iproute2,iptables,conntrack,procps,curl,e2fsprogs,busybox-static,\
    etcd-server,haproxy,containerd,runc,docker.io,containernetworking-plugins,apparmor,prometheus";
const BUILD: &str = include_str!("../../../templates/local/build-image.sh");
const OVERLAY: [(&str, u32, &str); 5] = [
    ("etc/systemd/system/contained.service", 0o644, include_str!("../../../templates/local/contained.service")),
    ("etc/systemd/system/scaleout-boot.service", 0o644, include_str!("../../../templates/local/boot.service")),
    ("etc/default/scaleout-host", 0o644, include_str!("../../../templates/local/host.env")),
    ("usr/local/sbin/contained", 0o755, include_str!("../../../templates/local/contained.sh")),
    ("usr/local/sbin/runc", 0o755, include_str!("../../../templates/local/runc.sh")),
];

pub fn path() -> PathBuf {
    let recipe = OVERLAY.iter().fold(format!("{PACKAGES}{BUILD}"), |recipe, (path, _, text)| recipe + path + text);
    home::cache().join("images").join(format!("debian-12-{}", fingerprint(recipe)))
}

pub async fn ensure() -> Result<PathBuf> {
    let image = path();
    let _only_builder = home::lock_file(image.with_extension("lock")).await?;
    if image.is_dir() {
        return Ok(image);
    }
    let work = image.with_extension("partial");
    home::remove_dir(&work)?;
    for (path, mode, text) in OVERLAY {
        let file = work.join("overlay").join(path);
        home::write_private(&file, text)?;
        std::fs::set_permissions(&file, PermissionsExt::from_mode(mode))
            .context(format!("cannot write {}", file.display()))?;
    }
    home::write_private(&work.join("build.sh"), BUILD)?;
    // In namespaces of its own, so that its mounts and children end with it, and it ends with scaleout.
    let mut command = Command::new("setpriv");
    command.args([
        "--pdeathsig",
        "KILL",
        "unshare",
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "bash",
    ]);
    command.arg(work.join("build.sh")).arg(work.join("root")).arg(work.join("overlay")).arg(PACKAGES);
    programs::run(&mut command).await.map_err(|error| {
        error.during("cannot build the machine image").hint("it needs Debian's package archive, once")
    })?;
    std::fs::rename(work.join("root"), &image).context(format!("cannot write {}", image.display()))?;
    home::remove_dir(&work)?;
    Ok(image)
}
