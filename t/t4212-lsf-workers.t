#!/bin/sh
test_description='allocations that follow the queue, on a stand-in for LSF, and what all engines share'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"
. "$TEST_DIR/engines/workers.sh"
. "$TEST_DIR/crashes.sh"

export LSF_ENVDIR="$TEST_SCRATCH/lsf" PATH="$TEST_SCRATCH/lsf/bin:$PATH"
mkdir -p lsf/bin
for program in bsub bjobs bkill blaunch; do ln -s "$TEST_DIR/engines/lsf" "lsf/bin/$program"; done
lines '[instance]' "interface = 'lo'" >config.toml
export LWJ_CONFIG="$TEST_SCRATCH/config.toml"
test_under_lwj --state-dir "$TEST_SCRATCH/home"

ENGINE=lsf
engine_ids() { grep -sE '"STAT": "(RUN|PEND|PSUSP)"' lsf/*.json | sed 's/^lsf.\([0-9]*\).*/\1/'; }
engine_is_idle() { test_prints '' engine_ids; }
engine_kill() { bkill "$1"; }
engine_shows() { cat lsf/calls; }
invitation_of() {
    set -- "$(grep -o '"-cwd", "[^"]*' lsf/calls | sed -n "$1s/.*\"//p")/invitation"
    test_prints 600 stat -c %a "$1" && cat "$1"
}

# with_python LINE: settings under which that shell line stands in for the nodes' Python.
with_python() {
    lines '#!/bin/sh' "$1" >python && chmod +x python &&
        { cat config.toml && lines '[engines.lsf]' "python = '$PWD/python'"; } >python.toml &&
        export LWJ_CONFIG="$PWD/python.toml" && test_when_finished 'LWJ_CONFIG=$PWD/config.toml'
}

test_expect_success 'bad options get one line, and --dry-run adds nothing' '
    test_refused "with --on ENGINE or --ssh" lwj workers add &&
    test_refused "T is missing" lwj workers add --on lsf --max 1 &&
    test_refused "max is missing" lwj workers add --on lsf -T 1h &&
    test_refused "no time for jobs" lwj workers add --on lsf -T 4 --max 1 &&
    test_refused "lower-case letters" lwj workers add --on lsf -T 1h --max 1 --name ../up &&
    test_refused "could not follow" lwj workers add --on lsf -T 1h --max 1 --engine-arg=-K &&
    test_refused "no bsub on the PATH" env PATH=/nowhere $(command -v lwj) workers add --on lsf -T 1h --max 1 &&
    test_refused "put --ssh before hosts" lwj workers add box2 &&
    test_refused "max is for an engine" lwj workers add --ssh box2 --max 1 &&
    test_refused "no source" lwj workers pause nosuch &&
    lwj workers add --on lsf -T 1h --max 1 --size 2 --gpus 2 --dry-run >out &&
    test_grep "^bsub -J lwj-lsf -n 4 .* -W 60 -gpu num=2/host" out &&
    lacks_source lsf && test ! -e lsf/calls
'

test_expect_success 'a job that no source could hold is refused, and one that is not ready asks for nothing' '
    add_source -T 1h --max 2 --gpus 2 &&
    test_prints lsf lwj workers add --on lsf -T 1h --max 2 --gpus 2 &&
    test_refused "name .lsf. is in use" lwj workers add --on lsf -T 2h --max 1 --name lsf &&
    test_refused GPU lwj submit -g 3 true &&
    test_refused . lwj submit -T 1h true &&
    held=$(lwj submit --hold -g 2 -T 58m --gpu-model a100 true) &&
    later=$(lwj submit --after $held true) &&
    lwj workers pause &&
    ready=$(lwj submit true) &&
    lwj restart &&
    shows "^lsf +lsf +paused +0/2 +its user paused it; lwj workers resume lsf" &&
    lwj cancel $ready &&
    lwj workers resume lsf &&
    wait_until shows "no job that is ready waits" &&
    lwj cancel $held $later &&
    test ! -e lsf/calls
'

test_any_source

test_expect_success 'lwj start waits for a job that needs an allocation of two hosts, and then gives that back' '
    lines "lwj workers add --on lsf -T 10m --max 1 --size 2" \
        "lwj submit -N 2 -T 8m -O spread sh -c \"echo \\\$FLUX_NODE_ID\"" >script &&
    lwj start --rm sh script &&
    test_prints "0 1" eval "sort spread | xargs" &&
    nothing_is_left
'

test_expect_success 'a refusal is shown, and the job goes to another source; removing that lets it finish' '
    add_source -T 1h --max 1 --engine-arg=-q --engine-arg=none &&
    id=$(lwj submit gated other) &&
    wait_until shows "^lsf +lsf +backing-off .* none: No such queue" &&
    add_source -T 1h --max 1 &&
    await_gate other &&
    lwj workers remove lsf-2 2>err &&
    test_grep "may finish" err &&
    shows "^lsf-2 +lsf +removing" &&
    open_gate other &&
    lwj wait $id &&
    wait_until lacks_source lsf-2 &&
    nothing_is_left
'

test_expect_success ROOT,NAMESPACES 'nodes that cannot dial this host are named, with the way round' '
    with_python "exec unshare --net $(command -v python3) \"\$@\"" &&
    add_source -T 1h --max 1 &&
    id=$(lwj submit true) && test_when_finished "lwj cancel $id" &&
    wait_until shows "the nodes of lsf job [0-9]+ cannot dial this host .*127.0.0.1.* use lwj start --on lsf"
'

test_expect_success 'with --keep-local this host runs jobs too, and only the rest ask the engine' '
    add_source -T 1h --max 3 --cores 2 --keep-local --engine-arg=-H &&
    ids=$(lwj submit --array 1-6 gated local) &&
    await_gate local 4 &&
    wait_until shows "what it has asked for is enough for 2 ready jobs" &&
    wait_until allocations_are 1 &&
    open_gate local &&
    lwj wait $ids
'

test_expect_success 'a restored copy leaves the allocations and the jobs of the original alone' '
    add_source -T 10m --max 1 --cores 1 && on_worker=$(lwj submit gated copied) && on_engine=$(lwj submit --on lsf gated copied) &&
    await_gate copied 2 && await_state "$on_worker" running && await_state "$on_engine" running && lwj dump saved.tar &&
    lwj restore --state-dir copy saved.tar &&
    FLUX_URI= lwj start --state-dir copy sh -c "! lwj wait $on_worker $on_engine && lwj jobs $on_worker $on_engine" >listed &&
    test_equal 2 "$(grep -c "lost .*restored from a dump" listed)" && allocations_are 2 &&
    open_gate copied && lwj wait "$on_worker" "$on_engine"
'

test_done
