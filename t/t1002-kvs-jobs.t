#!/bin/sh
test_description='kvs: jobs as keys'
. "$(dirname "$0")/harness.sh"
test_under_lwj --cores 2 --gpus 8

test_expect_success 'a record is a directory of JSON values' '
    wreckrun -n 2 -g 4 true &&
    test_prints "$(lines 8 4 \"complete\")" kvs get lwj.1.ngpus lwj.1.opts.gpus-per-task lwj.1.state &&
    test_prints "$(lines gpus-per-task ntasks tasks-per-node)" kvs ls -1 lwj.1.opts &&
    kvs dir -R lwj >all && test_grep "^lwj.1.cmdline = \[\"true\"\]$" all &&
    test_prints "$(lines lwj lwj-complete)" kvs ls -1 &&
    test_refused "No such file" kvs get lwj.01.state &&
    test_refused "No such file" kvs get lwj.99999999999999999999.state
'

test_expect_success 'an ended job, a failed one too, is linked under lwj-complete' '
    test_expect_code 127 wreckrun no-such-command &&
    kvs dir -R lwj-complete >links && test_line_count 2 links &&
    test_grep "^lwj-complete\.[0-9]+\.2 -> lwj\.2$" links &&
    link=$(sed -n "s/ -> lwj.1$//p" links) && test_prints 8 kvs get "$link.ngpus" &&
    test_refused "goes with its job" kvs unlink "$link"
'

test_expect_success 'other keys in a record are stored as usual' '
    kvs put lwj.1.notes.loss=0.25 lwj.1.opts.mine=1 lwj.note=hi &&
    test_prints "$(lines 0.25 1 2)" kvs get lwj.1.notes.loss lwj.1.opts.mine lwj.1.opts.ntasks &&
    test_prints "$(lines 1 2 note)" kvs ls -1 lwj &&
    kvs unlink -R lwj.1.notes && test_must_fail kvs get lwj.1.notes.loss
'

test_expect_success 'writing a field checks it and changes the job' '
    kvs put -j lwj.1.name=renamed && lwj info 1 >info && test_grep renamed info &&
    test_refused "walltime takes a time" kvs put lwj.1.extra=1 lwj.2.name=no lwj.1.walltime=soon &&
    test_must_fail kvs get lwj.1.extra && test_must_fail kvs get lwj.2.name &&
    test_refused "too large" kvs put "lwj.1.R_lite=[{\"rank\": 0, \"x\": 99999999999999999999999}]" &&
    test_refused "takes a JSON array" kvs put "lwj.1.R_lite=[{\"rank\": 0, \"x\": \"\\ud800\"}]" &&
    test_refused "must look like" kvs put "lwj.1.R_lite=[{\"rank\": 1e999}]" &&
    test_refused "only the broker writes it" kvs put -j lwj.1.state=running &&
    test_refused "write it whole" kvs put lwj.1.cmdline.0=x &&
    test_refused "cannot be removed" kvs unlink lwj.1.ntasks &&
    test_refused "records; choose another key" kvs put -f lwj.1=x &&
    test_refused "records; choose another key" kvs mkdir -f lwj
'

test_expect_success 'a waiting job runs as its record was changed' '
    first=$(lwj submit -c 2 gated first) && await_state $first running &&
    second=$(lwj submit printenv CUDA_VISIBLE_DEVICES) &&
    test_refused "9 GPUs" kvs put lwj.$second.ngpus=9 &&
    kvs put lwj.$second.ngpus=3 && test_prints 3 kvs get lwj.$second.opts.gpus-per-task &&
    test_refused "has been started" kvs put lwj.$first.ngpus=1
'

test_expect_success 'an active job cannot be removed' '
    test_refused "the job is running" kvs unlink -R lwj.1 lwj.$first &&
    test_refused "cancel it or wait" kvs unlink -R lwj && test_prints 8 kvs get lwj.1.ngpus &&
    open_gate first && test_prints 0,1,2 lwj attach $second
'

test_expect_success 'removing an ended job purges it, and its id is not used again' '
    kvs copy lwj.1 kept && kvs unlink -R lwj.1 && test_prints 8 kvs get kept.ngpus &&
    test_must_fail lwj info 1 && test_must_fail kvs ls lwj.1 &&
    kvs unlink -R lwj lwj-complete && test_prints "" kvs ls lwj &&
    test_prints $((second + 1)) lwj submit --wait true
'

test_expect_success 'keys, the version and job ids outlive a restart' '
    lwj start --state-dir state sh -c "kvs put a.b=1 && kvs link a to && wreckrun true" &&
    test_prints "$(lines 1 2 \"complete\" 2)" \
        lwj start --state-dir state sh -c "kvs get to.b && kvs version && kvs get lwj.1.state && lwj submit true"
'

test_expect_success 'what would hold up the instance for long is refused' '
    ids=$(lwj submit --hold --array 1-60000 true) && test_when_finished "lwj cancel $ids" &&
    test_refused "more than the 150000 keys.*lwj dump" kvs copy lwj backup &&
    test_refused "more than 50000 jobs; use lwj purge" kvs unlink -R lwj
'

test_done
