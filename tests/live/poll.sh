#!/bin/bash
# Usage: poll SERVICE_ADDRESS DNS_ADDRESS
# Asks both once a second, with no second try, and writes one line for each answer.
while sleep 1; do
  curl --silent --fail --max-time 4 --output /dev/null "http://$1/ok" && echo "service ok" || echo "service LOST $(date +%T)" &
  busybox nslookup -type=a -timeout=4 -retry=1 web.default.svc.cluster.local "$2" | grep -q "$1" &&
    echo "dns ok" || echo "dns LOST $(date +%T)" &
done >>/run/polls
