# shellcheck shell=bash
# Follows link.sh and becomes the machine's systemd-nspawn. Only its cgroups, listed in $FOLDER/cgroups, outlive it.

# Below the caller's cgroup in every v1 hierarchy, so that the caller's limits still apply.
join_cgroups() {
  local controllers path parent own
  while IFS=: read -r _ controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}
    [[ -n $controllers ]] || parent=/sys/fs/cgroup/unified
    [[ -d $parent$path ]] || continue
    own=$parent${path%/}/$CGROUP
    echo "$own" >>cgroups
    mkdir -p "$own"
    if [[ $controllers == cpuset ]]; then
      cat "$own/../cpuset.cpus" >"$own/cpuset.cpus"
      cat "$own/../cpuset.mems" >"$own/cpuset.mems"
    fi
    echo $$ >"$own/cgroup.procs"
  done < <(tac /proc/self/cgroup)
}

launcher=()
if [[ ! -e /sys/fs/cgroup/cgroup.controllers ]]; then
  join_cgroups
elif [[ -d /run/systemd/system ]]; then
  launcher=(systemd-run --quiet --scope --collect --unit "$CGROUP" --property Delegate=yes)
else
  # The caller's v2 cgroup holds processes, so it can pass no controller on.
  echo "/sys/fs/cgroup/$CGROUP" >>cgroups
  mkdir -p "/sys/fs/cgroup/$CGROUP"
  echo $$ >"/sys/fs/cgroup/$CGROUP/cgroup.procs"
fi

ip link set eth0 address "$MAC"
ip address add "$ADDRESS/$NODE_PREFIX" dev eth0
ip link set eth0 up
ip route add default via "$GATEWAY"
# Not on eth0: a cloud's interface has one address, and Mizar's daemon can read no more.
[[ -z $PUBLIC_ADDRESS ]] || ip address add "$PUBLIC_ADDRESS/32" dev lo

mkdir -p root upper work volumes/{containerd,docker,kubelet}
# Relative paths, because a comma or colon in the folder's name would end an option.
mount -t overlay overlay -o lowerdir=image,upperdir=upper,workdir=work root
bind() {
  mkdir -p "$1" "root$2"
  mount --bind -o "$3" "$1" "root$2"
}
install -d -m 700 root/srv/scaleout
bind "$STORE/shared" /srv/scaleout/store/shared ro
bind "$STORE/roles/$ROLE/$GROUP" "/srv/scaleout/store/roles/$ROLE/$GROUP" ro
bind "$STORE/reports/$ROLE" "/srv/scaleout/store/reports/$ROLE" rw
# An overlay cannot hold another.
for volume in containerd docker kubelet; do bind "volumes/$volume" "/var/lib/$volume" rw; done
[[ -z $DATA_DISK ]] || bind "$DATA_DISK" /var/lib/etcd rw

cp seed/{boot.sh,facts} root/srv/scaleout/
echo "$NAME" >root/etc/hostname
echo "nameserver $NAMESERVER" >root/etc/resolv.conf
printf '127.0.0.1 localhost\n%s %s\n' "$ADDRESS" "$NAME" >root/etc/hosts
ln -sf ../scaleout-boot.service root/etc/systemd/system/multi-user.target.wants/

# Only now is a systemd scope known, to be recorded like any cgroup.
# A /run of its own keeps nspawn's lock files off the host, even when it is killed.
touch ready
# shellcheck disable=SC2016
exec "${launcher[@]}" sh -c 'sed -n "s|^0::\(.*/scaleout-.*scope\)$|/sys/fs/cgroup\1|p" /proc/self/cgroup >>cgroups
  mount -t tmpfs tmpfs /run && exec "$@"' sh \
  env SYSTEMD_SECCOMP=0 SYSTEMD_NSPAWN_API_VFS_WRITABLE=network \
  systemd-nspawn --quiet --boot --directory root --machine "$NAME" --register=no --keep-unit --console=read-only \
  --capability=all --resolv-conf=off --timezone=off --link-journal=no --network-namespace-path=/proc/self/ns/net \
  systemd.show_status=error 3<&-
