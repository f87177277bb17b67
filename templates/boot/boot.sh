#!/bin/bash
# The boot script of every scaleout machine. It holds no secret and may run any number of times.
#
# It installs itself as an agent that follows the group's bundle in the cluster's store
# and reports there, which is how changes and errors travel without SSH.
set -euo pipefail
role=<< role | shell >>
group=<< group | shell >>
interval=<< interval >>
home=/var/lib/scaleout-agent
export NAME=${NAME-} # From machine_facts, for the agent and what it starts.

<< fragment >>

start_agent() {
  mkdir -p /opt/scaleout /etc/scaleout
  install -m 700 "${BASH_SOURCE[0]}" /opt/scaleout/agent.next
  mv /opt/scaleout/agent.next /opt/scaleout/agent
  printf '%s\n' '[Unit]' 'Description=scaleout agent' 'Wants=network-online.target' 'After=network-online.target' \
    'StartLimitIntervalSec=0' '[Service]' 'ExecStart=/opt/scaleout/agent follow' 'Restart=always' 'RestartSec=2' \
    '[Install]' 'WantedBy=multi-user.target' >/etc/systemd/system/scaleout-agent.service
  systemctl --quiet enable --now --no-block scaleout-agent
}

# Stores a report when something has changed, and otherwise every half minute.
report() {
  local facts
  facts=$(
    echo "stage $(<"$home/stage")"
    sed -n '1s/^bundle \([^ ]*\).*/applied \1/p' "$home/applied"
    cat "$home/failure"
    [[ ! -s $home/applied ]] || /opt/scaleout/libexec/report
  )
  [[ $facts != "${reported-}" ]] || ((SECONDS >= ${reported_at-0} + 30)) || return 0
  printf '%s\ntime %(%s)T\n' "$facts" -1 >"$home/report"
  store_put "reports/$role/$NAME" "$home/report" || return 0
  reported=$facts reported_at=$SECONDS
}

stage() {
  echo "$1" >"$home/stage"
  printf 'stage %s\ntime %(%s)T\n' "$1" -1 >"$home/progress"
  store_put "reports/$role/$NAME" "$home/progress" || true
}

unpack_and_install() {
  local fingerprint digest
  read -r _ fingerprint digest <"$home/manifest"
  stage "fetching the bundle"
  store_get "roles/$role/$group/$fingerprint.tar.gz" "$home/bundle.tar.gz"
  if [[ $(sha256sum <"$home/bundle.tar.gz") != "$digest  -" ]]; then
    echo "the bundle does not have the digest $digest" >&2
    return 1
  fi
  rm -rf "$home/bundle"
  mkdir "$home/bundle"
  tar -xzf "$home/bundle.tar.gz" -C "$home/bundle"
  "$home/bundle/opt/scaleout/libexec/install" "$home/bundle" "$home/manifest" "$@"
}

apply() {
  local status=0 fingerprint
  # A process of its own, because `set -e` has no effect inside a tested function.
  /opt/scaleout/agent unpack_and_install "$@" &>"$home/install.log" || status=$?
  cat "$home/install.log"
  if ((status == 0)); then
    failures=0
    : >"$home/failure"
    echo running >"$home/stage"
  else
    failures=$((status == 78 ? 100 : failures + 1))
    read -r _ fingerprint _ <"$home/manifest" || true
    { echo "failed $fingerprint $failures"; tail -12 "$home/install.log" | sed 's/^/log install /'; } >"$home/failure"
  fi
  reported=
}

answer_request() {
  local nonce verb machine
  store_get "roles/$role/$group/request" "$home/request" 2>/dev/null || return 0
  read -r nonce verb machine <"$home/request" || return 0
  [[ $nonce != "$(<"$home/answered")" && ($machine == all || $machine == "$NAME") ]] || return 0
  echo "$nonce" >"$home/answered"
  if [[ $verb == repair ]]; then
    apply repair
    return
  fi
  mkdir -p "$home/gathered"
  /opt/scaleout/libexec/gather "$verb" "$home/gathered" || journalctl --quiet --no-pager >"$home/gathered/journal.log"
  tar -czf "$home/gathered.tar.gz" -C "$home/gathered" .
  store_put "reports/$role/$NAME.$nonce.tar.gz" "$home/gathered.tar.gz" || true
  rm -rf "$home/gathered" "$home/gathered.tar.gz"
}

follow() {
  install -d -m 700 "$home"
  touch "$home/applied" "$home/failure" "$home/answered"
  machine_facts >"$home/facts"
  mv "$home/facts" /etc/scaleout/machine.env
  set -a
  # shellcheck disable=SC1091
  source /etc/scaleout/machine.env
  set +a
  if [[ -s $home/applied ]]; then echo running; else echo "waiting for the bundle"; fi >"$home/stage"
  failures=0
  while :; do
    if store_get "roles/$role/$group/manifest" "$home/manifest" 2>/dev/null; then
      [[ $(<"$home/manifest") == "$(<"$home/applied")" && ! -s $home/failure ]] || apply
    fi
    answer_request
    report
    if ((failures > 0)); then sleep 10; elif [[ -s $home/applied ]]; then sleep "$interval"; else sleep 1; fi
  done
}

"${@:-start_agent}"
