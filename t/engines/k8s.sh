# shellcheck shell=sh
#
# Start a private Kubernetes, or skip the file. pod.json is then a template for pods that have this lwj.

test_have_prereq ROOT,NAMESPACES || skip_engine 'a private Kubernetes needs root'
have_programs etcd kube-apiserver kube-scheduler kube-controller-manager kubelet kubectl \
    containerd runc /usr/lib/cni/bridge socat busybox openssl ip pgrep ||
    skip_engine 'Kubernetes is not installed'
python3 -c 'from importlib.util import find_spec; exit(not find_spec("kubernetes"))' ||
    skip_engine 'the k8s extra is not installed'
test "$(getconf _NPROCESSORS_ONLN)" -ge 2 || test_skip_all 'an instance of two pods needs two cores'
engine_up k8s-up K8S_UP_PORT

ADMIN=$KUBECONFIG
as_admin() { kubectl --kubeconfig "$ADMIN" "$@"; }
engine_is_idle() {
    test_prints '' as_admin get jobs -o name &&
        wait_until test_prints '' as_admin get pods -o name
}
engine_kill() { as_admin delete job "$1"; }

# The one image is busybox, so this Python and this lwj come from the host.
python3 - >pod.json <<'EOF'
import json, os, sys
wanted = {"/usr", sys.prefix, sys.base_prefix, os.environ["TEST_SCRATCH"], os.environ["TEST_DIR"], *sys.path}
folders = sorted(path for path in wanted if os.path.isdir(path))
folders = [path for path in folders if not any(path.startswith(f"{other}/") for other in folders)]
variables = {
    "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['TEST_DIR']}/bin:/usr/bin",
    "TEST_SCRATCH": os.environ["TEST_SCRATCH"],
}
container = {
    "env": [{"name": name, "value": value} for name, value in variables.items()],
    "volumeMounts": [{"name": f"v{n}", "mountPath": path} for n, path in enumerate(folders)],
}
volumes = [{"name": f"v{n}", "hostPath": {"path": path}} for n, path in enumerate(folders)]
print(json.dumps({"spec": {"containers": [container], "volumes": volumes}}))
EOF

# use_least_rights: from here on, lwj and kubectl have only what deploy/rbac.yaml gives.
use_least_rights() {
    as_admin apply -f "$TEST_SOURCE/deploy/rbac.yaml" &&
        token=$(as_admin create token lwj-submitter) &&
        sed "s/token: \"[^\"]*\"/token: \"$token\"/" "$ADMIN" >kubeconfig &&
        export KUBECONFIG="$PWD/kubeconfig" &&
        wait_until kubectl get jobs,nodes
}
