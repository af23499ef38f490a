#!/bin/sh
test_description='several Unix users share a box: fair share, preemption, memory, and what they see of each other'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/fake_nvml.sh"
fake_gpus '80 0 H100' '80 0 H100' '80 0 H100' '80 0 H100' '80 0 H100' '80 0 H100' '80 0 H100' '80 0 H100'
ANN=61001 BOB=61002

# as UID CMD...: in that user's instance. They may read all that root may, for lwj may be installed anywhere.
as() {
    local uid="$1" home="$PWD/$1"
    shift
    setpriv --reuid "$uid" --regid "$uid" --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search \
        env HOME="$home" TMPDIR="$home" LWJ_STATE_DIR="$home/state" LWJ_RUNTIME_DIR="$home" \
        FLUX_URI="$(cat "$home/uri" 2>/dev/null)" "$@"
}
as $ANN true 2>/dev/null || test_skip_all 'it takes root to act as other users'
ann() { as $ANN "$@"; }
bob() { as $BOB "$@"; }

chmod 711 .. && chmod 777 . && chmod 1777 "$LWJ_LOCK_DIR" && umask 000
for uid in $ANN $BOB; do
    install -d -m 700 -o "$uid" "$uid" && echo 'gpus.preempt-after = 0' >"$uid"/settings.toml &&
        uri=$(as "$uid" lwj start --detach --cores 16 --config "$uid"/settings.toml) && echo "$uri" >"$uid"/uri || exit 1
    test_at_exit "as $uid lwj stop --force 2>/dev/null"
done

# holdings: each user's uid, GPUs and waiting jobs.
holdings() { bob lwj jobs --all-users --json >users.json && json_fields users.json uid ngpus waiting | xargs; }
await_holdings() { wait_until test_prints "$1" holdings; }
clear_box() { ann lwj cancel --all && bob lwj cancel --all && await_holdings ""; }
reason() { as "$1" kvs get -j "lwj.$2.reason" | grep -E "$3"; }

test_expect_success 'long jobs get half of the box from a sweep of short ones, and no more' '
    ann lwj submit --array 1-100000 -g 1 sh -c "echo >>short && sleep 0.3" &&
    wait_until test -s short &&
    bob lwj submit --array 1-20 -g 1 gated long &&
    await_gate long 4 &&
    : >short && wait_until awk "END { exit NR < 40 }" short &&
    # Give or take one.
    test "$(wc -l <long.arrived)" -le 5 &&
    bob lwj cancel --all
'

test_expect_success 'a job of all GPUs gets its turn in the middle of that sweep' '
    bob wreckrun -g 8 true &&
    clear_box
'

test_expect_success 'users see what the others hold and when it will be free, but no command or name' '
    ann lwj submit -J secret --array 1-5 -g 2 -T 2h gated seen &&
    await_gate seen 4 &&
    ids=$(bob lwj submit --array 1-2 -g 1 true) &&
    await_holdings "[$ANN, 8, 1] [$BOB, 0, 2]" &&
    bob lwj jobs --all-users >table &&
    test_grep "^$ANN +[^ ]+ +1 +0,1,2,3,4,5,6,7 +[0-9: -]+ +2h00m +no$" table &&
    test_prints "" find "$LWJ_LOCK_DIR" -type f -exec grep -lE "secret|gated" {} ";" &&
    wait_until reason $BOB "${ids%-*}" "held by an instance of user $ANN.*; number 1 in line, expected to start by" &&
    reason $BOB "${ids#*-}" "number 2 in line$" &&
    clear_box
'

test_expect_success 'a user below the fair share preempts those who consent, up to that share' '
    firm=$(ann lwj submit -g 2 gated firm) &&
    soft=$(ann lwj submit --array 1-6 -g 1 --preemptible gated soft) &&
    await_gate soft 6 &&
    due=$(bob lwj submit --array 1-8 -g 1 gated due) &&
    await_gate due 4 &&
    await_holdings "[$ANN, 4, 4] [$BOB, 4, 4]" &&
    open_gate due && bob lwj wait "$due" &&
    open_gate soft && open_gate firm && ann lwj wait "$soft" "$firm" &&
    ann lwj jobs --json "$firm" "$soft" >jobs.json &&
    test_equal 4 "$(grep -c "preempted for the fair share of user $BOB" jobs.json)" &&
    test_prints 1 ann kvs get "lwj.$firm.attempt"
'

test_expect_success 'what a job preempts is kept for it, even from a user who holds less' '
    ann lwj submit -g 6 gated most && await_gate most &&
    ann lwj submit --array 1-2 -g 1 --preemptible --grace 1h sh -c "trap \"gated saving; exit\" TERM; gated lent" &&
    await_gate lent 2 &&
    ann lwj submit -g 2 --priority 1 gated urgent && await_gate saving 2 &&
    bob lwj submit -g 1 gated later && await_holdings "[$ANN, 8, 1] [$BOB, 0, 1]" &&
    kill "$(head -n 1 saving.arrived)" && await_holdings "[$ANN, 8, 2] [$BOB, 0, 1]" &&
    open_gate saving && await_gate urgent &&
    test ! -e later.arrived &&
    open_gate urgent && await_gate later &&
    clear_box
'

test_expect_success 'a user who lets a turn pass asks for no more until their own queue changes' '
    ann lwj submit -g 1 gated first && await_gate first &&
    wide=$(ann lwj submit -c 16 --priority 1 true) &&
    long=$(bob lwj submit -g 7 --preemptible gated long-enough sleep 3) && await_gate long-enough &&
    behind=$(ann lwj submit -g 1 true) &&
    open_gate long-enough && wait_until test_prints complete bob kvs get -j "lwj.$long.state" &&
    bob lwj submit -g 7 --preemptible gated again && await_gate again &&
    ann lwj cancel "$wide" && ann lwj wait "$behind" &&
    clear_box
'

test_expect_success 'usage by user has the others too' '
    ann lwj usage --by name --json >own.json &&
    bob lwj usage --by user --json >usage.json &&
    python3 - <<-END
	import json
	own = sum(row["gpu_seconds"] for row in json.load(open("own.json")))
	seen = {row["user"]: row["gpu_seconds"] for row in json.load(open("usage.json"))}
	assert seen["$BOB"] > 0 and 0.8 * own < seen["$ANN"] < 1.2 * own, (own, seen)
	END
'

test_expect_success 'reserved memory counts across instances' '
    most=$(ann lwj resources --json | sed -n "s/.*\"mem\": \(.*\),/\1/p") &&
    ann lwj submit --mem $((most * 3 / 4))B gated large && await_gate large &&
    second=$(bob lwj submit --mem $((most * 3 / 4))B true) &&
    wait_until reason $BOB "$second" "of memory.*reserved for other instances" &&
    ann wreckrun --mem $((most / 8))B true &&
    open_gate large && bob lwj wait "$second"
'

test_expect_success 'gpus.max takes effect at once' '
    echo "gpus.max = 1" >>$ANN/settings.toml &&
    ann lwj submit --array 1-8 -g 1 gated capped &&
    await_holdings "[$ANN, 1, 7]" &&
    echo "gpus.max = 3" >new.toml && mv new.toml $ANN/settings.toml &&
    await_holdings "[$ANN, 3, 5]" &&
    clear_box
'

test_done
