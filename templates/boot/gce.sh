# Compute Engine: facts come from the metadata server, files from Cloud Storage.
GCE_BUCKET=<< bucket | shell >>

gce_metadata() {
  curl -fsS --noproxy '*' --max-time 10 -H 'Metadata-Flavor: Google' \
    "${SCALEOUT_GCE_METADATA:-http://metadata.google.internal}/computeMetadata/v1/instance/$1"
}

# gce_storage KEY CURL_ARGUMENT...: the token goes by standard input, where ps cannot show it.
gce_storage() {
  local key=$1 token
  shift
  token=$(gce_metadata service-accounts/default/token |
    sed -n 's/.*"access_token" *: *"\([^"]*\)".*/\1/p') || return 1
  [[ -n $token ]] || return 1
  printf 'Authorization: Bearer %s\n' "$token" |
    curl -fsS --connect-timeout 10 --speed-limit 1024 --speed-time 30 -H @- "$@" \
      "${SCALEOUT_GCE_STORAGE:-https://storage.googleapis.com}/$GCE_BUCKET/$key"
}

store_get() { gce_storage "$1" -o "$2"; }

store_put() { gce_storage "$1" -T "$2" -o /dev/null; }

# Google's guest agent routes an alias range to the machine itself, which would hide the pods in it.
gce_leave_block_to_pods() {
  local settings=/etc/default/instance_configs.cfg
  systemctl cat google-guest-agent.service >/dev/null 2>&1 || return 0
  if ! grep -qsx 'ip_aliases = false' "$settings"; then
    [[ ! -e $settings ]] || sed -i '/^ip_aliases *=/d' "$settings"
    printf '\n[IpForwarding]\nip_aliases = false\n' >>"$settings"
    systemctl try-restart google-guest-agent.service || true
    systemctl try-restart google-guest-agent-manager.service || true
  fi
  ip route del local "$1" table local 2>/dev/null || true
}

machine_facts() {
  local name address aliases block
  name=$(gce_metadata name) || return 1
  address=$(gce_metadata network-interfaces/0/ip) || return 1
  aliases=$(gce_metadata network-interfaces/0/ip-aliases/) || return 1
  if [[ -n $aliases ]]; then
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
