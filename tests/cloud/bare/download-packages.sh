#!/bin/bash
# Usage: download-packages.sh FOLDER ROOT
# Fills FOLDER with what a machine made from ROOT may install, and with one index for each suite.
set -euo pipefail
folder=$1 root=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder" "$scratch"/{etc/apt/{apt.conf.d,preferences.d},var/lib/apt/lists/partial,var/cache/apt/archives/partial}
export APT_CONFIG=$scratch/apt.conf
cat >"$APT_CONFIG" <<END
Dir "$scratch";
Dir::State::Status "$root/var/lib/dpkg/status";
Dir::Etc::TrustedParts "$root/etc/apt/trusted.gpg.d";
APT::Sandbox::User "root";
Acquire::Languages "none";
END
cd "$scratch/var/cache/apt/archives"

# Uncompressed, because xz takes minutes under emulation.
publish() {
  local package
  for package in *.deb; do
    local name=${package%%_*}_$1.deb
    dpkg-deb --raw-extract "$package" unpacked
    dpkg-deb -Znone --build unpacked "$folder/$name" >/dev/null
    dpkg-deb --field "$package"
    printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' \
      "$name" "$(stat --format %s "$folder/$name")" "$(sha256sum <"$folder/$name")"
    rm -r unpacked "$package"
  done >"$folder/Packages.$1"
}

cp "$root/etc/apt/sources.list" "$scratch/etc/apt/sources.list"
apt-get -qq update
apt-get -qq install --download-only --no-install-recommends \
  apparmor busybox-static conntrack containerd containernetworking-plugins docker.io etcd-server haproxy iptables runc
publish bookworm

# Debian 13's Docker needs nothing that Debian 12 lacks.
sed -n '1s/ bookworm / trixie /p' "$root/etc/apt/sources.list" >"$scratch/etc/apt/sources.list"
apt-get -qq update
apt-get -qq download docker.io docker-cli
publish trixie
