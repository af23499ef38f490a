#!/bin/sh
test_description='lwj compat, and the small commands of flux'
. "$(dirname "$0")/harness.sh"
test_under_lwj --size 2 --cores 2 --no-sched
. "$TEST_DIR/wreck.sh"

test_expect_success 'the stand-ins come first on PATH, once, and CMD takes over' '
    test_prints "$PATH" lwj compat printenv PATH &&
    test_prints "$(lines flux lua)" ls "${PATH%%:*}" &&
    test_expect_code 3 lwj compat sh -c "exit 3" &&
    test_expect_code 127 lwj compat no-such-command 2>err && test_line_count 1 err &&
    echo "flux getattr size" >plain && chmod +x plain && test_prints 2 lwj compat ./plain
'

test_expect_success 'lua runs a script by its #! line' '
    lines "#!/usr/bin/env lua" "print(require(\"flux\").new().size, arg[1])" >size.lua && chmod +x size.lua &&
    test_prints "$(printf "2\tx")" ./size.lua x
'

test_expect_success 'they are there in jobs and nested instances' '
    test_prints 3 flux wreckrun flux start --bootstrap=selfpmi --size=3 flux wreckrun flux getattr size
'

test_expect_success 'a job with no environment finds them, and so does its epilog' '
    test_prints "$(lines 2 3)" flux wreckrun -S -x "flux kvs put bare=1" sh -c "flux getattr size; lua -e \"print(3)\"" &&
    wait_until flux kvs get bare && test_must_fail flux kvs get "$(flux wreck last-jobid -p).environ"
'

test_expect_success 'without a scheduler, jobs take the first ranks, and each rank sees the whole host' '
    flux start --size=4 "flux wreckrun -l -n5 -N2 flux getattr rank >five &&
        flux wreckrun -l -n3 flux getattr rank >three && flux wreckrun -l -N2 -t2 flux getattr rank >four &&
        flux wreckrun -c $(nproc) -o cpu-affinity env -u OMP_NUM_THREADS nproc >cores &&
        ! flux wreckrun -N5 true && ! flux wreckrun -N3 -n2 true" &&
    test_prints "$(lines "0: 0" "1: 0" "2: 0" "3: 1" "4: 1")" sort five &&
    test_prints "$(lines "0: 0" "1: 1" "2: 2")" sort three &&
    test_prints "$(lines "0: 0" "1: 0" "2: 1" "3: 1")" sort four && test_prints "$(nproc)" cat cores
'

test_expect_success 'an option is taken in each of its spellings, up to the first other word' '
    for two in -n2 "-n 2" --ntasks=2 "--ntasks 2" "-vn2"; do
        test_prints "$(lines -n3 -n3)" flux wreckrun $two echo -n3 || return 1
    done
'

test_expect_success 'a relative pattern for plugins counts from where the instance was started' '
    echo "function rexecd_init() wreck.environ.MARK = 1 end" >mark-plugin.lua &&
    test_prints 1 flux start "-o,-Swrexec.lua_pattern=*-plugin.lua" "cd / && flux wreckrun printenv MARK"
'

test_expect_success 'the pattern for plugins always exists, so a script can save and restore it' '
    echo "function rexecd_init() wreck.environ.MARK = 1 end" >mark-plugin.lua &&
    saved=$(flux getattr wrexec.lua_pattern) &&
    flux setattr wrexec.lua_pattern "$PWD/*-plugin.lua" && flux wreckrun printenv MARK &&
    flux setattr wrexec.lua_pattern $saved && test_expect_code 1 flux wreckrun printenv MARK &&
    flux setattr wrexec.lua_pattern "" && test_expect_code 1 flux wreckrun printenv MARK &&
    flux setattr --expunge wrexec.lua_pattern && test_prints "$saved" flux getattr wrexec.lua_pattern
'

test_expect_success 'flux start as a job leaves its command the directory of that job, and lwj start does not' '
    flux wreckrun flux start printenv FLUX_JOB_KVSPATH >path &&
    test_prints "$(flux wreck last-jobid -p)" cat path &&
    test_prints lwj.1 flux wreckrun flux start flux wreckrun printenv FLUX_JOB_KVSPATH &&
    test_expect_code 1 flux wreckrun lwj start printenv FLUX_JOB_KVSPATH
'

test_expect_success 'flux names what it does not support, and lists what it does' '
    test_refused "^flux: .module. is not supported" flux module load sched &&
    flux --help >help &&
    for name in start wreckrun submit wreck kvs jstat exec event dmesg env getattr setattr lsattr; do
        test_grep "^  $name " help || return 1
    done &&
    test_refused "^flux-kvs: a: No such file or directory$" flux kvs get a
'

test_expect_success 'start takes a shell line, and attributes among broker options' '
    test_prints "$(lines 1 b=c 2)" flux start -o,-Sone=1,-v,--setattr=a=b=c -o -S,two=2 \
        "flux getattr one && flux getattr a && flux getattr two"
'

test_expect_success 'start has a scheduler only with --sched, and ends with its command' '
    test_refused "^submit: flux.rpc: Function not implemented$" flux start flux submit true &&
    flux start --sched flux submit gated never 2>err && test_prints "submit: Submitted jobid 1" cat err
'

test_expect_success 'attributes' '
    flux setattr colour red && test_prints red flux getattr colour &&
    flux lsattr >names && test_grep "^colour$" names &&
    flux setattr --expunge colour && test_expect_code 1 flux getattr colour &&
    test_expect_code 1 flux getattr parent-uri
'

test_expect_success 'event sub matches by prefix, and prints topic, tab and payload' '
    { flux event sub -c 1 greet >heard & } && listener=$! &&
    wait_until eval "flux event pub other && flux event pub greeting.x {\\\"a\\\":1} && test -s heard" &&
    wait $listener && test_prints "$(printf "greeting.x\t{\"a\":1}")" cat heard
'

test_expect_success 'exec runs on ranks, outside any job' '
    flux exec -l -n flux getattr rank >got && test_prints "$(lines "0: 0" "1: 1")" sort got &&
    test_prints hi eval "echo hi | flux exec -r 1 cat" && test_prints "" eval "echo hi | flux exec -n cat"
'

test_expect_success 'env prints the environment or runs in it; dmesg prints the log' '
    MARK=1 flux env >got && test_grep "^MARK=1$" got &&
    test_prints "$FLUX_URI" flux env printenv FLUX_URI &&
    flux kvs put lwj.options=misspelt && flux wreckrun true && flux kvs unlink lwj.options &&
    flux dmesg >log && test_grep "misspelt.*ignored" log
'

test_expect_success 'an interrupt of flux wreckrun kills at once' '
    { flux wreckrun gated interrupted 2>err & } && runner=$! && await_gate interrupted &&
    kill -TERM $runner && test_expect_code 137 wait $runner
'

test_done
