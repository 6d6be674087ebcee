#!/bin/sh
# A step for CI, which stops a release if the new model is worse on your clips than the one in production.
#
#     release-gate.sh OLD_MODEL NEW_MODEL CLIPS [further options of compare, such as --by camera]
#
# Keep $MVEB_CACHE_DIR between builds, and the old model encodes nothing again.
set -eu
old=$1 new=$2 clips=$3
shift 3
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

mveb-sdk evaluate --model "$old" --data "$clips" --output "$out/old"
mveb-sdk evaluate --model "$new" --data "$clips" --output "$out/new"

status=0
mveb-sdk compare "$out/old" "$out/new" --fail-if-worse --margin "${MARGIN:-3}" "$@" || status=$?
if [ "$status" -eq 3 ]; then
    echo "These clips cannot tell. Label more of them, or widen MARGIN." >&2
fi
exit "$status"
