#!/bin/sh
test_description='lwj doctor'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2

test_expect_success 'it covers every topic, exits 0, and takes no job id' '
    lwj doctor >out &&
    test_grep "^ok +GPUs +2 x GPU, declared by --gpus 2$" out &&
    test_grep "^ok +trial job" out &&
    for topic in settings instance memory state engines logout; do
        test_grep "^(ok|note) +$topic " out || return 1
    done &&
    test_prints "[]" lwj jobs --json
'

test_expect_success 'a drained GPU is a note, with a remedy that works' '
    lwj drain --gpu 1 &&
    lwj doctor >out &&
    test_grep "^note +GPUs +GPU 1 of rank 0 is drained" out &&
    eval "$(sed -n "s/.*-> if it is sound: //p" out)" &&
    lwj resources >out &&
    test_grep ! drained out
'

test_expect_success 'it fails if every rank is drained' '
    lwj drain 0 &&
    test_when_finished "lwj undrain 0" &&
    test_expect_code 1 lwj doctor >out &&
    test_grep "^FAIL +instance +drained ranks: 0" out
'

test_expect_success 'it fails on bad settings, and names the line' '
    printf "[gpus]\nmxa = 1\n" >bad.toml &&
    test_expect_code 1 env LWJ_CONFIG=bad.toml lwj doctor >out &&
    test_grep "^FAIL +settings .*bad.toml, line 2" out &&
    test_grep " -> did you mean gpus.max" out
'

test_expect_success 'it fails without its instance, and goes on with the rest' '
    test_expect_code 1 env FLUX_URI="local://$PWD/gone" lwj doctor >out &&
    test_grep "^FAIL +instance +nobody serves" out &&
    test_grep " -> unset FLUX_URI" out &&
    test_grep " engines " out
'

test_expect_success 'it fails if the default instance has nowhere to keep its state' '
    : >file &&
    test_expect_code 1 env -u FLUX_URI LWJ_STATE_DIR="$PWD/file" lwj doctor >out &&
    test_grep "^FAIL +instance .*Not a directory" out
'

test_done
