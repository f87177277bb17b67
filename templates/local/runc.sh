#!/bin/bash
# Stands before runc. Without CAP_SYS_RESOURCE, as in many CI sandboxes, a container that asks
# for a lower OOM score or for that capability could not start at all.
while read -r name mask; do [[ $name != CapBnd: ]] || break; done </proc/self/status
if (((0x$mask >> 24 & 1) == 0)); then
  previous=
  for argument; do
    if [[ $previous == --bundle ]]; then
      sed -i 's/"oomScoreAdj":-[0-9]*/"oomScoreAdj":0/; s/"CAP_SYS_RESOURCE",//g' "$argument/config.json"
    fi
    previous=$argument
  done
fi
exec /usr/sbin/runc "$@"
