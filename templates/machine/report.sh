#!/bin/bash
# Prints this machine's condition, one fact per line, for the agent to store.
set -uo pipefail
home=/var/lib/scaleout-agent
units=() instances=() health=()
while read -r kind setting name; do
  case $kind:$name in
    unit:*@*) instances+=("$name") ;;
    unit:*) units+=("$name") ;;
    health:*) health+=("$name $setting") ;;
  esac
done <"$home/applied"

# Of hundreds of hollow nodes, only a few that are not running are worth a look each.
if ((${#instances[@]})); then
  mapfile -t -O "${#units[@]}" units < <(
    comm -23 <(printf '%s\n' "${instances[@]}" | sort) \
      <(systemctl list-units --plain --no-legend --state=running '*@*.service' | cut -d' ' -f1 | sort) | head -3
  )
fi

read -r uptime _ </proc/uptime
declare -A property started
describe() {
  local name=${property[Id]%.service} age=$((${uptime%.*} - property[ActiveEnterTimestampMonotonic] / 1000000))
  local restarts=${property[NRestarts]} state=${property[ActiveState]}/${property[SubState]}
  [[ -z ${property[Job]} || $state == activating/* ]] || state=activating/queued
  [[ $state != active/running ]] || started[$name]=${property[ActiveEnterTimestampMonotonic]}
  ((restarts < 2 || age > 20 || age < 0)) || [[ $state != active/* ]] || state=active/flapping
  echo "unit $name $state $restarts"
  [[ $state == active/running || $state == active/exited ]] || [[ $state == activating/* && $restarts == 0 && $state != */auto-restart ]] ||
    journalctl --quiet --output cat --lines 200 --unit "$name" | grep -Ev '^(\s|$|goroutine )' | tail -12 | cut -c-400 | sed "s/^/log $name /"
}
while IFS='=' read -r key value; do
  if [[ -n $key ]]; then property[$key]=$value; else describe; fi
done < <(
  systemctl show --property Id,Job,ActiveState,SubState,NRestarts,ActiveEnterTimestampMonotonic "${units[@]}"
  echo
)

# A unit that was healthy is asked again only after a while, to keep idle machines idle.
for entry in "${health[@]}"; do
  name=${entry%% *}
  [[ -n ${started[$name]-} ]] || continue
  stamp=/run/scaleout-healthy-$name-${started[$name]}
  [[ -e $stamp ]] && ((${uptime%.*} - $(<"$stamp") < 15)) && continue
  identity=observer
  [[ $name != kube-apiserver ]] || identity=monitor
  if answer=$(curl --silent --show-error --fail-with-body --max-time 5 --cacert /etc/scaleout/pki/servers-ca.pem \
    --cert /etc/scaleout/pki/"$identity".*.pem "${entry#* }" 2>&1); then
    echo "${uptime%.*}" >"$stamp"
  else
    echo "unhealthy $name $(echo "$answer" | grep -v '^\[+\]' | head -3 | tr '\n' ' ')"
  fi
done

cat "$home"/*.sums | sha256sum --check --quiet 2>/dev/null | sed 's/^\(.*\): FAILED.*/damaged \1/'
# Kubelets evict pods from 90% on, but a tenth of a large disk is still plenty.
df --output=file,pcent,avail --block-size=1G / /var/log /var/lib/etcd /var/lib/kubelet 2>/dev/null |
  awk 'NR > 1 && $2 + 0 >= 90 && $3 <= 5 { print "full", $1, $2 }'
exit 0
