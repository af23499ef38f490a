#!/bin/sh
test_description='jobs and instances on a real Kubernetes'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"
. "$TEST_DIR/engines/k8s.sh"
test_under_lwj --state-dir "$TEST_SCRATCH/home"

ENGINE=k8s CORES=0.25 TWO_GPUS=0,1 KILLED='(its Job|a pod) was deleted'
settings() {
    printf '%s\n' '[engines.k8s]' "pod-template = '$TEST_SCRATCH/pod.json'" "$@"
}
IMAGE="image = 'localhost/base:1'"
# pod_with PYTHON prints settings whose pod template has had its `spec` or `container` changed.
pod_with() {
    python3 -c "import json; spec = json.load(open('pod.json'))['spec']; container = spec['containers'][0]
$1
print(json.dumps({'spec': spec}))" >changed.json &&
        printf '%s\n' '[engines.k8s]' "$IMAGE" "pod-template = 'changed.json'"
}
settings "$IMAGE" "service-account = 'lwj-pods'" >config.toml
export LWJ_CONFIG="$TEST_SCRATCH/config.toml"

test_expect_success 'setup: lwj has no more rights than deploy/rbac.yaml gives' '
    use_least_rights &&
    wait_until as_admin auth can-i patch pods --as system:serviceaccount:default:lwj-pods &&
    test_must_fail kubectl get secrets
'

test_any_engine

test_expect_success 'a log that is rotated away takes output, which counts as lost, but never the result' '
    blocker=$(lwj submit --on k8s -c $CORES -g 4 gated rotation) && await_gate rotation &&
    id=$(lwj submit --on k8s -c $CORES -g 1 -O rotated echo taken) && tag=$(engine_id $id) &&
    broker=$(lwj getattr broker.pid) && kill -STOP $broker && test_when_finished "kill -CONT $broker" &&
    open_gate rotation &&
    wait_until test_prints 1 as_admin get job $tag -o "jsonpath={.status.succeeded}" &&
    find "$ENGINE_DIR" -path "*/log/pods/*$tag*.log" -exec truncate -s 0 {} + &&
    kill -CONT $broker && lwj wait $blocker &&
    test_expect_code 1 lwj wait $id &&
    field $id reason >reason && test_grep "^output: rotated: .*the engine did not keep it" reason &&
    test_expect_code 1 lwj logs $id
'

test_expect_success 'a job waits for busy GPUs with the reason of Kubernetes, and has the environment of the image' '
    blocker=$(lwj submit --on k8s -c $CORES -g 4 gated blocker) &&
    await_gate blocker &&
    id=$(SECRET=here lwj submit --on k8s -c $CORES -g 1 sh -c "echo \${SECRET-unset}") &&
    wait_until eval "lwj jobs $id | grep \"Unschedulable.*Insufficient nvidia.com/gpu\"" &&
    open_gate blocker &&
    lwj wait $blocker $id &&
    test_prints unset lwj logs $id
'

test_expect_success 'the folder of --cwd reaches the pod, and the variables of --env do so in a Secret' '
    id=$(lwj submit --on k8s -c $CORES --cwd /usr --env "TOKEN=hidden \$(HOME)" --grid seed=3 --env "SEED={{seed}}" \
        gated given sh -c "pwd; printenv TOKEN SEED") &&
    await_gate given && as_admin get jobs,pods -o json >manifests && test_grep ! hidden manifests &&
    open_gate given && lwj wait $id && test_prints "$(lines /usr "hidden \$(HOME)" 3)" lwj logs $id &&
    wait_until test_prints "" as_admin get secrets -o name
'

test_expect_success 'a job whose pod is deleted fails, and was not cancelled' '
    id=$(lwj submit --on k8s -c $CORES gated deleted) &&
    await_gate deleted &&
    as_admin delete pod -l "lwj/tag=$(engine_id $id)" &&
    ! lwj wait $id &&
    test_prints failed field $id state &&
    test_prints "k8s job $(engine_id $id) was ended by the engine: a pod was deleted" field $id reason
'

test_expect_success 'a job keeps its namespace when the user switches, and takes up new credentials' '
    cp kubeconfig changing &&
    id=$(cd home && KUBECONFIG=../changing lwj submit --on k8s -c $CORES --hold gated switched) &&
    kubectl --kubeconfig changing config set-context --current --namespace other &&
    lwj release $id &&
    await_gate switched &&
    await_state $id running &&
    as_admin delete serviceaccount lwj-submitter &&
    wait_until eval "! kubectl get jobs" &&
    as_admin create serviceaccount lwj-submitter &&
    token=$(as_admin create token lwj-submitter) &&
    kubectl config set-credentials admin --token "$token" &&
    wait_until kubectl get jobs &&
    kubectl --kubeconfig changing config set-credentials admin --token "$token" &&
    open_gate switched &&
    lwj wait $id &&
    nothing_is_left
'

test_expect_success 'a job whose volume is missing waits, and says so' '
    echo "spec: {containers: [{volumeMounts: [{name: v, mountPath: /v}]}],
        volumes: [{name: v, configMap: {name: absent}}]}" >volume.yaml &&
    printf "%s\n" "[engines.k8s]" "$IMAGE" "pod-template = \"volume.yaml\"" >volume.toml &&
    id=$(LWJ_CONFIG=volume.toml lwj submit --on k8s -c $CORES true) &&
    wait_until eval "lwj jobs $id | grep \"submitted.*FailedMount.*absent\"" &&
    lwj cancel $id &&
    await_state $id cancelled &&
    nothing_is_left
'

test_expect_success 'a job waits for a Secret that is made late' '
    pod_with "container[\"envFrom\"] = [{\"secretRef\": {\"name\": \"late\"}}]" >secret.toml &&
    id=$(LWJ_CONFIG=secret.toml lwj submit --on k8s -c $CORES printenv WORD) &&
    wait_until eval "lwj jobs $id | grep \"submitted.*CreateContainerConfigError.*late\"" &&
    as_admin create secret generic late --from-literal WORD=found &&
    lwj wait $id &&
    test_prints found lwj logs $id &&
    nothing_is_left
'

test_expect_success 'a proxy that comes first and never ends hides neither output nor exit code' '
    pod_with "container[\"name\"] = \"lwj\"; spec[\"terminationGracePeriodSeconds\"] = 1
spec[\"containers\"].insert(0, {\"name\": \"proxy\", \"image\": \"localhost/base:1\"})" >proxy.toml &&
    id=$(LWJ_CONFIG=proxy.toml lwj submit --on k8s -c $CORES sh -c "echo mine; gated proxy; exit 3") &&
    await_gate proxy &&
    test_prints "proxy lwj" as_admin get pods -o "jsonpath={.items[*].spec.containers[*].name}" &&
    open_gate proxy &&
    test_expect_code 3 lwj wait $id &&
    test_prints mine lwj logs $id &&
    nothing_is_left
'

# Kubernetes may say why a job waits before lwj can tell that it is for good.
fails_saying() {
    local pattern="$1"
    shift
    ! "$@" 2>err && grep -v ' is waiting: ' err >said && test_line_count 1 said && test_grep "$pattern" said
}

test_expect_success 'what Kubernetes refuses, or would never start, gives one line with its words' '
    fails_saying "would never start: .*Insufficient nvidia.com/gpu" wreckrun --on k8s -c $CORES -g 5 true &&
    settings "$IMAGE" "namespace = \"other\"" >other.toml &&
    fails_saying "Kubernetes refused: .*forbidden" env LWJ_CONFIG=other.toml wreckrun --on k8s true &&
    settings "$IMAGE" "service-account = \"none\"" >other.toml &&
    fails_saying "would never start: .*\"none\" not found" env LWJ_CONFIG=other.toml wreckrun --on k8s true &&
    settings "$IMAGE" "python = \"no-python\"" >other.toml &&
    fails_saying "lwj is not installed .*no-python" env LWJ_CONFIG=other.toml wreckrun --on k8s -c $CORES true &&
    nothing_is_left
'

test_expect_success 'an image that cannot be pulled fails its job once the time for retries is over' '
    settings "image = \"localhost/absent:1\"" "retry-timeout = 1" >other.toml &&
    fails_saying "would never start: .*ImagePull.*absent.*retry-timeout" \
        env LWJ_CONFIG=other.toml wreckrun --on k8s -c $CORES true &&
    nothing_is_left
'

test_expect_success 'a cluster that is down or not set up gives one line' '
    test_refused "no Kubernetes cluster is set up in /no/config" env KUBECONFIG=/no/config wreckrun --on k8s true &&
    "$TEST_DIR/engines/k8s-up" --down "$ENGINE_DIR" &&
    test_refused "cannot reach Kubernetes at https://127.0.0.1" wreckrun --on k8s true
'

test_done
