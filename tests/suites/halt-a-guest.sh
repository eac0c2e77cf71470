#!/bin/bash
# For the lab's first guest: runs a job, and halts the second guest's kernel after the job's first line.
set -euo pipefail
[[ -d /run/lab ]] || { echo "this runs only in the lab" >&2 && exit 2; }
"$@" | {
    read -r _
    sleep 1
    ssh node2 -- 'busybox halt -f -n' </dev/null >/dev/null 2>&1 &
    cat
}
