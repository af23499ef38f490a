#!/bin/sh
test_description='lwj dump, lwj restore and lwj purge'
. "$(dirname "$0")/harness.sh"
printf '[output]\nlimit = "64K"\n' >config.toml
test_under_lwj --state-dir state --config config.toml

ids() { lwj jobs --all --json >jobs.json && json_fields jobs.json id | tr -d '[]' | sort -n | xargs; }
in_copy() { lwj start --state-dir copy "$@"; }

test_expect_success 'setup: jobs that ended, run and wait' '
    kvs put a.b=1 && kvs link a.b alias &&
    lwj submit --wait seq 50000 &&
    test_expect_code 3 wreckrun sh -c "echo short; exit 3" &&
    lwj submit -c 4 gated work true && await_state 3 running &&
    lwj submit touch waited &&
    test_expect_code 1 lwj logs 1 >output 2>&1
'

test_expect_success 'a dump is private, and the instance runs on' '
    echo old >saved.tar &&
    lwj dump saved.tar && lwj dump saved.tgz && lwj dump - >piped.tar &&
    test_prints "600 600 600" eval "stat -c %a saved.tar saved.tgz piped.tar | xargs" &&
    gzip -t saved.tgz &&
    lwj restore --state-dir beside saved.tgz && lwj start --state-dir beside sh -c "! lwj wait 3" &&
    test_prints running field 3 state && ! process_is_gone "$(cat "$TEST_SCRATCH/work.arrived")" &&
    open_gate work && lwj wait 4 && rm waited
'

test_expect_success 'a restored instance has the keys, records, output and next id' '
    lwj restore --state-dir copy saved.tgz 2>said &&
    test_prints "" find copy -perm /077 &&
    test_prints "$(printf "1\n3\n5")" in_copy sh -c "kvs get alias lwj.2.exit_code; ! lwj wait 3 && lwj submit true" &&
    test_expect_code 1 in_copy lwj logs 1 >restored 2>&1 && test_cmp output restored &&
    test_prints short in_copy lwj logs 2
'

test_expect_success 'output of jobs that are newer than the store is not left for those that get their ids' '
    cp state/spool/1 state/spool/5 &&
    test_when_finished "rm state/spool/5" &&
    lwj dump - | lwj restore --state-dir overtaken - &&
    test_prints "0-63 1 1.more" eval "ls overtaken/spool | xargs"
'

test_expect_success 'no job runs twice for it, until its user says so' '
    test_grep "held 1 waiting job .*lwj release --all" said &&
    test_prints failed in_copy kvs get -j lwj.3.state &&
    test_line_count 1 work.arrived && test ! -e waited &&
    in_copy lwj release --all && test -e waited
'

test_expect_success 'a pipe restores into the default instance' '
    lwj dump - | FLUX_URI= lwj restore - &&
    test_when_finished "FLUX_URI= lwj stop --force" &&
    test_prints complete env FLUX_URI= kvs get -j lwj.4.state
'

test_expect_success 'a restore never replaces a store' '
    test_refused "holds a store already" lwj restore --state-dir copy saved.tar &&
    test_refused "in use by process" lwj restore --state-dir state saved.tar &&
    test_refused "running instance.*--state-dir" lwj restore saved.tar
'

test_expect_success 'a dump with one wrong bit is refused, and one of the last release is not' '
    python3 - <<-\END &&
	import tarfile
	def flip(source, target, place):
	    data = bytearray(open(source, "rb").read())
	    data[place] ^= 4
	    open(target, "wb").write(data)
	with tarfile.open("saved.tar") as saved, tarfile.open("old.tgz", "w|gz") as old:
	    flip("saved.tar", "flipped.tar", saved.getmember("spool/1").offset_data + 1000)
	    for member in saved.getmembers()[:-1]:
	        old.addfile(member, saved.extractfile(member))
	    old.addfile(tarfile.TarInfo("end-of-dump"))
	flip("old.tgz", "flipped.tgz", -8)
	END
    test_refused "no whole dump .its checksum is wrong" lwj restore --state-dir old flipped.tar &&
    test_refused "no whole dump .CRC check failed" lwj restore --state-dir old flipped.tgz &&
    lwj restore --state-dir old old.tgz
'

test_expect_success 'what is no whole dump is refused, and leaves no store' '
    head -c 20000 saved.tar >cut.tar && head -c 2000 saved.tgz >cut.tgz && : >empty &&
    tar cf other.tar output && tar cf unended.tar -C copy store.sqlite &&
    for file in cut.tar cut.tgz empty output other.tar unended.tar; do
        test_refused ".$file. is no whole dump" lwj restore --state-dir none $file || return 1
    done &&
    test_refused "absent: No such file" lwj restore --state-dir none absent &&
    test_prints owner ls none &&
    test_refused "cannot dump to .absent/file.: No such" lwj dump absent/file
'

test_expect_success 'purge must be told what, and spares active jobs' '
    test_prints 5 lwj submit --hold true &&
    test_refused "no jobs given.*--older-than" lwj purge &&
    test_refused "job 5 is submitted" lwj purge 5 &&
    test_refused "--keep takes" lwj purge --keep -1 &&
    test_prints "1 2 3 4 5" ids
'

test_expect_success 'purge by count frees records, keys and output' '
    kvs put lwj.1.note=mine &&
    test_prints "purged 0 jobs" lwj purge --keep 2 --older-than 1d &&
    test_prints "purged 2 jobs" lwj purge --keep 2 &&
    test_prints "3 4 5" ids &&
    test_must_fail kvs dir lwj.1 &&
    test_prints "" ls state/spool
'

test_expect_success 'purge by age; ids are not used again' '
    lwj cancel 5 &&
    test_prints "purged 3 jobs" lwj purge --older-than 0.001 &&
    test_prints 6 lwj submit --wait true
'

test_expect_success 'purging many gives the room back to the disk' '
    lwj submit --hold -J "$(printf %0200d 0)" --array 1-10000 true &&
    lwj cancel --all && lwj dump - >/dev/null &&
    test "$(stat -c %s state/store.sqlite)" -gt 2000000 &&
    test_prints "purged 10001 jobs" lwj purge --all &&
    test "$(stat -c %s state/store.sqlite)" -lt 200000
'

test_done
