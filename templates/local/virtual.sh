#!/bin/bash
# Runs early in a local VM, and does what a cloud's DHCP server and guest tools would.
set -euo pipefail
modprobe -a 9pnet_virtio 9p
share() {
  mkdir -p "$2"
  mount -t 9p -o "trans=virtio,msize=512000,$3" "$1" "$2"
}
share seed /run/seed ro
# shellcheck disable=SC1091
source /run/seed/facts && source /run/seed/network
install -d -m 700 /srv/scaleout
cp /run/seed/{facts,boot.sh} /srv/scaleout/
share shared /srv/scaleout/store/shared ro
share bundles "/srv/scaleout/store/roles/$ROLE/$GROUP" ro
share reports "/srv/scaleout/store/reports/$ROLE" rw

echo "$NAME" >/proc/sys/kernel/hostname
echo "$NAME" >/etc/hostname
echo "nameserver $NAMESERVER" >/etc/resolv.conf
printf '127.0.0.1 localhost\n%s %s\n' "$ADDRESS" "$NAME" >/etc/hosts
install -m 600 /run/seed/host_key /etc/ssh/ssh_host_ed25519_key
install -D -m 600 /run/seed/authorized_keys /root/.ssh/authorized_keys
umount /run/seed

uplink=$(cd /sys/class/net && echo e*)
ip -batch - <<END
address add $ADDRESS/$NODE_PREFIX dev $uplink
link set $uplink up
route add default via $GATEWAY
${PUBLIC_ADDRESS:+address add $PUBLIC_ADDRESS/32 dev lo}
END

# Under emulation the short sleeps of Go's runtime cost more than the work between them, so the kernel may merge them.
slack=/etc/systemd/system/service.d/emulation.conf
rm -f $slack
if [[ $(systemd-detect-virt --vm) == qemu ]]; then
  printf '[Service]\nTimerSlackNSec=10ms\n' | install -D -m 644 /dev/stdin $slack
fi
