#!/bin/sh
test_description='--max-fails, --once, and changing the resources of waiting jobs'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/sweeps.sh"
test_under_lwj --cores 2 --gpus 2 --mem 4G

test_expect_success '--max-fails cancels the rest, and rerun --failed brings those back' '
    lwj submit -J brittle --max-fails 2 --array 0-5 \
        sh -c "test -e fixed || { test {{index}} = 0 && exec gated long; gated short false; }" &&
    await_gate long && lwj cancel 6 && open_gate short && test_expect_code 143 lwj wait 1-6 &&
    test_prints "\"cancelled\" \"failed\" \"failed\" \"cancelled\" \"cancelled\" \"cancelled\"" column outcome 1-6 &&
    test_prints "its array reached 2 failures (--max-fails)" field 1 reason &&
    test_prints "its array reached 2 failures (--max-fails)" field 5 reason &&
    touch fixed && test_prints 7-11 lwj rerun --wait -J brittle --failed
'

test_expect_success 'a long array of quick failures stops with those that were running' '
    { ids=$(lwj submit --wait -J quick --max-fails 40 --array 1-20000 sh -c "echo >>ran; false" 2>err) || :; } &&
    test_grep "20000 of 20000" err && test "$(wc -l <ran)" -le 41 &&
    again=$(lwj rerun --hold -J quick --failed) && test_equal 19999 $((${again#*-} - ${again%-*})) && lwj cancel "$again"
'

test_expect_success '--max-fails needs an array' 'test_refused "one array" lwj submit --max-fails 1 true'

test_expect_success 'waiting jobs get other resources, and keep their ids and children' '
    ids=$(lwj submit -J grow -c 2 --mem 20M --array 0-1 gated grow sh -c "echo \$OMP_NUM_THREADS \$CUDA_VISIBLE_DEVICES") &&
    child=$(lwj submit --after "$ids" true) && await_gate grow && first=${ids%-*} second=${ids#*-} &&
    test_refused "3 GPUs" lwj update -J grow -g 3 && test_refused "none of these jobs is waiting" lwj update "$first" -g 1 &&
    lwj update -J grow -c 1 -g 2 --mem 1G &&
    test_prints 20971520 field "$first" mem && test_prints 1073741824 field "$second" mem &&
    open_gate grow && lwj wait "$child" && test_prints 2 lwj logs "$first" && test_prints "1 0,1" lwj logs "$second" &&
    test_prints 2 field "$(lwj rerun --wait "$second")" ngpus
'

test_expect_success '--max-running for an array that has ended says so' '
    test_refused "these jobs have ended" lwj update -J grow --max-running 1
'

test_expect_success '--once prints the same ids again, and waits for the reruns' '
    ids=$(lwj submit --once -J single --array 1-2 test -e mended) && test_must_fail lwj wait "$ids" &&
    touch mended && lwj rerun -J single --failed && last=$(lwj last) &&
    test_prints "$ids" lwj submit --once -J single --array 1-2 --wait test -e mended 2>err && test_line_count 1 err &&
    test_prints "$ids" lwj submit --once -J single false 2>err && test_grep "another command" err &&
    test_prints "$last" lwj last && test_refused "give it one with -J" lwj submit --once true
'

test_done
