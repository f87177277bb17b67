#!/bin/bash
# Runs in new mount and network namespaces, and goes on to become a machine's systemd-nspawn or QEMU.
# Its mounts and links end with it.
set -euo pipefail
umask 022
cd "$FOLDER"
echo $$ >pid

in_router() { nsenter --target "$ROUTER_PID" --net "$@"; }
ip link set lo up
ip link add eth0 mtu 9000 type veth peer name "m$$" mtu 9000 netns "$ROUTER_PID"
in_router ip link set "m$$" master cluster up
for range in $PUBLIC_ADDRESS $POD_BLOCK; do in_router ip route replace "$range" via "$ADDRESS"; done

# What the machine finds in /srv/scaleout.
mkdir -p seed
cp boot.sh seed/
printf 'NAME=%s\nADDRESS=%s\nPOD_BLOCK=%s\n' "$NAME" "$ADDRESS" "$POD_BLOCK" >seed/facts
printf '%s=%s\n' ROLE "$ROLE" GROUP "$GROUP" NODE_PREFIX "$NODE_PREFIX" GATEWAY "$GATEWAY" NAMESERVER "$NAMESERVER" \
  PUBLIC_ADDRESS "$PUBLIC_ADDRESS" >seed/network
