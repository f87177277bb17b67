#!/bin/bash
# Usage: etcd-admin prepare | started | snapshot KEY | schedule SECONDS KEEP PARTITION | remove-member ADDRESS | reset
# Looks after this master's etcd, through its JSON API. Nothing outside the cluster can reach that.
#
# scaleout leaves an order in the store when a member must join, start empty or be restored. The data disk records
# the last order that was followed, so each is followed once, whenever this machine is interrupted.
set -euo pipefail
root=${SCALEOUT_ROOT-}
disk=$root/var/lib/etcd
pki=$root/etc/scaleout/pki
agent=$root/opt/scaleout/libexec/agent
own_url=https://${ADDRESS:?}:2380
cluster='' peers=()
while read -r name address; do
  cluster+=${cluster:+,}$name=https://$address:2380
  [[ $name == "${NAME:?}" ]] || peers+=("$address")
done <"$root/etc/scaleout/etcd-members"
work=$(mktemp -d -p "$root/var/tmp")
trap 'rm -rf "$work"' EXIT

# call ADDRESS PATH CURL_ARGUMENT...
call() {
  curl --silent --show-error --connect-timeout 5 --cacert "$pki/etcd-ca.pem" --cert "$pki/etcd.pem" "${@:3}" "https://$1:2379/$2"
}
# ask ADDRESS METHOD [JSON]
ask() { call "$1" "v3/$2" --fail-with-body --max-time 30 --data "${3:-"{}"}" | tr -d ' '; }
# Prints the ID and the peer URL of each member in a reply.
members() {
  sed -e 's/.*"members"://' -e 's/{"ID"/\n&/g' | sed -n 's/^{"ID":"\([0-9]*\)".*"peerURLs":\["\([^"]*\)".*/\1 \2/p'
}
id_of() { members | awk -v url="$1" '$2 == url { print $1 }'; }

# remove ADDRESS PEER_URL: has the member at ADDRESS remove another, unless that is gone already.
remove() {
  local id
  id=$(ask "$1" cluster/member/list | id_of "$2") || return
  [[ -z $id ]] || ask "$1" cluster/member/remove "{\"ID\":\"$id\"}"
}

# Sets `nonce`, `order` and `details`, which are empty when there is no order that is still to be followed.
fetch_order() {
  local status=0
  nonce='' order='' details=''
  timeout 20 "$agent" fetch_own etcd-order "$work/order" 2>"$work/error" || status=$?
  ((status != 44)) || return 0
  ((status == 0)) || ! cat "$work/error" || return 1
  read -r nonce order details <"$work/order"
  ! grep -qsxF "$nonce" "$disk/followed" || nonce='' order=''
}
followed() { [[ -z $nonce ]] || { echo "$nonce" >"$disk/followed" && sync --file-system "$disk"; }; }

# The last data that an order replaced stays on the disk.
set_aside() {
  [[ -d $disk/data/member/wal ]] || { rm -rf "$disk/data" && return; }
  rm -rf "$disk/replaced"
  mv "$disk/data" "$disk/replaced"
}

# As a learner, which has no vote until it has caught up, so a member that fails to join costs no quorum.
join() {
  local peer reply
  while :; do
    for peer in "${peers[@]}"; do
      remove "$peer" "$own_url" || continue
      set_aside
      touch "$disk/member"
      followed
      reply=$(ask "$peer" cluster/member/add "{\"peerURLs\":[\"$own_url\"],\"isLearner\":true}") || ! echo "$reply" || continue
      id_of "$own_url" <<<"$reply" >"$disk/learner"
      cluster=$(members <<<"$reply" | awk -v url="$own_url" -v own="$NAME" '{ print ($2 == url ? own : $1) "=" $2 }' | paste -sd,)
      return
    done
    sleep 2
  done
}

restore() {
  local snapshot_digest tool_digest bump
  read -r snapshot_digest tool_digest bump <<<"$details"
  "$agent" fetch_own etcd-snapshot "$work/snapshot.gz"
  "$agent" fetch_own etcdutl "$work/etcdutl"
  printf '%s  %s\n' "$snapshot_digest" "$work/snapshot.gz" "$tool_digest" "$work/etcdutl" | sha256sum --check --quiet
  chmod +x "$work/etcdutl"
  gunzip "$work/snapshot.gz"
  rm -rf "$disk/restored"
  # A revision that has moved on makes every watcher list again, where an older one would leave it waiting.
  "$work/etcdutl" snapshot restore "$work/snapshot" --data-dir "$disk/restored" --name "$NAME" \
    --initial-advertise-peer-urls "$own_url" --initial-cluster "$cluster" --initial-cluster-token "$nonce" \
    --bump-revision "$bump" --mark-compacted
  set_aside
  rm -f "$disk/learner" "$disk/version"
  mv "$disk/restored" "$disk/data"
  followed
}

# Runs before etcd. An order that would lose data is never followed here, where it could lie in wait for a restart.
prepare() {
  local state=new nonce='' order=''
  if [[ -d $disk/data/member/wal ]]; then
    # A master with data must start even while the store is out of reach.
    ((${#peers[@]} == 0)) || fetch_order || true
    [[ $order == join ]] || order='' nonce=''
  else
    until fetch_order; do sleep 2; done
    [[ -n $order || ! -e $disk/member ]] || order='join'
  fi
  if [[ $order == restore ]]; then
    restore
  elif [[ $order == join ]] && ((${#peers[@]})); then
    join
    state=existing
  elif [[ $order == found ]]; then
    rm -f "$disk/member" "$disk/learner" "$disk/version"
    echo "$nonce" >"$disk/token"
    followed
  fi
  # With a token of its own, a cluster that starts anew cannot be taken for the one before.
  printf 'ETCD_INITIAL_CLUSTER%s\n' "=$cluster" "_STATE=$state" "_TOKEN=$(cat "$disk/token" 2>/dev/null || echo etcd-cluster)" \
    >"$root/run/scaleout-etcd.env"
}

started() {
  local peer
  touch "$disk/member"
  while [[ -s $disk/learner ]] && ((${#peers[@]})); do
    kill -0 "${MAINPID:?}"
    for peer in "${peers[@]}"; do
      case $(ask "$peer" cluster/member/promote "{\"ID\":\"$(<"$disk/learner")\"}" || true) in
        *'"members"'* | *'canonlypromotealearnermember"'*) rm "$disk/learner" && break 2 ;;
      esac
    done
    sleep 1
  done
  call 127.0.0.1 version --max-time 30 | sed -n 's/.*"etcdserver":"\([0-9.]*\).*/\1\n/p' >"$work/version" || true
  [[ ! -s $work/version ]] || cp "$work/version" "$disk/version"
}

# etcd ends a snapshot with the SHA-256 of all that came before.
snapshot() {
  # After a read through the quorum, this member has every acknowledged write. Without a quorum it gives what it has.
  ask 127.0.0.1 kv/range '{"key":"AA=="}' >/dev/null || true
  call 127.0.0.1 v3/maintenance/snapshot --fail --speed-limit 1 --speed-time 120 --data '{}' |
    sed -n 's/.*"blob": *"\([^"]*\)".*/\1/p' | base64 --decode >"$work/snapshot" || return
  if [[ $(head -c -32 "$work/snapshot" | sha256sum) != "$(tail -c 32 "$work/snapshot" | od -An -v -tx1 | tr -d ' \n')  -" ]]; then
    echo "etcd's snapshot is incomplete"
    return 1
  fi
  gzip --fast --force "$work/snapshot" && "$agent" store_own "$1" "$work/snapshot.gz" && rm "$work/snapshot.gz"
}

snapshot_if_leader() {
  local status
  status=$(ask 127.0.0.1 maintenance/status) && [[ $status =~ \"leader\":\"([0-9]+)\" ]] || return
  [[ $status != *"\"member_id\":\"${BASH_REMATCH[1]}\""* ]] || snapshot "$1"
}

# By the clock, so that all partitions go together. A machine may not delete from the store, so names are reused.
schedule() {
  local turn
  while sleep $(($1 - EPOCHSECONDS % $1)); do
    turn=$(((EPOCHSECONDS + 1) / $1))
    until snapshot_if_leader "$3.backup-$((turn % $2)).gz" || (((EPOCHSECONDS + 30) / $1 > turn)); do sleep 20; done
  done
}

# etcd refuses for a few seconds after any change of its members.
remove-member() {
  local tries
  for ((tries = 0; tries < 30; tries++)); do
    remove 127.0.0.1 "https://$1:2380" && return
    sleep 2
  done
  return 1
}

# Replaces the data of a running master, as the order says.
reset() {
  local nonce order
  fetch_order
  [[ $order == restore || $order == found ]] || return 0
  mapfile -t units < <(awk '$1 == "unit" && $3 ~ /^(etcd|kube-apiserver|kube-scheduler|.*controller.*)\./ { print $3 }' \
    "$root/var/lib/scaleout-agent/applied")
  trap 'rm -rf "$work"; systemctl --no-block start "${units[@]}"' EXIT
  systemctl stop "${units[@]}"
  if [[ $order == restore ]]; then restore; else set_aside; fi
}

"$@"
