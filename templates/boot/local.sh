# shellcheck shell=bash
# The parts of the store that this machine may use are mounted here.
store=/srv/scaleout/store

store_get() { cp "$store/$1" "$2"; }
# The store's reader passes over names that end in "#" and a number.
store_put() { cp "$2" "$store/$1#1" && mv "$store/$1#1" "$store/$1"; }
machine_facts() { cat /srv/scaleout/facts; }
# The data folder is always mounted already.
data_device() { false; }
