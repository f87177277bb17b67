#!/bin/bash
# Gives the router a way out through a user-mode network stack, which needs no host firewall rule or sysctl.
set -euo pipefail
echo $$ >"$FOLDER/pid"
printf '%s\n' '*nat' \
  "-A PREROUTING -d $NAMESERVER -p udp --dport 53 -j DNAT --to-destination $RESOLVER" \
  '-A POSTROUTING -o outside -j MASQUERADE' COMMIT | nsenter --target "$ROUTER_PID" --net iptables-restore
touch "$FOLDER/ready"
exec slirp4netns --configure --disable-host-loopback --cidr "$OUTSIDE_RANGE" "$ROUTER_PID" outside 3<&-
