#!/bin/sh
test_description='allocations that follow the queue, on a real Kubernetes'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"
. "$TEST_DIR/engines/workers.sh"
. "$TEST_DIR/engines/k8s.sh"

lines '[instance]' "interface = 'cni0'" \
    '[engines.k8s]' "image = 'localhost/base:1'" "pod-template = 'pod.json'" >config.toml
export LWJ_CONFIG="$TEST_SCRATCH/config.toml"

# The cluster has no route out, so the broker runs in its network, where the pods can dial it.
first=$(pgrep -P "$(cut -d' ' -f1 "$ENGINE_DIR/pid")")
FLUX_URI=$(nsenter --net --target "$(pgrep -P "$first" -f -- --daemons)" lwj start --detach --rm) || exit 1
export FLUX_URI
test_at_exit 'lwj stop --force'

ENGINE=k8s
engine_ids() { as_admin get jobs -o 'jsonpath={range .items[*]}{.metadata.name}{"\n"}{end}'; }
engine_shows() { as_admin get jobs,pods -o json; }
invitation_of() { as_admin get secret "$1" -o 'jsonpath={.data.invitation}' | base64 -d; }

test_expect_success 'setup: lwj has no more rights than deploy/rbac.yaml gives' '
    use_least_rights &&
    test_must_fail kubectl get secrets
'

test_expect_success 'what Kubernetes refuses, lwj workers add refuses with its words' '
    sed "s/\"volumes\"/\"volums\"/" pod.json >wrong.json && sed s/pod.json/wrong.json/ config.toml >wrong.toml &&
    test_refused "Kubernetes refused: .*volums" env LWJ_CONFIG=wrong.toml lwj workers add --on k8s -T 1h --max 1 &&
    test_refused "no command line" lwj workers add --on k8s -T 1h --max 1 --engine-arg=-p &&
    lacks_source k8s && nothing_is_left
'

test_any_source

test_expect_success 'a job spans the pods of an allocation, in the environment of the image; no Secret stays' '
    add_source -T 10m --max 1 --size 2 &&
    SECRET=here wreckrun -N 2 sh -c "echo \$PWD \${SECRET-unset}" >out &&
    test_prints "/ unset / unset" xargs <out &&
    lwj workers remove k8s &&
    wait_until nothing_is_left &&
    wait_until test_prints "" as_admin get secrets -o name
'

test_done
