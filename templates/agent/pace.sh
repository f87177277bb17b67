# shellcheck shell=bash
# Usage: pause SECONDS
# Sleeps between two rounds of a loop. A slow machine sleeps longer, so that no loop takes more than a tenth of
# a processor. `slowness` then says how many times longer than usual its time limits should be.
slowness=1 ticks_used=0
start_round() {
  local stat
  read -r -a stat </proc/$$/stat
  ticks_used=$((stat[13] + stat[14] + stat[15] + stat[16])) # Hundredths of a second, children included.
}
pause() {
  local before=$ticks_used
  start_round
  slowness=$(((ticks_used - before) / 10))
  slowness=$((slowness < 1 ? 1 : slowness > 20 ? 20 : slowness))
  sleep $((slowness > $1 ? slowness : $1))
}
