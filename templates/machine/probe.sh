#!/bin/sh
# Runs in a probe pod. An Arktos partition cannot read a pod's log, so the results leave by its termination message.
account=/var/run/secrets/kubernetes.io/serviceaccount

# Only the pod's own partition has a certificate for this address and accepts this token.
api() {
  echo "Authorization: Bearer $(cat $account/token)" | curl --silent --show-error --fail --max-time 3 --output /dev/null \
    --header @- --cacert $account/ca.crt "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api"
}
dns() { timeout 3 nslookup -type=a "$PROBE_NAME" 2>/dev/null | grep -A1 '^Name:' | grep -o '[0-9][0-9]*\.[0-9.]*[0-9]$' || ! echo "no answer for $PROBE_NAME"; }
peer() { curl --silent --show-error --fail --max-time 3 --output /dev/null "http://$PROBE_PEER:8080/ok"; }

# Service rules follow a pod's start by a moment, so each test may try until the deadline.
attempt() {
  outcome=failed
  until said=$("$1" 2>&1) && outcome=ok; do
    [ -e /tmp/deadline ] && break
    sleep 1
  done
  echo "$1=$outcome $(echo "$said" | head -1)" >"/tmp/result.$1"
}

(sleep "$PROBE_SECONDS" && : >/tmp/deadline) &
echo "host=ok $KUBERNETES_SERVICE_HOST" >/tmp/result.host
running=
for test in $PROBE_TESTS; do
  attempt "$test" &
  running="$running $!"
done
for pid in $running; do wait "$pid"; done
cat /tmp/result.* >/dev/termination-log
