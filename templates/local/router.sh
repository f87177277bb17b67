#!/bin/bash
# Runs in a new network namespace and holds it: a bridge for the machines and one link to the host.
# The namespace and its links end with this process, so nothing is left to clean up.
set -euo pipefail
echo $$ >"$FOLDER/pid"
echo 1 >/proc/sys/net/ipv4/ip_forward
for scope in all default; do
  echo 0 >"/proc/sys/net/ipv4/conf/$scope/send_redirects"
  echo 1 2>/dev/null >"/proc/sys/net/ipv6/conf/$scope/disable_ipv6" || true
done
on_host() { nsenter --net=/proc/self/fd/3 "$@"; }

ip link set lo up
# A fixed MAC, or it would change as machines come and go.
ip link add cluster address 02:5c:00:00:00:01 mtu 9000 up type bridge
ip address add "$GATEWAY/$NODE_PREFIX" dev cluster
on_host ip link add "$HOST_LINK" type veth peer name host netns $$
ip address add "$ROUTER_ADDRESS/30" dev host
ip link set host up
# The host would answer a cluster address by its default route, so only public addresses may reach it.
ip rule add priority 10 from "$ACCESS_RANGE" lookup main
ip rule add priority 20 to "$HOST_ADDRESS" unreachable
on_host ip address add "$HOST_ADDRESS/30" dev "$HOST_LINK"
on_host ip link set "$HOST_LINK" up
on_host ip route add "$ACCESS_RANGE" via "$ROUTER_ADDRESS"

touch "$FOLDER/ready"
exec sleep infinity 3<&-
