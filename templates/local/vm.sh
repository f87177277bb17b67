# shellcheck shell=bash
# Follows link.sh and becomes the machine's QEMU. Its tap device is in this namespace, and ends with it.
ip link add bridge mtu 9000 up type bridge
ip tuntap add tap mode tap
for link in eth0 tap; do ip link set "$link" mtu 9000 master bridge up; done

if [[ ! -e disk.qcow2 ]]; then
  qemu-img create -q -f qcow2 -F qcow2 -b image/disk.qcow2 disk.next
  mv disk.next disk.qcow2
fi
# `scaleout ssh` logs in with a key of this machine's own, and knows its host key beforehand.
if [[ ! -e known_hosts ]]; then
  rm -f key key.pub seed/host_key seed/host_key.pub
  for key in key seed/host_key; do ssh-keygen -q -t ed25519 -N '' -C '' -f "$key"; done
  cp key.pub seed/authorized_keys
  echo "* $(<seed/host_key.pub)" >known_hosts
fi
rm -f monitor.in monitor.out
mkfifo monitor.in monitor.out

# Through links with plain names, because a comma in a path would end an option.
devices=()
share() {
  mkdir -p "$2"
  [[ $1 == "$2" ]] || ln -sfn "$2" "$1"
  devices+=(-virtfs "local,path=$1,mount_tag=$1,security_model=none,multidevs=remap,readonly=$3")
}
share seed seed on
share shared "$STORE/shared" on
share bundles "$STORE/roles/$ROLE/$GROUP" on
share reports "$STORE/reports/$ROLE" off
if [[ -n $DATA_DISK ]]; then
  ln -sfn "$DATA_DISK" data
  devices+=(-drive 'id=data,file=data,format=raw,if=none,discard=unmap,detect-zeroes=unmap' -device 'virtio-blk-pci,drive=data,serial=data')
fi
# Emulating a newer processor's vector instructions costs more than they save.
processor=(-accel 'tcg,thread=multi,tb-size=1024' -cpu Westmere)
[[ $ACCELERATOR == tcg ]] || processor=(-accel kvm -cpu host)

touch ready
exec qemu-system-x86_64 -name "$NAME" -nodefaults -display none "${processor[@]}" -smp 2 -m "$MEMORY_MIB" \
  -serial file:console -monitor pipe:monitor -device virtio-rng-pci \
  -drive id=boot,file=disk.qcow2,format=qcow2,if=none,discard=unmap -device virtio-blk-pci,drive=boot,bootindex=0 \
  -netdev tap,id=net,ifname=tap,script=no,downscript=no -device "virtio-net-pci,netdev=net,mac=$MAC,host_mtu=9000,romfile=" \
  "${devices[@]}" 3<&-
