# shellcheck shell=sh
#
# Puts the stand-in driver of fake_nvml.c in front of any real one. Load it after harness.sh.

test_have_prereq CC || test_skip_all 'the stand-in for NVML needs a C compiler'
if grep -qs '^simd_count [1-9]' /sys/class/kfd/kfd/topology/nodes/*/properties; then
    test_skip_all 'real AMD GPUs take precedence over the stand-in for NVML'
fi
FAKE_NVML=$TEST_SCRATCH/nvml
LD_LIBRARY_PATH=$FAKE_NVML/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export FAKE_NVML LD_LIBRARY_PATH
unset LWJ_HIDE_GPU_DRIVER

# build_fake_nvml FOLDER [CC-OPTION]
build_fake_nvml() {
    mkdir -p "$1" && cc -shared -fPIC "$TEST_DIR/fake_nvml.c" -o "$1/libnvidia-ml.so.1" ${2:+"$2"}
}
build_fake_nvml "$FAKE_NVML/lib" || exit 1

# fake_gpus 'GIB SLICES MODEL'...: from now on the driver reports these GPUs, healthy and idle.
fake_gpus() {
    rm -f "$FAKE_NVML"/*.error "$FAKE_NVML"/*.pids "$FAKE_NVML"/*.uuid "$FAKE_NVML"/*.util "$FAKE_NVML"/*.used \
        "$FAKE_NVML/init" "$FAKE_NVML/entry-size" "$FAKE_NVML/error-text" &&
        printf '%s\n' "$@" >"$FAKE_NVML/gpus"
}
