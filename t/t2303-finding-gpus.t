#!/bin/sh
test_description='no placeholder, declared GPU or mask leads a job to a real GPU that is not its own'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
test ! -e /dev/nvidiactl || test_skip_all 'a real driver cannot be taken off the library path'
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '16 0 T4' '16 0 T4'

MASK='printenv CUDA_VISIBLE_DEVICES'
without_driver() { env -u LD_LIBRARY_PATH -u FAKE_NVML "$@"; }
# blind NAME [OPTIONS]: an instance that cannot load the driver, for this test.
blind() {
    FLUX_URI=$(without_driver lwj start --detach --cores 4 --state-dir "$@") && export FLUX_URI &&
        test_when_finished "lwj stop --force; unset FLUX_URI"
}

test_expect_success 'listings mark a job on placeholders' '
    blind laptop && without_driver wreckrun -n 2 -g 4 true &&
    lwj jobs >out && test_grep " 8 \(placeholder\) " out
'

test_expect_success 'an instance takes up the GPUs that a submitter can see, and has them after a crash' '
    blind late && lwj submit --array 1-3 -g 1 gated late $MASK && await_gate late 2 &&
    kill_now "$(broker_pid)" &&
    lwj resources >out && test_grep T4 out &&
    lwj jobs 3 >out && test_grep "needs 1 GPU, 0 free" out &&
    open_gate late && lwj wait 1-3 && test_prints "$(lines "1: 0" "2: 1")" lwj logs 1-2
'

test_expect_success 'a driver that fails there, or GPUs that several ranks would have to find, refuse the job' '
    blind tree --size 2 &&
    test_refused "this host has 2 GPUs, whose driver the instance cannot load" wreckrun -g 1 true &&
    echo 9 >nvml/init && test_when_finished "rm nvml/init" &&
    test_refused "needs a GPU, but the NVIDIA driver fails" wreckrun -g 1 true
'

test_expect_success 'a rank without GPUs has no placeholders if another has GPUs' '
    lines "#!/bin/sh" "test \$FLUX_TASK_RANK = 1 || unset LD_LIBRARY_PATH" "unset LWJ_SHARE CUDA_VISIBLE_DEVICES" \
        "exec lwj start --cores 2 \"\$@\"" >one-blind && chmod +x one-blind &&
    lwj start --cores 2 wreckrun -n 2 ./one-blind wreckrun -g 1 sh -c "lwj getattr rank" >out &&
    test_prints 1 cat out
'

test_expect_success '--gpus N takes real GPUs, free ones first, and the same again after a crash' '
    resumable first --gpus 1 && lwj submit -g 1 gated first && await_gate first &&
    resumable second --gpus 1 && test_when_finished "unset FLUX_URI" &&
    test_prints 1 wreckrun -g 1 $MASK &&
    open_gate first && lwj --state-dir first wait 1 && kill_now "$(broker_pid)" &&
    test_prints 1 wreckrun -g 1 $MASK &&
    test_refused "--gpus 3 is more than the 2 GPUs.*--fake-gpus" lwj start --gpus 3 true
'

test_expect_success 'the tasks of --fake-gpus get names that lead to no GPU' '
    test_prints fake-0,fake-1,fake-2 lwj start --fake-gpus 3 wreckrun -g 3 $MASK &&
    test_prints fake-0 lwj start --fake-gpus 3 wreckrun -g 1 -o gpubind=off $MASK &&
    test_prints 0,1,2 without_driver lwj start --fake-gpus 3 wreckrun -g 3 $MASK &&
    test_refused "leave out --gpus" lwj start --fake-gpus 1 --gpus 1 true
'

test_expect_success 'a mask holds in any instance, and ends at an entry that is no GPU' '
    test_prints 1 lwj start "CUDA_VISIBLE_DEVICES=1 wreckrun -g 1 $MASK" &&
    test_refused "with your GPU mask" lwj start "CUDA_VISIBLE_DEVICES=0,7,1 wreckrun -g 2 true"
'

test_expect_success 'a script that sets a mask and asks for no GPU is told' '
    lwj start "CUDA_VISIBLE_DEVICES=1 wreckrun true" 2>err && test_grep "this job sees no GPU" err &&
    lwj start wreckrun true 2>err && test_must_be_empty err
'

test_expect_success 'among different GPUs, the numbers of a mask are those of CUDA' '
    fake_gpus "16 0 T4" "80 0 H100" &&
    for gpu in 0 1; do
        printf GPU-00000000-0000-0000-0000-00000000000$gpu >nvml/$gpu.uuid || return 1
    done &&
    test_refused "set CUDA_DEVICE_ORDER=PCI_BUS_ID" \
        env CUDA_DEVICE_ORDER=FASTEST_FIRST CUDA_VISIBLE_DEVICES=0 lwj start true &&
    cc -shared -fPIC "$TEST_DIR/fake_cuda.c" -o nvml/lib/libcuda.so.1 &&
    test_prints 1 lwj start "CUDA_VISIBLE_DEVICES=0 wreckrun -g 1 $MASK" &&
    test_prints 1 env CUDA_VISIBLE_DEVICES=0 lwj start wreckrun -g 1 $MASK &&
    test_prints 0 lwj start "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=0 wreckrun -g 1 $MASK" &&
    test_prints 1 lwj start "CUDA_VISIBLE_DEVICES=0 wreckrun -g 0 wreckrun -g 1 $MASK"
'

test_done
