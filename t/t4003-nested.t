#!/bin/sh
test_description='instances inside instances'
. "$(dirname "$0")/harness.sh"
test_under_lwj --size 2 --cores 4 --gpus 4 --mem 4G

test_expect_success 'setup: a child on two ranks, beside a job that holds the first GPUs' '
    lwj submit -N 2 -g 1 gated holder && await_gate holder 2 &&
    child=$(lwj submit -J child -N 2 -c 2 -g 2 --mem 1G lwj start gated child) && await_gate child &&
    await_state "$child" running &&
    inner=$(kvs get -j "lwj.$child.flux.local_uri")
'

test_expect_success 'it knows its parent, which knows its URIs' '
    test_prints "$FLUX_URI" env FLUX_URI="$inner" lwj getattr parent-uri &&
    remote=$(kvs get -j "lwj.$child.flux.remote_uri") &&
    test_equal "ssh://$(uname -n)${inner#local://}" "$remote" &&
    test_prints 2 env FLUX_URI="$remote" lwj getattr size
'

test_expect_success 'it owns exactly its job, and has its own keys and ids' '
    kvs put outer=1 && (
        export FLUX_URI="$inner" &&
        test_prints "1,2 1,2" eval "wreckrun -N 2 -g 2 printenv CUDA_VISIBLE_DEVICES | xargs" &&
        test_prints 1 lwj last &&
        test_refused "GPU" wreckrun -g 3 true &&
        test_refused "core" wreckrun -c 3 true &&
        test_refused "1G" wreckrun --mem 2G true &&
        test_refused "No such file" kvs get outer
    )
'

test_expect_success 'lwj jobs --tree shows the family' '
    FLUX_URI=$inner lwj submit -J grandchild -g 1 lwj start \
        "lwj submit -J deepest -g 1 sh -c \"trap \\\"\\\" TERM; exec gated deepest\"" &&
    await_gate deepest && (export FLUX_URI="$inner" && await_state 2 running) &&
    lwj jobs --tree >family &&
    test_grep "^ *$child .*child" family &&
    test_grep "^ *$child/2 .*grandchild" family &&
    test_grep "^ *$child/2/1 .*deepest" family
'

test_expect_success 'killing a job ends everything below it' '
    lwj kill -s KILL "$child" && await_state "$child" complete &&
    process_is_gone "$(cat deepest.arrived)" && process_is_gone "$(cat child.arrived)"
'

test_expect_success 'so does cancelling it' '
    id=$(lwj submit lwj start "lwj submit gated below") && await_gate below &&
    lwj cancel "$id" && await_state "$id" complete &&
    process_is_gone "$(cat below.arrived)"
'

test_expect_success 'the exit code of the command in a child is that of the job' '
    test_expect_code 6 wreckrun -N 2 lwj start wreckrun -N 2 sh -c "exit 6"
'

test_expect_success 'a job without --mem gives its child no more than the node has' '
    wreckrun -N 1 -n 2 lwj start lwj resources >table &&
    test_prints 2 grep -c 2G/2G table
'

test_expect_success 'each GPU keeps its size and model, and a share of a share is one of the real GPU' '
    cat >gpus <<-\END && chmod +x gpus &&
	#!/bin/sh
	echo "{\"name\": \"gpu\", \"addresses\": [\"a\", \"b/1\"],"
	echo " \"memory\": [\"16G\", \"40G\"], \"models\": [\"T4\", \"A100, PCIe\"]}"
	END
    cat >inner <<-\END &&
	wreckrun "$@" printenv CUDA_VISIBLE_DEVICES LWJ_GPU_FRACTION LWJ_GPU_MEM | xargs
	END
    cat >outer <<-\END &&
	wreckrun -g 2 lwj start sh inner --gpu-mem 30G --gpu-model A100
	wreckrun -g 0.25 lwj start sh inner -g 1
	wreckrun -g 0.5 lwj start --gpu-discovery ./gpus wreckrun -g 0.5 lwj start sh inner -g 0.5
	END
    lwj start --gpu-discovery ./gpus sh -e outer >actual &&
    printf "%s\n" "b/1 0.75 $((30 << 30))" "a 0.25 $((4 << 30))" "a 0.125 $((2 << 30))" >expected &&
    test_cmp expected actual
'

test_done
