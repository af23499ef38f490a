#!/bin/sh
test_description='an instance of the last release and a new one take turns on GPUs, and never share one'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"
. "$TEST_DIR/release.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '80 0 H100' '80 0 H100'
test_under_lwj --cores 2
install_release client && OLD=$(env -u FLUX_URI client/bin/python -P -m lwj_cmd start --detach --cores 2) || exit 1
old() { FLUX_URI=$OLD released "$@"; }
test_at_exit 'old stop --force 2>/dev/null'

cat >alone <<'END'
#!/bin/sh
gpus=$(echo "$CUDA_VISIBLE_DEVICES" | tr , ' ')
mkdir $gpus && echo >>started && sleep 0.1 && rmdir $gpus || touch shared
END
chmod +x alone

for pair in 'old lwj' 'lwj old'; do
    test_expect_success "jobs of ${pair#* } get their turns in a sweep of ${pair% *}" '
        rm -f started &&
        sweep=$(${pair% *} submit --array 1-5000 -g 1 ./alone) && wait_until test -s started &&
        ${pair#* } submit --wait --array 1-3 -g 1 ./alone &&
        ${pair#* } submit --wait -g 2 ./alone &&
        ${pair% *} cancel "$sweep" && ! ${pair% *} wait "$sweep" 2>/dev/null &&
        test ! -e shared && rm -rf 0 1
    '
done

test_expect_success 'its GPUs are listed, with no times' '
    old submit -g 2 gated held && await_gate held &&
    lwj jobs --all-users >table && test_grep " 0,1 +- +- +no$" table &&
    open_gate held
'

test_expect_success 'the GPU time in its store counts' '
    FLUX_URI="" released start --state-dir older client/bin/python -P -m lwj_cmd submit --wait -J before -g 0.5 sleep 0.4 &&
    FLUX_URI="" lwj start --state-dir older lwj usage --csv >usage.csv &&
    test_grep "^before,(0\.[2-9]|[1-9])" usage.csv
'

test_done
