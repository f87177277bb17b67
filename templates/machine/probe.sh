#!/bin/sh
# Runs in a probe pod. An Arktos partition cannot read a pod's log, so the results leave by its termination message.
account=/var/run/secrets/kubernetes.io/serviceaccount

fetch() { curl --silent --show-error --fail --max-time "$limit" --output /dev/null "$@"; }

# Only the pod's own partition has a certificate for this address and accepts this token.
api() {
  echo "Authorization: Bearer $(cat $account/token)" |
    fetch --header @- --cacert $account/ca.crt "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api"
}
dns() {
  timeout "$limit" nslookup -type=a -timeout="$limit" "$PROBE_NAME" 2>/dev/null | grep -A1 '^Name:' |
    grep -o '[0-9][0-9]*\.[0-9.]*[0-9]$' || ! echo "no answer for $PROBE_NAME"
}
peer() { fetch "http://$PROBE_PEER:8080/ok"; }
neighbour() { fetch "http://$PROBE_NEIGHBOUR:8080/ok"; }

# Starts no process, which is costly on a slow machine.
read_clock() { IFS=. read -r now _ </proc/uptime; }

# Service rules follow a pod's start by a moment, so each test may try until the deadline.
# Attempts get longer and rarer as time passes, so that a slow machine can finish one.
attempt() {
  outcome=failed limit=3
  until said=$("$1" 2>&1) && outcome=ok; do
    read_clock
    spent=$((now - started))
    left=$((PROBE_SECONDS - spent))
    [ "$left" -gt 0 ] || break
    limit=$((3 + (spent < left ? spent : left)))
    sleep $((spent < 100 ? 1 + spent / 10 : 10))
  done
  echo "$1=$outcome $(echo "$said" | head -1)" >"/tmp/result.$1"
}

read_clock
started=$now
echo "host=ok $KUBERNETES_SERVICE_HOST" >/tmp/result.host
for test in $PROBE_TESTS; do attempt "$test" & done
wait
cat /tmp/result.* >/dev/termination-log
