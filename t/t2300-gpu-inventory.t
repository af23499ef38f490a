#!/bin/sh
test_description='the GPUs that an instance owns, and those that its tasks see'
. "$(dirname "$0")/harness.sh"
test_lazy_prereq DRIVER 'test -e /dev/nvidiactl || test -e /dev/kfd ||
    python3 -c "import ctypes; ctypes.CDLL(\"libnvidia-ml.so.1\")"'

test_expect_success !DRIVER 'with no driver, a job runs on placeholders, with one warning' '
    lwj start --cores 2 sh -c "
        wreckrun -n 1 -g 2 printenv CUDA_VISIBLE_DEVICES 2>warning &&
        CUDA_VISIBLE_DEVICES=5,7 wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES &&
        kvs get -j lwj.1.placeholder-gpus" >actual &&
    printf "%s\n" 0,1 5,7 true >expected &&
    test_cmp expected actual &&
    test_line_count 1 warning &&
    test_grep placeholder warning
'

test_expect_success !DRIVER 'on AMD, a task has the mask of HIP and no other' '
    ROCR_VISIBLE_DEVICES=4,5 CUDA_VISIBLE_DEVICES=0,1 lwj start --cores 2 wreckrun -n 2 -g 1 -o gpubind=per-task -l \
        sh -c "env | grep _VISIBLE_DEVICES=" >masks &&
    test_line_count 2 masks &&
    test_grep "^0: HIP_VISIBLE_DEVICES=4$" masks &&
    test_grep "^1: HIP_VISIBLE_DEVICES=5$" masks
'

. "$TEST_DIR/fake_nvml.sh"
eight_gpus() { fake_gpus '16 0 T4' '40 0 A100' '16 0 T4' '16 0 T4' '16 0 T4' '16 0 T4' '16 0 T4' '16 0 T4'; }
eight_gpus
test_under_lwj

test_expect_success 'the driver gives names, models and memory' '
    test_prints "0 1 2 3 4 5 6 7" gpu-column name &&
    lwj resources >table &&
    test_grep "^0 +1 +A100 +40G +free" table &&
    test_prints 1 wreckrun --gpu-mem 24G printenv CUDA_VISIBLE_DEVICES
'

test_expect_success 'a mask is a comma list, in the order of the bus' '
    CUDA_DEVICE_ORDER=FASTEST_FIRST wreckrun -g 4 printenv CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER >actual &&
    printf "%s\n" 0,1,2,3 PCI_BUS_ID >expected &&
    test_cmp expected actual
'

test_expect_success 'each task sees all GPUs of its job, unless gpubind says otherwise' '
    wreckrun -n 2 -g 2 -l printenv CUDA_VISIBLE_DEVICES >all &&
    test_prints 2 grep -c ": 0,1,2,3$" all &&
    test_prints 4 kvs get "lwj.$(lwj last).ngpus" &&
    wreckrun -n 2 -g 2 -l -o gpubind=per-task printenv CUDA_VISIBLE_DEVICES >own &&
    test_grep "^0: 0,1$" own &&
    test_grep "^1: 2,3$" own &&
    test_prints 6,7 env CUDA_VISIBLE_DEVICES=6,7 wreckrun -g 1 -o gpubind=off printenv CUDA_VISIBLE_DEVICES
'

test_expect_success 'a job without -g sees no GPU, and an instance in it has none' '
    test_prints "[]" env CUDA_VISIBLE_DEVICES=0,1 wreckrun sh -c "echo [\${CUDA_VISIBLE_DEVICES-unset}]" &&
    test_must_fail env CUDA_VISIBLE_DEVICES=0,1 wreckrun lwj start wreckrun -g 1 true 2>said &&
    test_grep "parent job was granted none" said
'

test_expect_success 'an instance in a job owns exactly its share' '
    lwj submit -g 3 gated first >first &&
    test_when_finished "open_gate first && lwj wait $(cat first)" &&
    await_gate first &&
    wreckrun -c 3 -g 2 --mem 1G lwj start sh -c "lwj resources && wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES" >child &&
    test_grep "up +3/3 +1G/1G +2/2 " child &&
    test_grep "^0 +4 +T4 +16G +free" child &&
    test_grep "^3,4$" child
'

test_expect_success 'an inherited mask narrows the inventory, and keeps its names' '
    cat >three.sh <<-\END &&
	lwj submit --array 1-3 -g 1 sh -c "echo \$CUDA_VISIBLE_DEVICES >card{{index}}; gated three"
	! wreckrun -g 4 true 2>refusal
	END
    { CUDA_VISIBLE_DEVICES=4,5,6 lwj start --cores 4 sh -e three.sh & } &&
    await_gate three 3 &&
    open_gate three &&
    wait $! &&
    test_prints "4 5 6" eval "echo \$(sort card1 card2 card3)" &&
    test_grep "4 GPUs.* 3" refusal
'

test_expect_success 'a GPU that the driver denies is left out, and the rest go by UUID' '
    fake_gpus "16 0 T4" "16 0 T4" "16 0 T4" "16 0 T4" &&
    test_when_finished eight_gpus &&
    echo 4 | tee nvml/0.error >nvml/2.error &&
    test_prints "GPU-fake1 GPU-fake3" lwj start gpu-column name
'

test_expect_success 'a GPU in MIG mode is its slices' '
    fake_gpus "40 4 A100" &&
    test_when_finished eight_gpus &&
    { lwj start --cores 4 lwj submit --array 1-4 -g 1 \
        sh -c "echo \$CUDA_VISIBLE_DEVICES \$LWJ_GPU_MEM >slice{{index}}; gated slices" & } &&
    await_gate slices 4 &&
    open_gate slices &&
    wait $! &&
    printf "MIG-fake0-%s 10737418240\n" 0 1 2 3 >expected &&
    sort slice1 slice2 slice3 slice4 >actual &&
    test_cmp expected actual
'

test_expect_success 'a failing driver, an empty mask and --gpus 0 each refuse with their cause' '
    echo 18 >nvml/init &&
    test_when_finished eight_gpus &&
    test_refused "NVIDIA driver fails: .*version mismatch" lwj start wreckrun -g 1 true &&
    rm nvml/init &&
    test_refused "mask" env CUDA_VISIBLE_DEVICES= lwj start wreckrun -g 1 true &&
    test_refused "--gpus 0" lwj start --gpus 0 wreckrun -g 1 true
'

test_expect_success 'the ranks of one host divide its GPUs' '
    test_prints "0 1 2 | 3 4 5 | 6 7" lwj start --size 3 gpu-column name
'

test_expect_success 'a discovery script names the GPUs, and a bad one stops the start' '
    cat >list-gpus <<-\END &&
	#!/bin/sh
	echo "{\"name\": \"gpu\", \"addresses\": [\"a\", \"b\"], \"models\": [\"T4\", \"A100\"]}"
	END
    chmod +x list-gpus &&
    test_prints b lwj start --gpu-discovery ./list-gpus wreckrun -g 1 --gpu-model A100 printenv CUDA_VISIBLE_DEVICES &&
    test_refused "gpu-discovery .*status 1" lwj start --gpu-discovery false true
'

test_expect_success "the default instance ignores its starter's mask, and each submitter's limits the job" '
    (
        unset FLUX_URI &&
        trap "lwj stop --force" EXIT &&
        test_prints 5 env CUDA_VISIBLE_DEVICES=5 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
        test_prints 2 env CUDA_VISIBLE_DEVICES=GPU-fake2 wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES &&
        test_prints 0,1 wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES &&
        test_refused "2 GPUs" env CUDA_VISIBLE_DEVICES=5 wreckrun -g 2 true &&
        test_refused "is empty" env CUDA_VISIBLE_DEVICES=-1 wreckrun -g 1 true
    )
'

test_expect_success "there, a job's own mask does not limit the jobs that it submits, but its user's does" '
    (
        unset FLUX_URI &&
        trap "lwj stop --force" EXIT &&
        set -- -c 0.1 -g 1 printenv CUDA_VISIBLE_DEVICES &&
        test_prints 0 wreckrun -c 0.1 wreckrun "$@" &&
        test_prints 1 wreckrun -c 0.1 -g 1 wreckrun "$@" &&
        test_prints 5 env CUDA_VISIBLE_DEVICES=4,5 wreckrun -c 0.1 -g 1 wreckrun -c 0.1 wreckrun "$@" &&
        test_prints 3 wreckrun -c 0.1 env CUDA_VISIBLE_DEVICES=3 wreckrun "$@" &&
        test_refused "with your GPU mask the instance has 1 GPU" env CUDA_VISIBLE_DEVICES=5 wreckrun -g 2 true
    )
'

test_done
