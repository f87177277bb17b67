#!/bin/bash
# Usage: pod-network routed|overlay|master|mizar PARTITION PARTITIONS_FILE HOLLOW_NODES [MASTERS_FILE]
# Writes this node's CNI configuration and routes. Each line of the first file is: name, node range, pod range.
# The second has the address of each master in the overlay.
set -euo pipefail
mode=$1 partition=$2 partitions=$3 hollow_nodes=$4 masters=${5-/dev/null}
uplink=$(ip -o route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
mtu=$(<"/sys/class/net/$uplink/mtu")

# The overlay needs no registry of nodes: the node at offset i of a node range owns block i of
# the pod range, and its tunnel's MAC address holds its own address.
# Prints block, address and MAC for every address that a node could have.
possible_nodes() {
  awk -v only="${1-}" '
    function number(range, part) { split(range, part, "[./]"); return ((part[1] * 256 + part[2]) * 256 + part[3]) * 256 + part[4] }
    function octets(n, format) { return sprintf(format, int(n / 16777216), int(n / 65536) % 256, int(n / 256) % 256, n % 256) }
    only == "" || only == $1 {
      split($2, range, "/")
      for (i = 0; i < 2 ^ (32 - range[2]); i++)
        print octets(number($3) + i * 256, "%d.%d.%d.%d"), octets(number($2) + i, "%d.%d.%d.%d"), octets(number($2) + i, "02:5c:%02x:%02x:%02x:%02x")
    }' "$partitions"
}

# A master has no block. It takes its own address with 240 as the first octet, which no cloud or cluster uses,
# so that replies to it go through the tunnel too. EC2 would drop them outside of it.
# Prints that address, its own and its MAC for each master.
overlay_masters() {
  awk -F. '{ printf "240.%d.%d.%d %s 02:5c:%02x:%02x:%02x:%02x\n", $2, $3, $4, $0, $1, $2, $3, $4 }' "$masters"
}

# Reads this machine's line of one of the two functions above.
join_overlay() {
  local mac
  read -r block _ mac
  mtu=$((mtu - 50))
  [[ -e /sys/class/net/overlay ]] ||
    ip link add overlay address "$mac" mtu "$mtu" type vxlan id 1 local "$ADDRESS" dstport 4789 nolearning
  ip address replace "$block/32" dev overlay
  ip link set overlay up
  { possible_nodes && overlay_masters; } | awk -v own="$block" '$1 != own {
    print "neighbour replace", $1, "lladdr", $3, "dev overlay nud permanent"
    print "route replace", $1 ($1 ~ /^240\./ ? "/32" : "/24"), "via", $1, "dev overlay onlink" }' | ip -batch -
  { possible_nodes && overlay_masters; } |
    awk '!seen[$3]++ { print "fdb replace", $3, "dev overlay dst", $2, "self permanent" }' | bridge -batch -
}

# Pods keep their addresses among each other, and borrow the node's towards anything else.
translate_outbound() {
  local pods
  {
    printf '%s\n' '*nat' ':SCALEOUT-OUTBOUND - [0:0]'
    while read -r _ _ pods; do echo "-A SCALEOUT-OUTBOUND -d $pods -j RETURN"; done <"$partitions"
    printf '%s\n' '-A SCALEOUT-OUTBOUND -j MASQUERADE' COMMIT
  } | iptables-restore --wait --noflush
  ensure_rule nat POSTROUTING -s "$POD_BLOCK" -j SCALEOUT-OUTBOUND
}

ensure_rule() {
  local table=$1
  shift
  iptables --wait -t "$table" -C "$@" 2>/dev/null || iptables --wait -t "$table" -A "$@"
}

write_cni() {
  mkdir -p /etc/cni/net.d
  # In place: containerd reloads on a write, and overlooks a file that is moved in.
  printf '%s\n' "$2" >"/etc/cni/net.d/$1"
  # Where Mizar's own script prepares the host, it puts its own copy in place, which is no damage.
  [[ $mode == mizar ]] || sha256sum "/etc/cni/net.d/$1" >/var/lib/scaleout-agent/cni.sums
}

name_hollow_nodes() {
  local number
  {
    grep -v '# hollow$' /etc/hosts
    for ((number = 1; number <= hollow_nodes; number++)); do echo "${POD_BLOCK%.*}.$((number + 1)) $NAME-h$number # hollow"; done
  } >/etc/hosts.next
  cat /etc/hosts.next >/etc/hosts
  awk '/# hollow$/ { print "address replace", $1 "/32 dev lo" }' /etc/hosts | ip -batch -
}

if [[ $mode == master ]]; then
  # The cloud's firewall cannot see into the tunnel, so only replies may come out of it.
  ensure_rule filter INPUT -i overlay -m conntrack ! --ctstate ESTABLISHED,RELATED -j DROP
  join_overlay < <(overlay_masters | grep -F " $ADDRESS ")
  exit
fi

echo 1 >/proc/sys/net/ipv4/ip_forward
# The metadata service would hand a pod the node's cloud identity. Its DNS stays open.
ensure_rule raw PREROUTING -d 169.254.169.254 -p tcp ! --dport 53 -j DROP

if [[ $mode == mizar ]]; then
  # Mizar mounts a BPF file system here, and systemd-nspawn's stand-in for /sys lacks the folder.
  if [[ ! -d /sys/fs/bpf ]] && systemd-detect-virt --quiet --container; then
    mount -o remount,bind,rw /sys
    mkdir /sys/fs/bpf
    mount -o remount,bind,ro /sys
  fi
  # The daemon would do these only after restarting rsyslog, which Debian 12 does not have.
  mkdir -p /run/netns
  ((mtu >= 9000)) || ip link set "$uplink" mtu 9000 || true
  # A container may not change the settings that are its host's.
  sysctl --quiet --load /etc/sysctl.d/99-zz-scaleout.conf || systemd-detect-virt --quiet --container
  ln -sfn /var/mizar/build/bin /trn_bin
  ln -sfn /var/mizar/build/xdp /trn_xdp
  ln -sfn /sys/fs/bpf /bpffs
  write_cni 10-mizarcni.conf '{"cniVersion": "0.3.1", "name": "mizarcni", "type": "mizarcni"}'
  exit
fi
if [[ $mode == overlay ]]; then
  join_overlay < <(possible_nodes "$partition" | grep -F " $ADDRESS ")
  POD_BLOCK=$block/24
fi
# Without this, a packet for an unused address would bounce between node and router.
ip route replace unreachable "$POD_BLOCK"
if ((hollow_nodes > 0)); then
  name_hollow_nodes
  exit
fi
translate_outbound
write_cni 10-scaleout.conflist '{"cniVersion": "0.3.1", "name": "scaleout", "plugins": [
  {"type": "ptp", "mtu": '"$mtu"', "ipam": {"type": "host-local", "subnet": "'"$POD_BLOCK"'",
    "dataDir": "/run/cni-addresses", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}'
