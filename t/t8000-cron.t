#!/bin/sh
test_description='Cron and dependent jobs, from the command line'
. "$(dirname "$0")/harness.sh"

printf '[cron]\nretry-delay = 0\n' >cron.toml
start() {
	FLUX_URI=$(lwj start --detach --cores 4 --gpus 2 --state-dir state --config cron.toml) &&
	export FLUX_URI
}
start
test_at_exit 'lwj stop --force'

NEVER=R/2200-01-01T00:00:00Z/P1D

# cron_field NAME FIELD prints a field of a cron job.
cron_field() {
	lwj cron list --json |
	python3 -c 'import json, sys; print({j["name"]: j for j in json.load(sys.stdin)}[sys.argv[1]][sys.argv[2]])' "$@"
}
field_is() {
	test "$(cron_field "$1" "$2")" = "$3"
}

test_expect_success 'a run is an ordinary job with its options and the CHRONOS variables' '
	lwj cron add --name nightly.v2 --schedule $NEVER -g 2 \
		sh -c "echo \$CHRONOS_JOB_NAME \$CHRONOS_JOB_RUN_ATTEMPT \$CUDA_VISIBLE_DEVICES \$1" sh &&
	id=$(lwj cron run nightly.v2 "a;b") &&
	test_prints "nightly.v2 0 0,1 a;b" lwj attach $id &&
	test_prints 2 kvs get lwj.$id.ngpus &&
	test_prints 1 cron_field nightly.v2 successCount &&
	TZ=EST5 lwj cron list >listed &&
	test_grep "2199-12-31 19:00:00 EST" listed &&
	test_grep "^nightly.v2 +$NEVER .* idle +success +1 +0 +$id " listed
'
test_expect_success 'an interval runs n times, and its child after each' '
	lwj cron add --name thrice --schedule $NEVER true &&
	lwj cron add --name child --parents thrice true &&
	lwj cron add --replace --name thrice --schedule R3//PT0.05S true &&
	wait_until field_is thrice disabled True &&
	test_prints 3 cron_field thrice successCount &&
	wait_until field_is child state idle &&
	test_prints success cron_field child status
'
test_expect_success 'a failure is retried, and counted once' '
	lwj cron add --name flaky --schedule R1//P1D --retries 2 sh -c "echo \$CHRONOS_JOB_RUN_ATTEMPT >>attempts; false" &&
	wait_until field_is flaky errorCount 1 &&
	test_prints "0 1 2" paste -sd " " attempts
'
test_expect_success 'add retries only when asked, and import as Chronos does' '
	lwj cron add --name once --schedule R1//P1D sh -c "echo >>once; false" &&
	wait_until field_is once errorCount 1 && test_line_count 1 once &&
	echo "{\"name\": \"once\", \"command\": \"true\", \"schedule\": \"$NEVER\"}" | lwj cron import - &&
	test_prints 2 cron_field once retries && lwj cron remove once
'
test_expect_success 'the same definition changes nothing, and another needs --replace' '
	add() { lwj cron add --name same --schedule R/2021-03-01T02:00:00Z/P100Y "$@"; } &&
	add printenv HOME && wait_until field_is same successCount 1 && lwj cron list --json >before &&
	add printenv HOME 2>err && test_must_be_empty err &&
	add --replace printenv HOME &&
	HOME=/other add printenv HOME 2>err && test_grep "keeps the environment.*--replace" err &&
	test_refused "differs in its command, priority; add --replace" add --priority 1 true &&
	lwj cron list --json >after && test_cmp before after &&
	HOME=/other add --replace printenv HOME && test_prints /other lwj attach $(lwj cron run same) &&
	lwj cron remove same
'
test_expect_success 'removing a parent along with its child does not run the child' '
	for name in left right; do lwj cron add --name $name --schedule $NEVER true || return 1; done &&
	lwj cron add --name both --parents left,right true &&
	id=$(lwj cron run left) && lwj wait $id &&
	lwj cron remove right both left && test_prints $id lwj last
'
test_expect_success 'runs do not overlap, and removing cancels the one under way' '
	lwj cron add --name slow --schedule $NEVER gated slow &&
	id=$(lwj cron run slow) &&
	await_gate slow &&
	test_refused "under way as job $id" lwj cron run slow &&
	lwj cron remove slow &&
	test_expect_code 143 lwj wait $id &&
	test_refused "no cron job" lwj cron run slow
'
test_expect_success 'a cron line follows its zone' '
	lwj cron add --name tokyo --schedule "0 9 1 1 *" --time-zone Asia/Tokyo true &&
	due=$(cron_field tokyo due) &&
	test_prints "01-01 00:00" date -u -d @$due "+%m-%d %H:%M" &&
	lwj cron remove tokyo
'
test_expect_success 'without a zone it follows the local one, or warns if that has no name' '
	TZ=Asia/Tokyo lwj cron add --name local --schedule @annually true 2>err && test_must_be_empty err &&
	test_prints "12-31 15:00" date -u -d @$(cron_field local due) "+%m-%d %H:%M" &&
	TZ=UTC0 lwj cron add --replace --name local --schedule @annually true 2>err && test_must_be_empty err &&
	TZ=XYZ5 lwj cron add --replace --name local --schedule @annually true 2>err && test_grep "in UTC; give --time-zone" err &&
	test_prints "01-01 00:00" date -u -d @$(cron_field local due) "+%m-%d %H:%M" &&
	lwj cron remove local
'
test_expect_success 'import takes Chronos files in any order and encoding' '
	printf "\357\273\277{\"name\": \"second\", \"parents\": [\"first\"], \"command\": \"echo \$A >second\",\r\n" >b.json &&
	printf "\"environmentVariables\": [{\"name\": \"A\", \"value\": \"b\"}]}" >>b.json &&
	echo "[{\"name\": \"first\", \"schedule\": \"$NEVER\", \"command\": \"true\", \"cpus\": \"0.5\"}]" >a.json &&
	lwj cron import b.json a.json &&
	id=$(lwj cron run first) &&
	wait_until field_is second successCount 1 &&
	test_prints b cat second &&
	test_prints 0.5 kvs get lwj.$id.ncores
'
# imported_prints OUTPUT MEMBERS [ARGUMENT...] imports a job with these members of JSON, and runs it.
imported_prints() {
	local output="$1" id &&
	printf '{"name": "argv", "schedule": "%s", %s}' "$NEVER" "$2" >argv.json &&
	shift 2 &&
	lwj cron import argv.json &&
	id=$(lwj cron run argv "$@") &&
	lwj wait "$id" &&
	test_prints "$output" lwj logs "$id" &&
	lwj cron remove argv
}
test_expect_success 'under a shell, an imported job ignores its arguments, but not those of a run' '
	imported_prints "a" "\"command\": \"echo a\", \"arguments\": [\"b\"]" &&
	imported_prints "a c" "\"command\": \"echo a\", \"arguments\": [\"b\"]" c
'
test_expect_success 'with no shell, the arguments of an imported job are its whole argv' '
	echo "echo read" >startup &&
	export BASH_ENV=$PWD/startup &&
	imported_prints "\$a c" "\"shell\": false, \"command\": \"echo\", \"arguments\": [\"echo\", \"\$a\"]" c &&
	imported_prints "c" "\"shell\": false, \"command\": \"echo\"" c &&
	imported_prints "my \$name" "\"shell\": false, \"command\": \"/bin/sh\",
		\"arguments\": [\"my \$name\", \"-c\", \"echo \$0\"]" &&
	unset BASH_ENV
'
test_expect_success 'a job that the last release stored keeps its command, also when its listing is imported' '
	for stored in "{cmdline = {\"/bin/sh\", \"-c\", \"echo a\"}}, chronos = {" \
		"{cmdline = {\"echo\", \"a\"}}, chronos = {shell = false,"; do
		lwj lua -e "assert(require(\"flux\").new():rpc(\"cron.define\", {definition = {name = \"argv\",
			schedule = \"$NEVER\", fields = $stored command = \"echo\", arguments = {\"a\"}}}}))" &&
		id=$(lwj cron run argv) && lwj wait $id && test_prints a lwj logs $id &&
		listed=$(lwj cron list --json | python3 -c "import json, sys
print(*(json.dumps(job)[1:-1] for job in json.load(sys.stdin) if job[\"name\"] == \"argv\"))") &&
		imported_prints a "$listed" || return 1
	done
'
test_expect_success 'bad input is refused by name and changes nothing' '
	lwj cron list --json >before &&
	test_refused "needs a name" lwj cron add --schedule $NEVER true &&
	test_refused "name takes .*a b" lwj cron add --name "a b" --schedule $NEVER true &&
	test_refused "bad schedule .soon" lwj cron add --name x --schedule soon true &&
	test_refused "time-zone .*Mars" lwj cron add --name x --schedule $NEVER --time-zone Mars/Base true &&
	test_refused "either a schedule or parents" lwj cron add --name x true &&
	test_refused "nobody" lwj cron add --name x --parents nobody true &&
	test_refused "cycle" lwj cron add --name first --parents second true &&
	test_refused "GPUs" lwj cron add --name x --schedule $NEVER -g 3 true &&
	test_refused "unknown option .--after" lwj cron add --name x --schedule $NEVER --after 1 true &&
	test_refused "nobody" lwj cron remove first nobody &&
	echo "{\"name\": \"x\", \"command\": \"true\", \"container\": {\"image\": \"a\"}}" >c.json &&
	test_refused "c.json: container" lwj cron import a.json c.json &&
	echo "{" >c.json &&
	test_refused "c.json: .*JSON" lwj cron import c.json &&
	for bad in "\"schedule\": \"soon\"" "\"parents\": [\"nobody\"]" "\"gpus\": 3"; do
		echo "[{\"name\": \"good\", \"command\": \"true\"}, {\"name\": \"x\", \"command\": \"true\", $bad}]" >c.json &&
		test_refused "c.json: x: " lwj cron import c.json || return 1
	done &&
	echo "[{\"name\": \"good\", \"command\": \"true\"}, {\"name\": \"first\", \"command\": \"false\"}]" >c.json &&
	test_refused "c.json: job 2 of 2: a.json has another job with the name first" lwj cron import a.json c.json &&
	echo "[{\"name\": \"good\", \"command\": \"true\"}, {\"name\": \"first\", \"command\": \"true\", \"parents\": [\"second\"]}]" >c.json &&
	test_refused "cycle" lwj cron import c.json &&
	lwj cron list --json >after &&
	test_cmp before after
'
test_expect_success 'a run that ends as it is submitted, or has lost its environment, counts as failed' '
	failed=$(lwj submit false) && test_must_fail lwj wait $failed &&
	lwj lua -e "assert(require(\"flux\").new():rpc(\"cron.define\", {definition = {name = \"doomed\",
		schedule = \"R1//P1D\", retries = 0, fields = {cmdline = {\"true\"}, after = $failed}}}))" &&
	wait_until field_is doomed errorCount 1 && test_prints idle cron_field doomed state &&
	MARK=own lwj cron add --replace --name doomed --schedule $NEVER true &&
	key=$(lwj compat flux kvs dir cron.environs | grep "\"MARK\"" | cut -d " " -f 1) && kvs put $key=junk &&
	test_refused "has failed" lwj cron run doomed && lwj dmesg >log && test_grep "define it again" log &&
	MARK=own lwj cron add --replace --name doomed --schedule $NEVER true &&
	lwj wait $(lwj cron run doomed) && lwj cron remove doomed
'
test_expect_success 'a run that is killed at its time limit is neither retried nor counted' '
	lwj cron add --name late --schedule $NEVER -T 1 gated never &&
	id=$(lwj cron run late) && test_expect_code 143 lwj wait $id &&
	test_prints "idle 0 $id" echo $(cron_field late state) $(cron_field late errorCount) $(cron_field late job) &&
	lwj cron remove late
'
test_expect_success "the site's settings of whoever defined it hold for each run" '
	LWJ_SITE_CONFIG=site.toml lwj cron add --name gpu --schedule $NEVER --retries 0 -g 1 true &&
	printf "[gpus]\nenabled = false\n" >site.toml &&
	test_refused "has failed" lwj cron run gpu && lwj cron remove gpu
'
test_expect_success 'a listing of several pages has each cron job once, and outlives the purge of their runs' '
	seq -f "many%03g" 450 >names &&
	sed "s|.*|{\"name\": \"&\", \"command\": \"true\", \"schedule\": \"$NEVER\"}|" names | paste -sd , | sed "s/.*/[&]/" >many.json &&
	lwj cron import many.json >/dev/null &&
	id=$(lwj cron run many001) && lwj wait $id && lwj purge $id &&
	lwj cron list | grep -o "^many[0-9]*" >listed && test_cmp names listed &&
	lwj cron remove $(cat names) && lwj wait $(lwj submit true)
'
test_expect_success 'definitions and counters outlive a restart, which runs nothing again' '
	lwj cron list --json >before &&
	last=$(lwj last) &&
	lwj stop &&
	start &&
	lwj cron list --json >after &&
	test_cmp before after &&
	test_prints $last lwj last &&
	lwj wait $(lwj cron run first) &&
	wait_until field_is second successCount 2
'
test_expect_success 'removing the last cron job leaves no environment behind' '
	lwj cron remove nightly.v2 thrice child flaky first second &&
	kvs dir -R -d cron >left &&
	test_line_count 2 left
'
test_expect_success 'the default instance stays up while it has a cron job, and no longer' '
	printf "[instance]\nidle-timeout = 1\n" >idle.toml &&
	(
		unset FLUX_URI &&
		export LWJ_CONFIG=$PWD/idle.toml &&
		lwj cron add --name tick --schedule R//PT3S sh -c "echo >>ticks" &&
		wait_until sh -c "test \$(cat ticks | wc -l) -ge 2" &&
		broker=$(lwj getattr broker.pid) &&
		lwj cron remove tick &&
		wait_until process_is_gone $broker
	)
'

test_done
