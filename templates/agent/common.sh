role=<< role | shell >>
group=<< group | shell >>
protocol=<< protocol >>
root=${SCALEOUT_ROOT-} # Tests run these scripts in a folder.
home=$root/var/lib/scaleout-agent
agent=$root/opt/scaleout/libexec/agent
export NAME=${NAME-}

<< fragment >>

<< pace >>

# Copies the error in a file to the serial console, which can be read when nothing else works. At most once a minute.
complain() {
  ((SECONDS >= ${quiet_until-0})) || return 0
  quiet_until=$((SECONDS + 60))
  tail -4 "$2" | sed "s/^/scaleout: $1: /" | tee -a "$root/dev/console" >&2 || true
}

learn_facts() {
  install -d -m 700 "$home"
  until machine_facts >"$home/facts" 2>"$home/error"; do
    complain "cannot learn this machine's name" "$home/error"
    pause 2
  done
  mv "$home/facts" "$root/etc/scaleout/machine.env"
  set -a
  # shellcheck disable=SC1091
  source "$root/etc/scaleout/machine.env"
  set +a
}

store_report() {
  printf 'protocol %s\n%s\ntime %(%s)T\n' "$protocol" "$1" -1 >"$home/report"
  store_put "reports/$role/$NAME" "$home/report" 2>"$home/error" && return
  complain "cannot store a report" "$home/error"
  return 1
}

fetch_manifest() {
  local status=0 pin=$'\n'"pin ([0-9a-f]+) $NAME("$'\n'"|$)"
  store_get "roles/$role/$group/manifest" "$home/manifest" 2>"$home/error" || status=$?
  # During a rollout in batches, a machine whose turn has come is pinned to the new bundle.
  if ((status == 0)) && [[ $(<"$home/manifest") =~ $pin ]]; then
    : >"$home/manifest"
    store_get "roles/$role/$group/${BASH_REMATCH[1]}.manifest" "$home/manifest" 2>"$home/error" || status=$?
  fi
  # 44 means that there is none yet, which is usual for the first moments.
  ((status == 0 || status == 44 && SECONDS < 120)) || complain "cannot read the manifest" "$home/error"
  return "$status"
}

# The first line of a manifest, and the agent's place in a bundle, are the same in every version of the protocol.
fetch_bundle() {
  local fingerprint digest archive=$home/bundle.tar.gz
  read -r _ fingerprint digest <"$home/manifest"
  if [[ ! -e $archive || $(sha256sum <"$archive") != "$digest  -" ]]; then
    store_get "roles/$role/$group/$fingerprint.tar.gz" "$archive" || return
    if [[ $(sha256sum <"$archive") != "$digest  -" ]]; then
      echo "the bundle does not have the digest $digest" >&2
      return 1
    fi
  fi
  rm -rf "$home/bundle" && mkdir "$home/bundle" && tar -xzf "$archive" -C "$home/bundle"
}

# Becomes the agent that the bundle holds, unless this is it. One that cannot even be read would end all contact.
hand_over() {
  local next=$home/bundle/opt/scaleout/libexec/agent
  if cmp -s "$next" "$agent"; then return 0; fi
  bash -n "$next" && install -D "$next" "$agent.next" && sync "$agent.next" && mv "$agent.next" "$agent" || return
  exec "$agent" follow 2>&4 4>&-
}
exec 4>&2
