//! etcd from Debian 13, for computers that reach a package archive and little else. apt verifies it.

use std::path::Path;

use tokio::process::Command;

use crate::error::{Context, Result};
use crate::profile::Version;
use crate::{home, programs};

/// It needs glibc 2.34, which Debian 12 and Ubuntu 22.04 have.
const ETCD: Version = Version::new(3, 5, 16);
const KEY: &str = "/usr/share/keyrings/debian-archive-trixie-automatic.gpg";

pub fn has(project: &str, version: Version) -> bool {
    project == "etcd"
        && version == ETCD
        && Path::new(KEY).is_file()
        && programs::find("apt-get").is_some()
}

/// Moves etcd and etcdutl to `folder`. apt works in a folder of its own, and leaves this computer's packages alone.
pub async fn install(name: &str, version: Version, folder: &Path) -> Result<()> {
    let writing = format!("cannot write in {}", folder.display());
    let work = tempfile::tempdir_in(folder).context(&writing)?;
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    let source =
        format!("deb [arch=amd64 signed-by={keyring}] http://deb.debian.org/debian trixie main\n");
    home::write_private(&work.path().join("sources.list"), source)?;
    let mut command = Command::new("bash");
    command.args([
        "-c",
        include_str!("../../templates/local/fetch-package.sh"),
        "fetch-package",
    ]);
    command
        .arg(format!("etcd-server={version}-*"))
        .current_dir(work.path());
    programs::run(&mut command).await.map_err(|error| {
        error
            .during(format!("cannot get {name} {version} from Debian"))
            .hint("set SCALEOUT_DOWNLOAD_MIRROR=official to get it from its authors")
    })?;
    for program in ["etcd", "etcdutl"] {
        std::fs::rename(
            work.path().join("root/usr/bin").join(program),
            folder.join(program),
        )
        .context(&writing)?;
    }
    Ok(())
}
