#!/bin/bash
# Usage: hollow-node KUBEMARK [FLAG...]
# Runs hollow node NUMBER. Its name resolves to an address of its own, which it then reports.
set -euo pipefail

# Each takes two inotify instances, of a default 128. A local machine may not change its host's limit.
limit=/proc/sys/fs/inotify/max_user_instances
if [[ -w $limit ]] && (($(<"$limit") < 1024)); then echo 1024 >"$limit"; fi

# With the whole PATH, each would run the real iptables every minute. Its pods' secrets need real mounts.
programs=$(mktemp -d)
ln -s "$(command -v mount)" "$(command -v umount)" "$programs"
PATH=$programs exec "$@" "--name=$NAME-h$NUMBER" "--kubelet-port=$((20000 + NUMBER))"
