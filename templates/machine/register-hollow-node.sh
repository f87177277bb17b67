#!/bin/bash
# Usage: register-hollow-node KUBECONFIG LABELS_JSON TAINTS_JSON
# Arktos' kubemark ignores --node-labels and has no flag for taints, but it takes over a Node that exists.
set -euo pipefail
# shellcheck disable=SC1091
source "${0%/*}/pace"
kubeconfig=$1 name=${NAME:?}-h$NUMBER
node=$(printf '{"apiVersion":"v1","kind":"Node","metadata":{"name":"%s","labels":%s},"spec":{"providerID":"kubemark://%s","taints":%s}}' \
  "$name" "$2" "$name" "$3")

setting() { sed -n "s/^ *$1: //p" "$kubeconfig"; }
create() {
  curl --silent --show-error --max-time 60 --output /dev/null --write-out '%{http_code}' \
    --cacert "$(setting certificate-authority)" --cert "$(setting client-certificate)" \
    --header 'Content-Type: application/json' --data-raw "$node" "$(setting server)/api/v1/nodes"
}

while :; do
  status=$(create) || true
  case $status in
    201 | 409) exit ;;
    400 | 422) echo "the API server finds this Node invalid: $node" >&2 && exit 1 ;;
  esac
  pause 5
done
