#!/bin/sh
test_description='Scheduling by cores, memory and GPU memory, and why a job waits'
. "$(dirname "$0")/harness.sh"

cat >gpus <<'EOF'
#!/bin/sh
echo '{"name": "gpu", "addresses": ["0", "1", "2"], "memory": ["16G", "40G", "80G"],
       "models": ["Tesla T4", "NVIDIA A100", "NVIDIA H100"]}'
EOF
chmod +x gpus
test_under_lwj --cores 8 --mem 2G --gpu-discovery ./gpus

clear_queue() { lwj cancel --all && { lwj wait --all 2>/dev/null || :; }; }
reason() { kvs get -j "lwj.$1.reason"; }

test_expect_success 'exactly four jobs of 20G run on an 80G GPU, whatever they use' '
    test_when_finished clear_queue &&
    lwj submit --array 1-5 --gpu-mem 20G --gpu-model h100 gated four &&
    await_gate four 4 &&
    test_prints "needs 20G of GPU memory, at most 0B free on a GPU (GPU 2: jobs 1-4)" reason 5 &&
    open_gate four && lwj wait 1-5
'

test_expect_success 'a 24G job gets the first GPU that is big enough, and is told its share' '
    test_prints "1 0.6 25769803776" \
        wreckrun --gpu-mem 24G sh -c "echo \$CUDA_VISIBLE_DEVICES \$LWJ_GPU_FRACTION \$LWJ_GPU_MEM"
'

test_expect_success 'shares pack onto one GPU and leave the others whole' '
    test_when_finished clear_queue &&
    lwj submit --array 1-4 -g 0.25 sh -c "echo \$CUDA_VISIBLE_DEVICES >share.{{index}}; gated shares" &&
    await_gate shares 4 &&
    test_prints 0 sort -u share.1 share.2 share.3 share.4 &&
    test_prints 1,2 wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES
'

test_expect_success 'fractions of a core add up exactly, and whole numbers stay whole' '
    test_when_finished clear_queue &&
    lwj submit -n 4 -c 1.75 gated cores >id &&
    ids=$(lwj submit --array 1-11 -c 0.1 gated cores) &&
    await_gate cores 14 &&
    test_prints "needs 0.1 cores, 0 free" reason "${ids#*-}" &&
    test_prints 7 kvs get "lwj.$(cat id).ncores"
'

test_expect_success 'two jobs that each need most of the memory run in turn' '
    test_when_finished clear_queue &&
    lwj submit --mem 1.5G gated memory &&
    second=$(lwj submit --mem 1.5g true) &&
    test_prints "needs 1.5G of memory, 512M free" reason "$second" &&
    open_gate memory && lwj wait "$second"
'

test_expect_success 'a held job, a dependent job and a job short of GPUs give three reasons' '
    test_when_finished clear_queue &&
    first=$(lwj submit -g 2 gated reasons) &&
    held=$(lwj submit --hold true) &&
    child=$(lwj submit --after "$first" true) &&
    short=$(lwj submit -g 2 true) &&
    lwj jobs >table &&
    test_grep "^ *$held .*held until lwj release $held" table &&
    test_grep "^ *$child .*waiting for job $first to succeed" table &&
    test_grep "^ *$short .*needs 2 GPUs, 1 free \(GPU 0: job $first; " table &&
    lwj info "$short" >info && test_grep "needs 2 GPUs, 1 free" info
'

test_expect_success 'wreckrun says why it waits' '
    lwj submit -g 3 gated says &&
    { wreckrun -g 1 true 2>said & } &&
    wait_until grep "needs 1 GPU, 0 free" said &&
    open_gate says && wait $!
'

test_expect_success 'small jobs backfill around a big one, but only until its blockers are gone' '
    test_when_finished clear_queue &&
    blocker=$(lwj submit -c 6 gated blocker) &&
    big=$(lwj submit -c 8 sh -c "echo big >>order") &&
    lwj submit --array 1-6 gated small sh -c "echo small >>order" &&
    await_gate small 2 &&
    open_gate blocker && lwj wait "$blocker" &&
    test_prints "behind job $big, for which the free resources are kept" reason $((big + 3)) &&
    open_gate small && lwj wait --all &&
    test_equal 3:big "$(grep -n big order)"
'

test_expect_success 'with walltimes, only a job that ends in time backfills' '
    test_when_finished clear_queue &&
    lwj submit -c 6 -T 2h gated timed && lwj submit -c 8 true &&
    long=$(lwj submit -T 3h true) &&
    wreckrun -T 10m true &&
    test_prints submitted kvs get -j "lwj.$long.state"
'

test_expect_success 'nonsense is refused at once, by name, with nothing recorded' '
    last=$(lwj last) &&
    test_refused "mem.*unit.*.4.$" lwj submit --mem 4 true &&
    test_refused "gpu-mem.*lots" lwj submit --gpu-mem lots true &&
    test_refused "g .*1\.5" lwj submit -g 1.5 true &&
    test_refused "priority.*high" lwj submit --priority high true &&
    test_refused "after.*x1" lwj submit --after x1 true &&
    test_refused "after 999: there is no job 999" lwj submit --after 999 true &&
    test_refused "after-any 1-999: there is no job" lwj submit --after-any 1-999 true &&
    test_refused "model .A10.; choose from Tesla T4, NVIDIA A100" lwj submit -g 1 --gpu-model A10 true &&
    test_refused "gpu-model .T4. asks for no GPU" lwj submit --gpu-model T4 true &&
    test_refused "48G.*largest has 40G" lwj submit --gpu-mem 48G --gpu-model A100 true &&
    test_refused "3G of memory.* 2G" lwj submit --mem 3G true &&
    test_refused "2 tasks x 2 = 4 GPUs.* 3 GPUs" lwj submit -n 2 -g 2 true &&
    test_refused "9 cores.* 8" lwj submit -c 9 true &&
    test_prints "$last" lwj last
'

test_done
