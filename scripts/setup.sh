# shellcheck shell=bash
# Sourced by the other scripts: installs what is missing on Debian or Ubuntu.

as_root() {
  if ((EUID == 0)); then "$@"; else sudo --preserve-env env "PATH=$PATH" "$@"; fi
}

install_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  # One unreachable source of someone else's must not stop the rest.
  as_root apt-get -qq update || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}"
}

# What building scaleout and running the local provider need.
set_up() {
  install_packages build-essential ca-certificates curl debian-archive-keyring iproute2 mmdebstrap systemd-container
  PATH=$HOME/.cargo/bin:$PATH
  command -v cargo >/dev/null ||
    curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --no-modify-path
}
