#!/bin/sh
test_description='settings, and what would be sent to an engine; no engine is needed'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2

export LWJ_SITE_CONFIG="$TEST_SCRATCH/site.toml" LWJ_CONFIG="$TEST_SCRATCH/user.toml"

# settings SITE USER: the two files, with \n between lines. They last for one test.
settings() {
    printf '%b\n' "$1" >site.toml
    printf '%b\n' "$2" >user.toml
    test_when_finished 'rm -f site.toml user.toml'
}

# in_manifest EXPRESSION: its value in Python, of the `job` in the file manifest, its `pod` and `container`.
in_manifest() {
    python3 -c 'import json, sys
job = json.load(open("manifest"))
pod = job["spec"]["template"]["spec"]
container = pod["containers"][0]
print(eval(sys.argv[1]))' "$1"
}

test_expect_success 'a dry run for Slurm has GPU arguments only for a job that wants GPUs, and records nothing' '
    wreckrun --on slurm --dry-run -n 2 -g 4 -c 2 --mem 3G -T 10m -J fit --engine-arg=-pgpu true >out &&
    test_grep "^sbatch --job-name=fit --ntasks=2 --cpus-per-task=2 --mem-per-cpu=1536M --time=11 --gpus=8 --gpus-per-task=4 -pgpu --parsable" out &&
    lwj submit --on slurm --dry-run true >out &&
    test_grep "^sbatch --job-name=lwj-[^ ]* --ntasks=1 --cpus-per-task=1 --parsable" out &&
    test_refused "no job yet" lwj last
'

test_expect_success 'a dry run for LSF asks for exclusive GPUs, and drops a flag with its unset value' '
    wreckrun --on lsf --dry-run -N 2 -n 4 -g 1 -J "a[1]" true >out &&
    test_grep "^bsub -J a_1_ -n 4 -R .span\[ptile=2\]. -gpu num=2/host:mode=shared:j_exclusive=yes -cwd" out
'

test_expect_success 'a site replaces the templates, and values go in once, as text' '
    settings "[engines.slurm]\narguments = [\"-J\", \"{{name}}\"]\ngpu-arguments = [\"--gpus-per-node={{gpus-per-node}}\"]" "" &&
    lwj compat flux wreckrun --on slurm --dry-run -N 2 -t 2 -g 1 -J "{{ngpus}} \$(id)" true >out &&
    test_grep "^sbatch -J .\{\{ngpus\}\} \\$\(id\). --gpus-per-node=2 --parsable" out
'

test_expect_success 'a manifest is an Indexed Job with GPU limits, and without the environment' '
    SECRET=hidden wreckrun --on k8s --dry-run -N 2 -g 4 echo "\$(HOME)" >manifest &&
    test_prints "Indexed 2" in_manifest "\"%(completionMode)s %(completions)d\" % job[\"spec\"]" &&
    test_grep "\"nvidia.com/gpu\": \"4\"" manifest &&
    test_prints "lwj:$(lwj --version | cut -d" " -f2)" in_manifest "container[\"image\"]" &&
    test_grep "[$][$][(]HOME[)]" manifest &&
    test_grep ! "hidden|$TEST_SCRATCH" manifest &&
    wreckrun --on k8s --dry-run true >manifest &&
    test_grep ! /gpu manifest
'

test_expect_success 'the settings of Kubernetes lie over a pod template, and --gpu-provider over them' '
    printf "\357\273\277{\"spec\": {\"priorityClassName\": \"low\",\r\n \"containers\": [{\"image\": \"own\"}]}}" >pod.json &&
    settings "[engines.k8s]\ngpu-provider = \"amd.com\"\nnamespace = \"lab\"\npod-template = \"pod.json\"" \
        "[engines.k8s]\nservice-account = \"me\"\nnode-selector = {\"a.b/c\" = \"d\"}" &&
    (cd / && wreckrun --on k8s --dry-run -g 1 true) >manifest &&
    test_prints "lab own me d low" in_manifest "\" \".join([job[\"metadata\"][\"namespace\"], container[\"image\"],
        pod[\"serviceAccountName\"], pod[\"nodeSelector\"][\"a.b/c\"], pod[\"priorityClassName\"]])" &&
    test_grep "\"amd.com/gpu\": \"1\"" manifest &&
    wreckrun --on k8s --dry-run -g 1 --gpu-provider intel.com true >manifest &&
    test_grep "\"intel.com/gpu\": \"1\"" manifest &&
    echo "[]" >pod.json &&
    test_refused "pod.json.* is no pod template" wreckrun --on k8s --dry-run true
'

test_expect_success 'lwj start --on asks for one allocation' '
    lwj start --on slurm --size 2 --gpus 4 -T 1h --dry-run true >out &&
    test_grep "--ntasks=2 --nodes=2 --ntasks-per-node=1 --cpus-per-task=4 --time=60 --gpus=8 " out
'

test_expect_success 'bad requests for an engine are refused in one line' '
    test_refused "one of slurm, k8s, lsf" wreckrun --on pbs true &&
    test_refused "whole GPUs, not a share" wreckrun --on slurm --dry-run -g 0.5 true &&
    test_refused "whole GPUs, not a share" wreckrun --on k8s --dry-run --gpu-mem 1G true &&
    test_refused "--pty works only in this instance" wreckrun --on lsf --dry-run --pty true &&
    test_refused "no command line for --engine-arg" wreckrun --on k8s --dry-run --engine-arg=-p true &&
    test_refused "could not follow .*--array=1-2" wreckrun --on slurm --dry-run --engine-arg=--array=1-2 true &&
    test_refused "could not follow .*-K" lwj start --on lsf --dry-run --engine-arg=-K true &&
    test_refused "is no domain" wreckrun --on k8s --dry-run --gpu-provider a/b true &&
    test_refused "add --on ENGINE" wreckrun --engine-arg=-pgpu true &&
    test_refused "add --on ENGINE" lwj start -T 1h true &&
    test_refused "give a command" lwj start --on k8s &&
    test_refused "there is no sbatch on the PATH" env PATH=/nonexistent "$(command -v wreckrun)" --on slurm true
'

test_expect_success 'an unknown template name or setting is named, with its file' '
    settings "[engines.lsf]\ngpu-arguments = [\"{{ngpu}}\"]" "" &&
    test_refused "site.toml: unknown name .ngpu.*did you mean ngpus" wreckrun --on lsf --dry-run true &&
    settings "" "[engines.k8s]\n\nimag = \"x\"" &&
    test_refused "user.toml, line 3: unknown setting.*did you mean engines.k8s.image" lwj config
'

test_expect_success 'a flag lies over the defaults of the user, and those over the defaults of the site' '
    settings "[defaults]\ngpus-per-task = 1\nname = \"site\"" "[defaults]\nname = \"user\"" &&
    test_prints 0 wreckrun printenv CUDA_VISIBLE_DEVICES &&
    test_prints "" wreckrun -g 0 printenv CUDA_VISIBLE_DEVICES &&
    wreckrun --on slurm --dry-run true >out &&
    test_grep "--job-name=user .*--gpus=1 " out &&
    wreckrun --on slurm --dry-run -g 0 -J flag true >out &&
    test_grep "--job-name=flag " out &&
    test_grep ! --gpus out
'

test_expect_success 'a default engine yields to --on local, and does not hold inside an allocation' '
    settings "" "[defaults]\non = \"k8s\"" &&
    wreckrun --dry-run true >manifest &&
    test_prints Job in_manifest "job[\"kind\"]" &&
    test_prints here wreckrun --on local echo here &&
    test_refused "engine is fixed" kvs put --json "lwj.$(lwj last).on=\"lsf\"" &&
    env LWJ_ALLOCATION_END= lwj start wreckrun --dry-run true >plan && test_grep "^# 1 job with" plan
'

test_expect_success 'a job too long for the allocation stays queued if a later one can resume it' '
    test_expect_code 1 env LWJ_ALLOCATION_END=+600 lwj start --state-dir kept lwj submit -T 1h touch ran &&
    test ! -e ran &&
    lwj start --state-dir kept true &&
    test -e ran
'

test_expect_success 'otherwise it fails once it is too late, and nobody waits for it' '
    test_expect_code 1 env LWJ_ALLOCATION_END=+602 lwj start "lwj drain 0 && wreckrun -T 10m true" 2>err &&
    test_grep "(job 1|cannot run): its walltime would pass the end of the allocation" err
'

test_expect_success 'a site that turns GPUs off refuses them on every path, whatever the user says' '
    settings "[gpus]\nenabled = false" "[gpus]\nenabled = true" &&
    ban="turned off by .gpus. enabled = false in $TEST_SCRATCH/site.toml" &&
    test_refused "$ban" wreckrun -g 1 true &&
    test_refused "$ban" wreckrun -I -g 1 true &&
    test_refused "$ban" lwj submit --gpu-mem 1G true &&
    test_refused "$ban" lwj cron add -J nightly --schedule R//P1D -g 1 true &&
    for engine in slurm k8s lsf; do
        test_refused "$ban" wreckrun --on $engine --dry-run -g 1 true &&
        test_refused "$ban" lwj start --on $engine --dry-run --gpus 1 true || return 1
    done &&
    wreckrun true
'

test_expect_success 'lwj config shows each setting and where it came from' '
    settings "[gpus]\nenabled = false\nmax = 4" "[gpus]\nenabled = true\nmax = 2\n[defaults]\nmem = \"2G\"" &&
    lwj config >out &&
    test_grep "^gpus.enabled +/.*/site.toml +false" out &&
    test_grep "^gpus.max +/.*/user.toml +2" out &&
    test_grep "^defaults.mem +/.*/user.toml +\"2G\"" out &&
    test_grep "^engines.k8s.gpu-provider +built-in +\"nvidia.com\"" out &&
    lwj config --json gpus.max >out &&
    test_prints "[{\"value\": 2, \"origin\": \"$LWJ_CONFIG\"}]" json_fields out gpus.max &&
    test_refused "did you mean gpus.max" lwj config gpus.mx
'

test_done
