#!/bin/sh
test_description='wrong and failed answers of the NVIDIA driver'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/fake_nvml.sh"

two_gpus() { fake_gpus '16 0 T4' '16 0 T4'; }

# run_as NAME: until the test ends, a process of that name runs. Its id is in $!.
run_as() {
    ln -sf "$(command -v sh)" "$1" && rm -f "$1.fifo" && mkfifo "$1.fifo" || return 1
    "./$1" -c 'read -r _ <"$0"' "$1.fifo" &
    test_when_finished "kill $!" && wait_until test_prints "$1" cat "/proc/$!/comm"
}

test_expect_success 'a GPU whose name is no text is used, as one of unknown model' '
    fake_gpus "$(printf "24 0 \370\225\241")" "$(printf "24 0 \033[2J")" &&
    test_prints 0,1 lwj start wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES &&
    lwj start lwj resources --json >listing &&
    test_grep ! "\"model\": \"" listing
'

test_expect_success 'a GPU whose UUID is no text is used by its number, and locked' '
    two_gpus &&
    printf "\370\225" >nvml/0.uuid &&
    : >nvml/1.uuid &&
    lwj start wreckrun -g 2 sh -c "printenv CUDA_VISIBLE_DEVICES; ls -l /proc/self/fd" >seen &&
    test_grep "^0,1$" seen &&
    test_grep card-nvidia0 seen &&
    test_grep card-nvidia1 seen
'

test_expect_success 'it is left out where only a UUID can name it' '
    fake_gpus "16 0 T4" "16 0 T4" "16 0 T4" &&
    echo 999 >nvml/0.error &&
    printf "\370\225" >nvml/1.uuid &&
    test_prints GPU-fake2 lwj start gpu-column name
'

test_expect_success 'an answer that cannot be read at all stops only the jobs with GPUs' '
    two_gpus &&
    echo 77 >nvml/init &&
    printf "\370\225" >nvml/error-text &&
    test_prints hi lwj start wreckrun echo hi &&
    test_refused "answer cannot be read" lwj start wreckrun -g 1 true
'

for code in 999 28; do
    test_expect_success "error $code drains the GPU" '
        two_gpus &&
        lwj start sh -c "echo $code >nvml/0.error &&
            wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES && rm nvml/0.error && lwj resources" >seen &&
        test_grep "^1$" seen &&
        test_grep "^0 +0 .* drained .*error $code" seen
    '
done

test_expect_success 'another error keeps jobs off the GPU only while it lasts' '
    two_gpus &&
    lwj start sh -c "echo 10 >nvml/0.error && wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES && lwj resources &&
        rm nvml/0.error && wreckrun -g 2 printenv CUDA_VISIBLE_DEVICES" >seen &&
    test_grep "^1$" seen &&
    test_grep "^0 +0 .* busy .*Timeout" seen &&
    test_grep "^0,1$" seen
'

test_expect_success 'a GPU whose processes the driver will not list is used' '
    two_gpus &&
    test_prints 0 lwj start sh -c "echo 3 >nvml/0.error && wreckrun -g 1 printenv CUDA_VISIBLE_DEVICES"
'

for driver in 24:_v3 32:_v3 32:_v2 16:; do
    size=${driver%:*} query=nvmlDeviceGetComputeRunningProcesses${driver#*:}
    test_expect_success "entries of $size bytes from $query are read" '
        two_gpus &&
        build_fake_nvml other "-DPROCESS_QUERY=$query" &&
        echo "$size" >nvml/entry-size &&
        run_as Xorg && desktop=$! &&
        run_as trainer &&
        lines "$desktop" "$desktop" "$desktop" >nvml/0.pids &&
        lines "$desktop" $! >nvml/1.pids &&
        LD_LIBRARY_PATH=$PWD/other:$LD_LIBRARY_PATH lwj start lwj resources >table &&
        test_grep "^0 +0 .* free" table &&
        test_grep "^0 +1 .* busy .*process $!, trainer" table
    '
done

test_done
