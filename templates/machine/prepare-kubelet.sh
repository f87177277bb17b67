#!/bin/bash
# Usage: prepare-kubelet SERVING_CERTIFICATES
# Picks the serving certificate that covers this machine's address, and a resolver that pods can reach.
set -euo pipefail
mkdir -p /run/scaleout

# systemd-resolved's stub is on loopback, where a pod would find only itself.
resolver=/run/systemd/resolve/resolv.conf
grep -qs ^nameserver "$resolver" || resolver=/etc/resolv.conf
cp "$resolver" /run/scaleout/resolv.conf

# A certificate from an authority that no longer signs will soon be refused, so the kubelet must ask for another.
signer=$(sed '/END CERTIFICATE/q' /etc/scaleout/pki/clients-ca.pem)
mkdir -p /var/lib/kubelet
if [[ -s /var/lib/kubelet/signer.pem && $(</var/lib/kubelet/signer.pem) != "$signer" ]]; then
  rm -f /var/lib/kubelet/kubeconfig /var/lib/kubelet/pki/kubelet-client*
fi
echo "$signer" >/var/lib/kubelet/signer.pem

umask 077
section() { awk -v name="$1" '/^# / { inside = ($2 == name); next } inside' "$2"; }
certificate=$(section "${ADDRESS%.*}" "$1")
if [[ -z $certificate ]]; then
  echo "the address $ADDRESS is outside the partition's planned node range" >&2
  exit 1
fi
printf '%s\n%s\n' "$certificate" "$(section key "$1")" >/run/scaleout/kubelet.pem
