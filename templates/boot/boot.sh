#!/bin/bash
# The boot script of every scaleout machine. It holds no secret and may run any number of times.
# It fetches its group's bundle from the cluster's store, checks it, and starts the agent that the bundle holds.
set -euo pipefail
<< common >>

install_unit() {
  mkdir -p "$root/etc/scaleout"
  install -D -m 700 "${BASH_SOURCE[0]}" "$root/opt/scaleout/agent.next"
  mv "$root/opt/scaleout/agent.next" "$root/opt/scaleout/agent"
  printf '%s\n' '[Unit]' 'Description=scaleout agent' 'Wants=network-online.target' 'After=network-online.target' \
    'StartLimitIntervalSec=0' '[Service]' 'ExecStart=/opt/scaleout/agent follow' 'Restart=always' 'RestartSec=2' \
    '[Install]' 'WantedBy=multi-user.target' >"$root/etc/systemd/system/scaleout-agent.service"
  systemctl --quiet enable --now --no-block scaleout-agent
}

follow() {
  local fingerprint failures=0
  [[ ! -x $agent ]] || exec "$agent" follow
  learn_facts
  while :; do
    if fetch_manifest; then
      { fetch_bundle && hand_over; } 2>"$home/error" || true
      complain "cannot start the agent" "$home/error"
      read -r _ fingerprint _ <"$home/manifest" || true
      store_report "$(printf 'stage fetching the bundle\nfailed %s %s\n' "$fingerprint" $((failures + 1)) &&
        sed 's/^/log install /' "$home/error")" || true
      failures=$((failures + 1))
      pause 10
    else
      ((SECONDS < ${reported_at--30} + 30)) || { store_report "stage waiting for the bundle" && reported_at=$SECONDS; } || true
      pause 1
    fi
  done
}

"${@:-install_unit}"
