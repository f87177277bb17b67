#!/bin/bash
# Usage: hollow-node KUBEMARK [FLAG...]
# Runs hollow node NUMBER. Its name resolves to an address of its own, which it then reports.
set -euo pipefail
exec "$@" "--name=$NAME-h$NUMBER" "--kubelet-port=$((20000 + NUMBER))"
