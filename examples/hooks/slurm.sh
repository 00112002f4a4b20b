#!/bin/sh
# A drain and resume hook for Slurm:  slurm.sh drain|resume HOST,HOST,...
# It needs a user who may run `scontrol update`. Nodes that someone else has drained are left as they are.
set -eu
verb=${1:?drain or resume}
hosts=${2:?hosts}
mark=racksense

# A failure must mean that nothing changed. After a change, dying by a signal says "unknown" instead.
changing() { trap '[ $? -eq 0 ] || kill -TERM $$' EXIT; }

reasons=$(sinfo --noheader --Node --nodes="$hosts" --format='%N %E')
[ -n "$reasons" ] || { echo "Slurm knows none of $hosts"; exit 1; }
nodes_with() { printf '%s\n' "$reasons" | grep -E "^[^ ]+ ($1)" | cut -d' ' -f1 | sort -u | paste -sd, -; }

case $verb in
drain)
    # A node that is only not responding could come back into service by itself.
    nodes=$(nodes_with 'none$|Not responding')
    changing
    [ -z "$nodes" ] || scontrol update NodeName="$nodes" State=DRAIN Reason="$mark"
    # Jobs start again elsewhere, from their last checkpoint. Remove these lines to let them finish instead.
    jobs=$(squeue --noheader --nodelist="$hosts" --states=RUNNING --format=%A)
    for job in $jobs; do scontrol requeue "$job"; done
    echo "drained: ${nodes:-no further node}"
    ;;
resume)
    nodes=$(nodes_with "$mark")
    changing
    [ -z "$nodes" ] || scontrol update NodeName="$nodes" State=RESUME
    echo "resumed: ${nodes:-no node}"
    ;;
*)
    echo "the verb must be drain or resume"
    exit 2
    ;;
esac
