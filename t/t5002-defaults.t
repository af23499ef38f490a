#!/bin/sh
test_description='defaults for jobs in the KVS, and the commands that edit them'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2
. "$TEST_DIR/wreck.sh"

test_expect_success 'setenv, getenv and unsetenv edit lwj.environ' '
    test_prints "" flux wreck getenv && flux wreck setenv A=b=c B=default C=3 && flux wreck unsetenv C &&
    test_prints "$(lines A=b=c B=default)" flux wreck getenv &&
    test_prints "$(lines C= A=b=c)" flux wreck getenv C A &&
    test_prints "{\"A\": \"b=c\", \"B\": \"default\"}" flux kvs get -j lwj.environ &&
    test_refused "write VAR=VALUE" flux wreck setenv A
'

test_expect_success 'a task gets lwj.environ, then the submitter, then its own environ and cwd' '
    test_prints "b=c mine" env B=mine flux wreckrun sh -c "echo \$A \$B" &&
    test_prints default env B=mine flux wreckrun -S /usr/bin/printenv B &&
    B=mine flux wreckrun -n2 -l -P "lwj[\"1.environ\"] = {B = 7}; lwj[\"1.cwd\"] = \"/\"" \
        sh -c "echo \$A \$B \$(pwd -P)" >got &&
    test_prints "$(lines "0: b=c mine $(pwd -P)" "1: b=c 7 /")" sort got
'

test_expect_success 'setenv all takes the filtered environment, whatever its bytes' '
    test_when_finished "flux kvs unlink lwj.environ" &&
    ODD=$(printf "caf\351") SLURM_X=1 flux wreck setenv all &&
    test_prints "$(lines SLURM_X= FLUX_URI=)" flux wreck getenv SLURM_X FLUX_URI &&
    test_prints "$(printf "caf\351")" flux wreckrun -S printenv ODD
'

test_expect_success 'a bad default stops no job' '
    test_when_finished "flux kvs unlink lwj.environ" &&
    flux kvs put "lwj.environ={\"A\": \"\\ud800\"}" && flux wreckrun true &&
    test_refused "lwj.environ holds no JSON object" flux wreck getenv
'

test_expect_success 'setopt and getopt edit lwj.options, and -o goes over them' '
    test_when_finished "flux kvs unlink lwj.options" &&
    flux wreck setopt gpubind=per-task && flux wreck setopt nokz &&
    test_prints "$(lines gpubind=per-task nokz=true)" flux wreck getopt &&
    flux wreck setopt nokz=no && test_prints nokz=false flux wreck getopt nokz &&
    test_refused "unknown -o option" flux wreck setopt misspelt &&
    flux wreckrun -n2 -g1 printenv CUDA_VISIBLE_DEVICES >got && test_prints "$(lines 0 1)" sort got &&
    flux wreckrun -o gpubind=off true &&
    test_prints "{\"gpubind\": \"off\"}" flux kvs get -j "lwj.$(lwj last).options"
'

test_expect_success 'no-filter-jobid works as a default too' '
    test_when_finished "flux kvs unlink lwj.options" && flux wreck setopt no-filter-jobid &&
    test_prints 12 env SLURM_JOBID=12 flux wreckrun printenv SLURM_JOBID
'

test_expect_success 'the directory lwj.output is the default for -O and -E' '
    test_when_finished "flux kvs unlink -R lwj.output" &&
    flux kvs put -j lwj.output.files.stdout=all.out lwj.output.labelio=true &&
    flux wreckrun echo first && test_prints "0: first" cat all.out &&
    flux wreckrun -O own.out echo second && test_prints "$(lines "0: first" second)" cat all.out own.out &&
    flux kvs put -j "lwj.output={\"files\": {\"stdout\": \"ignored.out\"}}" &&
    flux wreckrun echo third && test ! -e ignored.out
'

test_expect_success 'it may hold an object and kvs://, and it labels no screen' '
    test_when_finished "flux kvs unlink -R lwj.output" &&
    flux kvs put -j "lwj.output.files={\"stdout\": \"kvs://all\"}" lwj.output.labelio=1 &&
    test_prints plain flux wreckrun echo plain &&
    test_prints "0: plain" flux kvs get "$(flux wreck last-jobid -p).all"
'

test_expect_success 'lwj.epilog.pre and .post are the defaults for -x and -p' '
    test_when_finished "flux kvs unlink -R lwj.epilog" &&
    flux kvs put -j "lwj.epilog.pre=flux kvs put ran.pre=default" "lwj.epilog.post=flux kvs put ran.post=default" &&
    flux wreckrun -x "flux kvs put ran.pre=own" true &&
    wait_until flux kvs get ran.post && test_prints "$(lines own default)" flux kvs get ran.pre ran.post
'

test_expect_success "the walltime signal is the job's, else the instance's, else SIGALRM" '
    next=$(($(lwj last) + 1)) &&
    flux kvs put -j lwj.walltime-signal=SIGTERM lwj.$next.walltime-signal=1 lwj.$((next + 1)).walltime-signal= &&
    flux wreckrun -w running -T1 gated never && flux wreckrun -w running -T1 gated never &&
    flux kvs put -j lwj.walltime-signal= && test_expect_code 142 flux wreckrun -T1 gated never &&
    test_expect_code 129 lwj wait $next && test_expect_code 143 lwj wait $((next + 1))
'

test_done
