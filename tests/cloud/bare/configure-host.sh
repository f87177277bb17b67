#!/bin/bash
# Usage: configure-host.sh ROOT
# Turns a plain Debian into a host for the local provider, which runs /run of its second disk and powers off.
set -euo pipefail
umask 022
root=$1
cp --remove-destination /etc/resolv.conf "$root/etc/resolv.conf"
# shellcheck disable=SC2016
unshare --mount --pid --fork --kill-child chroot "$root" env DEBIAN_FRONTEND=noninteractive PATH=/usr/sbin:/usr/bin sh -ec '
  mount -t proc proc /proc
  apt-get -qq update
  apt-get -qq purge cloud-init netplan.io openssh-server qemu-guest-agent systemd-resolved
  apt-get -qq install --no-install-recommends systemd-container' >/dev/null
cat >"$root/etc/systemd/system/test.service" <<'END'
[Unit]
After=dbus.service
SuccessAction=poweroff
FailureAction=poweroff
[Service]
Type=oneshot
StandardOutput=tty
TTYPath=/dev/ttyS0
Environment=TERM=dumb
ExecStartPre=mount /dev/vdb /mnt
ExecStart=bash /mnt/run
[Install]
WantedBy=multi-user.target
END
install -D -m 644 "${0%/*}/guest/common/etc/systemd/system.conf.d/emulation.conf" "$root/etc/systemd/system.conf.d/emulation.conf"
systemctl --quiet --root "$root" enable test.service
systemctl --quiet --root "$root" mask serial-getty@ttyS0.service apt-daily.timer apt-daily-upgrade.timer
: >"$root/etc/machine-id"
