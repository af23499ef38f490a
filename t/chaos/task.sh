#!/bin/sh
# task.sh SECONDS CODE [LINES]: a task that leaves evidence. It notes its start, and locks its own place
# and its GPUs. The locks last until its last process is gone, and a GPU task leaves one behind on purpose.
me=$FLUX_JOB_ID.$FLUX_TASK_RANK
echo "$me" >>starts
test "$1" = 0 && exit "$2"

exec 8>"locks/task-$me"
flock -n -E 99 8
test $? = 99 && echo "task $me ran beside an earlier attempt" >>clashes
if test -n "${CUDA_VISIBLE_DEVICES-}"; then
    rank=${FLUX_URI%/*} && rank=${rank##*/}
    exec 9>"locks/card-$rank.$CUDA_VISIBLE_DEVICES"
    flock -n -E 99 9
    test $? = 99 && echo "task $me found GPU $CUDA_VISIBLE_DEVICES of rank $rank in use" >>clashes
    # lwj gives such a process time to end, which would make a short job too long to be prefetched.
    test "$1" = 0.001 && exit "$2"
    setsid env -i sleep 1000 >/dev/null 2>&1 &
fi
seq "${3:-0}"
sleep "$1"
seq "${3:-0}"
exit "$2"
