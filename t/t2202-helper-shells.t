#!/bin/sh
test_description='several job shells on one rank'
# Whether jobs are short enough for a helper shell depends on the machine. test_shell_helpers.py makes sure of one.
. "$(dirname "$0")/harness.sh"

printf '[instance]\nshells = 1\n' >one.toml
printf '[instance]\nshells = 2\n' >two.toml
test_under_lwj --cores 2 --gpus 2 --config two.toml

test_expect_success 'each of many short jobs runs once, alone on its GPU, and keeps its output' '
    cat >task <<-"EOF" &&
	mkdir "card.$CUDA_VISIBLE_DEVICES" || exit 1
	echo "$LWJ_ARRAY_INDEX" | tee -a ran
	exec rmdir "card.$CUDA_VISIBLE_DEVICES"
	EOF
    ids=$(lwj submit --wait --array 1-400 -g 1 sh task) &&
    test_prints "$(seq 400)" sort -n ran &&
    test_prints 399 lwj logs $((${ids#*-} - 1)) &&
    test_prints 400 lwj logs "${ids#*-}"
'

test_expect_success 'a long array of them can be overtaken and cancelled' '
    ids=$(lwj submit --array 1-20000 sh -c "test {{index}} != 100 || touch under-way") &&
    wait_until test -e under-way &&
    test_prints urgent wreckrun -c 2 --priority 1 echo urgent &&
    lwj cancel "$ids" &&
    ! lwj wait "$ids" && # With 143 if one was running at that moment, else with 1.
    await_state "${ids#*-}" cancelled
'

test_expect_success 'shells = 1 keeps all jobs under one shell' '
    lwj start --cores 2 --config one.toml lwj submit --wait --array 1-600 sh -c "echo \$PPID >>parents" &&
    sort -u parents >shells &&
    test_line_count 1 shells
'

test_done
