#!/bin/bash
# Usage: gather logs|everything FOLDER
# Writes journals, and for `everything` also flags, digests, metrics and profiles. Copies no key.
set -uo pipefail
cd "$2" || exit
applied=${SCALEOUT_ROOT-}/var/lib/scaleout-agent/applied
journalctl --quiet --no-pager --output short-iso --lines 100000 >journal.log
[[ $1 == everything ]] || exit 0

cp "$applied" manifest.txt
mkdir -p units samples
cp /etc/systemd/system/*.service units/
ps -eww -o pid,rss,time,args >processes.txt
{ uname -a; df -h; free -m; ip address; ip route | head -200; } >machine.txt 2>&1
if [[ -d /var/lib/prometheus/data ]]; then cp -r /var/lib/prometheus/data prometheus; fi

pki=/etc/scaleout/pki
sample() {
  local file=samples/$1 url=$2 authority=$3 credential=$4 error
  error=$(curl --silent --show-error --fail --max-time 30 --cacert "$authority" --cert "$credential" --output "$file" "$url" 2>&1)
  [[ -s $file ]] || { echo "$file: ${error:-the reply was empty}" >>missed.txt && rm -f "$file"; }
}
for entry in etcd:2379 kube-apiserver:6443 kube-controller-manager:10257 kube-scheduler:10259; do
  name=${entry%:*} base=https://127.0.0.1:${entry#*:}
  grep -q " $name.service$" "$applied" || continue
  access=("$pki/servers-ca.pem" "$pki"/observer.*.pem)
  [[ $name != kube-apiserver ]] || access=("$pki/servers-ca.pem" "$pki"/monitor.*.pem)
  [[ $name != etcd ]] || access=("$pki/etcd-ca.pem" "$pki/etcd-client.pem")
  sample "$name.metrics" "$base/metrics" "${access[@]}" &
  sample "$name.heap.pprof" "$base/debug/pprof/heap" "${access[@]}" &
  sample "$name.cpu.pprof" "$base/debug/pprof/profile?seconds=3" "${access[@]}" &
done
wait
