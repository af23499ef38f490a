# shellcheck shell=sh
#
# What holds for sources on every engine. The file that loads this, after common.sh, also defines:
#
#   engine_ids          the ids of our allocations that wait or run
#   engine_shows        all that the engine shows of them
#   invitation_of ID    print the invitation of one, and fail unless it is kept private

# shows PATTERN: a line of lwj workers list matches.
shows() { lwj workers list >listed && test_grep "$1" listed; }

# add_source OPTIONS: a source on $ENGINE, for this test.
add_source() {
    source=$(lwj workers add --on "$ENGINE" "$@") &&
        test_when_finished "lwj workers remove --force $source 2>/dev/null; wait_until lacks_source $source"
}

lacks_source() { lwj workers list >listed && test_grep ! "^$1 " listed; }

# allocations_are N: so many wait or run.
allocations_are() { engine_ids >ids && test_line_count "$1" ids; }

test_any_source() {
    test_expect_success 'two allocations serve one queue, and one that is killed loses and doubles nothing' '
        add_source -T 10m --max 2 --cores 1 --gpus 2 --idle-timeout 2s &&
        sweep=$(lwj submit -g 1 -c 0.5 --requeue --array 1-8 \
            gated sweep sh -c "echo {{index}} \$CUDA_VISIBLE_DEVICES >>$PWD/done") &&
        await_gate sweep 4 &&
        allocations_are 2 &&
        wait_until shows "^$ENGINE .* 2/2 +it has 2 allocations, the most that --max allows, for 4 ready jobs" &&
        victim=$(head -n 1 ids) &&
        shows " $ENGINE +$victim " &&
        invitation_of $victim | grep -oE "[[:alnum:]+/_-]{20,}" | grep -vF "lwj-$ENGINE" >secrets &&
        { engine_shows && pgrep -af lwj_cmd; } >public &&
        ! grep -F -f secrets public &&
        engine_kill $victim &&
        await_gate sweep 6 &&
        open_gate sweep &&
        lwj wait $sweep &&
        test_prints "1 2 3 4 5 6 7 8" eval "cut -d\" \" -f1 done | sort | xargs" &&
        test_prints 8 grep -c " [0-3]$" done &&
        test_prints 2 eval "lwj jobs --json $sweep | grep -c \"\\\"attempt\\\": 2\"" &&
        wait_until shows "^$ENGINE +$ENGINE +active +0/2 +no job that is ready waits" &&
        wait_until nothing_is_left
    '
}
