#!/bin/bash
# Usage: configure-root.sh ROOT PROVIDER LAYER...
# Turns a plain Debian into one cloud's image.
set -euo pipefail
umask 022
root=$1 provider=$2
for layer in "${@:3}"; do
  tar -C "$layer" --owner=0 --group=0 --mode=go=u,go-w -c . | tar -C "$root" --keep-directory-symlink -x
done
systemctl --quiet --root "$root" enable systemd-networkd busy-dpkg apt-daily.timer apt-daily-upgrade.timer
if [[ $provider == gce ]]; then
  systemctl --quiet --root "$root" enable google-guest-agent-manager google-startup-scripts
fi

# Emulated, each process takes about a second, and these have nothing to do here.
systemctl --quiet --root "$root" mask e2scrub_reap.service e2scrub_all.timer fstrim.timer dpkg-db-backup.timer \
  getty@tty1.service getty-static.service modprobe@.service dev-hugepages.mount sys-fs-fuse-connections.mount \
  sys-kernel-{debug,tracing}.mount proc-sys-fs-binfmt_misc.automount systemd-{binfmt,pstore,sysusers,update-utmp}.service
generators=(systemd-{cryptsetup,debug,gpt-auto,hibernate-resume,integritysetup,rc-local,run,system-update,sysv,veritysetup}-generator)
if [[ $provider == gce ]]; then generators+=(cloud-init-generator netplan); fi
for generator in "${generators[@]}"; do rm "$root/lib/systemd/system-generators/$generator"; done

ln -sf ../run/systemd/resolve/resolv.conf "$root/etc/resolv.conf"
echo localhost >"$root/etc/hostname"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
: >"$root/etc/machine-id"
rm -f "$root/var/lib/dbus/machine-id"
