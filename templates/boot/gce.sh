# Compute Engine: facts come from the metadata server, files from Cloud Storage.
# The agent calls these in a loop, so a transfer starts no process but one curl.
GCE_BUCKET=<< bucket | shell >>
# Settings for curl, which keep the token out of ps. The first line says until when they are good.
GCE_LOGIN=/run/scaleout-gce-login
GCE_AGENT_SETTINGS=/etc/default/instance_configs.cfg

# gce_metadata KEY...: prints each value on a line.
gce_metadata() {
  local root=${SCALEOUT_GCE_METADATA:-http://metadata.google.internal}/computeMetadata/v1/instance/
  curl -fsS --fail-early --noproxy '*' --max-time 40 -H 'Metadata-Flavor: Google' -w '\n' "${@/#/"$root"}"
}

# Sets gce_fault if it fails.
gce_log_in() {
  local good_until=0 reply token
  { read -r _ good_until <"$GCE_LOGIN"; } 2>/dev/null || true
  [[ $good_until =~ ^[0-9]+$ ]] && ((EPOCHSECONDS < good_until)) && return 0
  if ! reply=$(gce_metadata service-accounts/default/token 2>&1); then
    # A reply that broke off may hold a part of the token.
    gce_fault="the metadata server gave no token: curl: ${reply##*curl: }"
    [[ $reply == *'curl: '* ]] || gce_fault='curl did not run'
    return 1
  fi
  gce_fault='the reply of the metadata server holds no token'
  [[ $reply =~ \"access_token\"\ *:\ *\"([^\"[:space:]]+)\" ]] || return 1
  token=${BASH_REMATCH[1]} good_until=0
  [[ $reply =~ \"expires_in\"\ *:\ *([1-9][0-9]*) ]] && good_until=$((EPOCHSECONDS + BASH_REMATCH[1] - 120))
  gce_fault="cannot write $GCE_LOGIN"
  (
    umask 077
    next=$GCE_LOGIN.$BASHPID
    printf '# %s\nheader = "Authorization: Bearer %s"\n' "$good_until" "$token" >"$next" && mv "$next" "$GCE_LOGIN"
  ) 2>/dev/null
}

# gce_request read|write KEY FILE: one attempt. Sets gce_status, and gce_fault if it fails.
gce_request() {
  local reply failed=0 direction=--output tag
  [[ $1 == read ]] || direction=--upload-file
  gce_status=000
  gce_log_in || return 1
  reply=$(exec curl -sS --connect-timeout 40 --speed-limit 1024 --speed-time 60 -K "$GCE_LOGIN" -w '%{http_code}' \
    "$direction" "$3" "${SCALEOUT_GCE_STORAGE:-https://storage.googleapis.com}/$GCE_BUCKET/$2" 2>&1) || failed=1
  [[ $reply != *[0-9][0-9][0-9] ]] || gce_status=${reply: -3} reply=${reply%???}
  [[ $failed == 0 && $gce_status == 200 ]] && return 0
  if [[ $1 == read && $gce_status != 000 && -f $3 ]]; then
    ((failed)) || read -r -N 2000 reply <"$3" || true
    : >"$3"
  fi
  gce_fault=$reply
  ((failed)) && return 1
  gce_fault="HTTP $gce_status"
  for tag in Code Message Details; do
    [[ $reply =~ \<$tag\>([^\<]*) ]] && gce_fault+=": ${BASH_REMATCH[1]}"
  done
  return 1
}

# Returns 44 for an object that does not exist.
gce_storage() {
  local gce_status gce_fault
  gce_request "$@" && return 0
  if [[ $gce_status == 401 ]]; then
    rm -f "$GCE_LOGIN"
    gce_request "$@" && return 0
  fi
  printf 'cannot %s gs://%s/%s: %.400s\n' "$1" "$GCE_BUCKET" "$2" "${gce_fault//[^[:print:]]/ }" >&2
  [[ $1 == read && $gce_status == 404 && $gce_fault != *NoSuchBucket* ]] && return 44
  return 1
}

store_get() { gce_storage read "$1" "$2"; }

store_put() { gce_storage write "$1" "$2"; }

# The agent reads its settings only as it starts. In newer images a plugin keeps the routes, and it
# outlives a restart of either service.
gce_restart_guest_agent() {
  local attempt
  systemctl try-restart google-guest-agent.service || true
  systemctl try-restart google-guest-agent-manager.service || true
  command -v ggactl_plugin >/dev/null || return 0
  # The command fails while the plugin is still starting.
  for attempt in 1 2 3 4; do
    ggactl_plugin coreplugin restart && return 0
    sleep "$attempt"
  done
  echo "cannot restart the core plugin of Google's guest agent; if it takes the pod range, reboot this machine"
}

# Google's guest agent routes an alias range to the machine itself, which would hide the pods in it.
gce_leave_block_to_pods() {
  local settings=$GCE_AGENT_SETTINGS
  command -v ggactl_plugin >/dev/null || systemctl cat google-guest-agent.service &>/dev/null || return 0
  if [[ ! -e $settings || $'\n'$(<"$settings")$'\n' != *$'\nip_aliases = false\n'* ]]; then
    [[ ! -e $settings ]] || sed -i '/^ip_aliases *=/d' "$settings"
    printf '\n[IpForwarding]\nip_aliases = false\n' >>"$settings"
    gce_restart_guest_agent
  fi
  ip route del local "$1" table local 2>/dev/null || true
}

machine_facts() {
  local values name address alias block
  values=$(gce_metadata name network-interfaces/0/ip network-interfaces/0/ip-aliases/) || return 1
  read -r -d '' name address alias < <(printf '%s\0' "$values")
  if [[ -n $alias ]]; then
    block=$(gce_metadata network-interfaces/0/ip-aliases/0) || return 1
    gce_leave_block_to_pods "$block" >&2
    printf 'POD_BLOCK=%s\n' "$block"
  fi
  printf 'NAME=%s\nADDRESS=%s\n' "$name" "$address"
}

data_device() {
  local device=/dev/disk/by-id/google-data
  [[ -e $device ]] && echo "$device"
}
