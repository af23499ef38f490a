#!/bin/sh
test_description='lwj timeline'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2

# The tooltips of a picture, which must be well-formed, less their durations.
tips() {
    python3 -c 'import sys, xml.etree.ElementTree as tree
for tip in tree.parse(sys.argv[1]).iterfind(".//{*}title"): print(tip.text)' "$1" |
        sed 's/, [0-9][0-9.a-z]*,/,/' | sort -u
}

test_expect_success 'there is nothing to draw before a job has run' '
    lwj submit --hold true &&
    test_refused "no such job has run" lwj timeline -o none.svg &&
    test_refused "there is no job 9" lwj timeline -o none.svg 9 &&
    ! test -e none.svg
'

test_expect_success 'a running job is drawn with its name as text, into a new folder' '
    lwj submit -g 1 -J "$(printf "<b>&\033\377")" gated one &&
    await_gate one &&
    await_state 2 running &&
    lwj timeline -o new/all.svg >out &&
    test_grep "^1 job in .*; 2 GPUs 50% idle; 4 cores 75% idle$" out &&
    test_prints "job 2: <b>&\\x1b\\udcff, still running" tips new/all.svg
'

test_expect_success 'a selection draws only those jobs, on stdout without -o' '
    lwj submit -g 2 -J bad sh -c "sleep 0.1; exit 3" &&
    open_gate one &&
    test_expect_code 3 lwj wait 3 &&
    lwj timeline --name bad >bad.svg &&
    test_prints "job 3: bad, exit 3" tips bad.svg &&
    test_grep "1 failed; 2 GPUs 0% idle" bad.svg
'

test_expect_success 'rewriting R_lite does not change where a job ran' '
    kvs put "lwj.3.R_lite=[{\"rank\": 0}]" &&
    lwj timeline -o bare.svg 3 >out &&
    test_grep "2 GPUs 0% idle" out
'

test_expect_success 'bad input gets one line' '
    test_refused "no such job has run" lwj timeline --since 0 &&
    test_refused "takes a time" lwj timeline --since soon &&
    test_refused "cannot be .all.PNG.; end the name in .svg" lwj timeline -o all.PNG &&
    test_refused "^lwj timeline: cannot use .new.: Is a directory; name a file" lwj timeline -o new
'

test_done
