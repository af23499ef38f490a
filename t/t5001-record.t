#!/bin/sh
test_description="wreck's record, events and requests"
. "$(dirname "$0")/harness.sh"
test_under_lwj --size 2 --cores 2 --gpus 4 --no-sched
. "$TEST_DIR/wreck.sh"

# record ID KEY...: these values of a job, as `get -j` prints them.
record() {
    job=$1 && shift
    # shellcheck disable=SC2046
    flux kvs get -j $(printf "lwj.$job.%s " "$@")
}

test_expect_success 'the record of a job on two ranks' '
    test_expect_code 1 flux wreckrun -n2 -g4 -T90 -O "o-{{id}}" sh -c "exit \$FLUX_TASK_RANK" &&
    test_prints "$(lines 2 2 2 8 90)" record 1 ntasks nnodes ncores ngpus walltime &&
    test_prints "$(lines "lwj.1.opts.gpus-per-task = 4" "lwj.1.opts.ntasks = 2" "lwj.1.opts.tasks-per-node = 1")" \
        flux kvs dir lwj.1.opts &&
    cat >want <<-EOF &&
	["sh", "-c", "exit \$FLUX_TASK_RANK"]
	$(pwd -P)
	{}
	{"files": {"stdout": "o-{{id}}"}}
	[{"dst": "*", "src": "stdin"}]
	[{"children": {"core": "0", "gpu": "0-3"}, "rank": 0}, {"children": {"core": "0", "gpu": "0-3"}, "rank": 1}]
	{"count": 2, "entries": {"0": 0, "1": 256}, "max": 256, "min": 0, "total": 2}
	complete
	EOF
    record 1 cmdline cwd options output input.config R_lite exit_status state >got && test_cmp want got &&
    record 1 environ >got && test_grep "\"TEST_SCRATCH\": " got && test_must_fail record 1 name &&
    record 1 create-time starting-time running-time completing-time complete-time >times && sort -c -n times
'

test_expect_success 'a job that cannot start has a failed-time, and is linked too' '
    test_must_fail flux wreckrun -i no-such-file cat &&
    test_prints "$(lines failed 0)" record 2 state walltime && record 2 failed-time &&
    flux kvs dir -R lwj-complete >links && test_grep "\.2 -> lwj\.2$" links
'

test_expect_success 'a job that is an instance has its URIs' '
    flux wreckrun flux start flux getattr local-uri >uri && test_prints "$(cat uri)" record 3 flux.local_uri &&
    record 3 flux.remote_uri >remote && grep -F "$(sed s,local://,, uri)" remote
'

test_expect_success 'each state is an event, and the first carries the sizes' '
    { flux event sub wreck.state ready >events & } && listener=$! && test_when_finished "kill $listener" &&
    wait_until eval "flux event pub ready && test -s events" &&
    flux wreckrun -n2 -g1 -T5m true &&
    wait_until eval "test \$(grep -c wreck.state events) = 5" &&
    test_prints "$(printf "wreck.state.%s\n" reserved starting running completing complete)" \
        eval "grep -v ^ready events | cut -f1" &&
    for pair in jobid.:4 kvs_path.:.lwj.4 ntasks.:2 ncores.:2 ngpus.:2 nnodes.:[02] walltime.:300; do
        test_grep "^wreck.state.reserved.*$pair" events || return 1
    done &&
    test_grep "^wreck.state.running.\{.jobid.:4,.kvs_path.:.lwj.4.\}$" events
'

test_expect_success 'job.create reserves, the record can be filled in, and an event runs it' '
    test_prints "{\"jobid\": 5, \"kvs_path\": \"lwj.5\", \"state\": \"reserved\"}" \
        rpc job.create "{\"ntasks\": 3, \"nnodes\": 1, \"ncores\": 3, \"ngpus\": 3, \"opts.tasks-per-node\": 1}" &&
    flux kvs put -j "lwj.5.cmdline=[\"/bin/echo\", \"hi\"]" lwj.5.cwd=/ &&
    flux event pub wrexec.run.5 && test_prints "$(lines hi hi hi)" flux wreck attach 5 &&
    test_prints "$(lines 1 1)" record 5 nnodes opts.gpus-per-task &&
    test_refused "only a reserved job" flux event pub wrexec.run.5
'

test_expect_success 'bad requests are refused by name, and record nothing' '
    test_refused "no field .ngpu.; did you mean ngpus" rpc job.create "{\"ngpu\": 1}" &&
    test_refused "ngpus per task takes a whole number" rpc job.create "{\"ntasks\": 2, \"ngpus\": 3}" &&
    test_refused "ngpus takes" rpc job.create "{\"ngpus\": -1}" &&
    test_refused "state cannot be given" rpc job.create "{\"state\": \"complete\"}" &&
    test_refused "Function not implemented" rpc job.submit "{\"cmdline\": [\"true\"]}" &&
    test_prints 5 flux wreck last-jobid &&
    test_prints "{\"paths\": [\"lwj.1\", \"lwj.5\"]}" rpc job.kvspath "{\"ids\": [1, 5]}"
'

test_expect_success 'wreck.N.kill sends a signal, 9 by default' '
    flux wreckrun -w running gated never && flux wreckrun -w running gated never &&
    test_refused "signal takes a number" flux event pub wreck.6.kill "{\"signal\": \"TERM\"}" &&
    flux event pub wreck.6.kill && flux event pub wreck.7.kill "{\"signal\": 15}" &&
    test_expect_code 137 lwj wait 6 && test_expect_code 143 lwj wait 7
'

test_expect_success 'none of the faults of wreck: amounts and times' '
    for bad in "-g -1" "-g 1.5" "-g abc" "-n 0"; do
        test_refused "takes" flux wreckrun $bad true || return 1
    done &&
    flux wreckrun -T 1d true && flux wreckrun -T 1H -J named --labelio true &&
    test_prints 86400 record 8 walltime && test_prints "$(lines 3600 named)" record 9 walltime name &&
    test_must_fail record 9 inside
'

test_expect_success 'none of the faults of wreck: labels, GPUs and the filter' '
    test_prints "$(lines "0: a" "0: b")" flux wreckrun --label-io printf "a\nb\n" &&
    test_prints kept env MY_SLURM_X=kept flux wreckrun printenv MY_SLURM_X &&
    flux wreckrun -n2 -l -o gpubind=per-task \
        -P "lwj.R_lite = {{rank = 0, children = {core = \"0\", gpu = \"0-2\"}}}" printenv CUDA_VISIBLE_DEVICES >got &&
    test_prints "$(lines "0: 0,2" "1: 1")" sort got
'

test_expect_success "a script may write a reserved job's state, and numbers in its environment" '
    rpc job.create "{\"cmdline\": [\"printenv\", \"N\"], \"cwd\": \"/\"}" && id=$(flux wreck last-jobid) &&
    test_refused "only the broker" flux kvs put -j lwj.$id.state=complete &&
    flux kvs put -j lwj.$id.state=runrequest "lwj.$id.environ={\"N\": 7}" && test_prints runrequest record $id state &&
    flux event pub wrexec.run.$id && test_prints 7 flux wreck attach $id && test_prints complete record $id state
'

test_expect_success "a task gets the submitter's variables less the local ones, and a walltime is rounded up" '
    HOSTNAME=a ENVIRONMENT=b SLURM_NNODES=c PMI_OTHER=d KEPT=e flux wreckrun -T 1.51m env >got &&
    test_grep "^KEPT=e$" got && test_grep ! "^(HOSTNAME|ENVIRONMENT|SLURM_NNODES|PMI_OTHER)=" got &&
    test_prints 91 record "$(flux wreck last-jobid)" walltime
'

test_expect_success 'the options that tuned output in the KVS are taken, and change nothing' '
    test_prints hi flux wreckrun -o kz,nokz,commit-on-task-exit,stdio-delay-commit \
        -o stdio-commit-on-open,stdio-commit-on-close echo hi
'

test_done
