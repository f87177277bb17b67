//! Downloads into the cache, streamed and verified. A file appears there only whole.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::StreamExt;
use tokio::io::AsyncWriteExt;

use super::{conda, debian, hash, unpack};
use crate::digest::fingerprint;
use crate::engine::retry_for;
use crate::error::{Context, Error, Result, with_causes};
use crate::home::{self, blocking};
use crate::profile::Version;

/// `official` skips conda and Debian. A URL also replaces `https://` in every official address.
const MIRROR: &str = "SCALEOUT_DOWNLOAD_MIRROR";

enum Origin {
    /// Through this client.
    Conda(PathBuf),
    Debian,
    Official,
}

pub async fn binary(name: &str, version: Version, note: &(dyn Fn(&str) + Sync)) -> Result<PathBuf> {
    let mirror = std::env::var(MIRROR)
        .ok()
        .filter(|mirror| !mirror.is_empty());
    let project = ["kube", "etcd"]
        .into_iter()
        .find(|start| name.starts_with(start));
    let project = project.map_or(
        name,
        |start| if start == "kube" { "kubernetes" } else { start },
    );
    let from = match conda::client() {
        _ if mirror.is_some() => Origin::Official,
        _ if debian::has(project, version) => Origin::Debian,
        Some(client) if conda::has(project, version) => Origin::Conda(client),
        _ => Origin::Official,
    };
    let origin = match from {
        Origin::Conda(_) => "conda-forge",
        Origin::Debian => "debian",
        Origin::Official => "official",
    };
    let folder = home::cache()
        .join("downloads")
        .join(format!("{project}-{version}-{origin}"));
    let path = folder.join(name);
    let _only_downloader = home::lock_file(folder.join(".lock")).await?;
    if path.is_file() || name == "kubemark" {
        return Ok(path);
    }
    note(&format!("fetching {name} {version} ({origin})"));
    match from {
        Origin::Conda(client) => conda::install(&client, name, version, &folder).await?,
        Origin::Debian => debian::install(name, version, &folder).await?,
        Origin::Official => {
            official(
                name,
                version,
                mirror.as_deref().filter(|mirror| *mirror != "official"),
                &folder,
            )
            .await?
        }
    }
    Ok(path)
}

async fn official(name: &str, version: Version, mirror: Option<&str>, folder: &Path) -> Result<()> {
    let (place, file, sums) = match name {
        "coredns" => (
            format!("github.com/coredns/coredns/releases/download/v{version}"),
            format!("coredns_{version}_linux_amd64.tgz"),
            None,
        ),
        "etcd" | "etcdutl" => (
            format!("github.com/etcd-io/etcd/releases/download/v{version}"),
            format!("etcd-v{version}-linux-amd64.tar.gz"),
            Some("SHA256SUMS"),
        ),
        _ => (
            format!("dl.k8s.io/release/v{version}/bin/linux/amd64"),
            name.to_string(),
            None,
        ),
    };
    let base = mirror.map_or(format!("https://{place}"), |mirror| {
        format!("{}/{place}", mirror.trim_end_matches('/'))
    });
    let (sums_path, download) = (
        folder.join(format!(".{name}.sha256")),
        folder.join(format!(".{name}.download")),
    );
    fetch(
        &format!(
            "{base}/{}",
            sums.map_or(format!("{file}.sha256"), String::from)
        ),
        &sums_path,
        1 << 20,
    )
    .await?;
    fetch(&format!("{base}/{file}"), &download, 2 << 30).await?;
    let published = std::fs::read_to_string(&sums_path).unwrap_or_default();
    let digest = hash(download.clone()).await?;
    if !published
        .lines()
        .any(|line| line.starts_with(&digest) && (sums.is_none() || line.ends_with(&file)))
    {
        return Err(
            Error::failed(format!("{base}/{file} does not have its published digest"))
                .hint("try again, and check any mirror or proxy in between"),
        );
    }
    let mut binary = download.clone();
    if file != name {
        let unpacked = folder.join(format!(".{digest}"));
        binary = unpacked.join(name);
        blocking(move || unpack::binaries(&download, &unpacked)).await?;
    }
    std::fs::set_permissions(&binary, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .context(format!("{file} holds no {name}"))?;
    std::fs::rename(binary, folder.join(name))
        .context(format!("cannot write in {}", folder.display()))
}

/// A URL is fetched once; a new pin fetches it again.
pub async fn cached_url(
    url: &str,
    pin: Option<&str>,
    note: &(dyn Fn(&str) + Sync),
) -> Result<PathBuf> {
    let path = home::cache()
        .join("downloads")
        .join(fingerprint(format!("{url} {}", pin.unwrap_or_default())));
    let _only_downloader = home::lock_file(path.with_extension("lock")).await?;
    if !path.is_file() {
        note(&format!("fetching {}", without_credentials(url)));
        let partial = path.with_extension("partial");
        fetch(url, &partial, 16 << 30).await?;
        let digest = hash(partial.clone()).await?;
        if pin.is_some_and(|pin| !pin.eq_ignore_ascii_case(&digest)) {
            // Left out of the cache for the caller to refuse, so that the next run fetches it again.
            return Ok(partial);
        }
        std::fs::rename(partial, &path).context(format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}

/// Signed URLs carry their secret in the query.
fn without_credentials(url: &str) -> String {
    let parsed = reqwest::Url::parse(url).ok();
    parsed.map_or("the release".into(), |url| {
        format!("{}{}", url.origin().ascii_serialization(), url.path())
    })
}

async fn fetch(url: &str, path: &Path, limit: u64) -> Result<()> {
    let fetching = format!("cannot fetch {}", without_credentials(url));
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_secs(60))
        .build()
        .context(&fetching)?;
    let classify = |error: reqwest::Error| {
        let passes =
            !error.is_builder() && error.status().is_none_or(|status| status.is_server_error());
        let message = format!("{fetching}: {}", with_causes(&error.without_url()));
        if passes {
            Error::retryable(message)
        } else {
            Error::failed(message)
        }
        .hint("check release.version or release.source, and this computer's network")
    };
    retry_for(Duration::from_secs(10), || async {
        let writing = format!("cannot write {}", path.display());
        let mut body = client
            .get(url)
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(classify)?
            .bytes_stream();
        let mut file = tokio::fs::File::create(path).await.context(&writing)?;
        let mut size = 0;
        while let Some(piece) = body.next().await.transpose().map_err(classify)? {
            size += piece.len() as u64;
            if size > limit {
                return Err(Error::failed(format!(
                    "{fetching}: it is larger than {} MiB",
                    limit >> 20
                )));
            }
            file.write_all(&piece).await.context(&writing)?;
        }
        file.flush().await.context(&writing)
    })
    .await
}
