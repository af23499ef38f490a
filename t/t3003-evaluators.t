#!/bin/sh
test_description='Evaluator plug-ins, and --mem auto'
. "$(dirname "$0")/harness.sh"

mkdir -p plugins/trial-1.dist-info
printf 'Name: trial\nVersion: 1\n' >plugins/trial-1.dist-info/METADATA
printf '[lwj.evaluators]\ntrial = trial:Trial\nbroken = no_such_module\n' \
    >plugins/trial-1.dist-info/entry_points.txt
cat >plugins/trial.py <<'EOF'
import sys

class Trial:
    def evaluate(self, request):
        answers = {
            "raises": lambda: 1 / 0,
            "exits": sys.exit,
            "list": lambda: [1],
            "typo": lambda: {"walltim": 1},
            "nonsense": lambda: {"mem": "much"},
        }
        return answers.get(request.get("name"), lambda: {"mem": "300M", "priority": 7})()

    def report(self, record):
        if record["name"] == "deaf":
            raise OSError("no ears")
        with open(f"{record['cwd']}/reports", "a") as reports:
            print(record["id"], record["exit_code"], record["mem"], "environ" in record, file=reports)
EOF
export PYTHONPATH="$PWD/plugins${PYTHONPATH:+:$PYTHONPATH}" LWJ_CONFIG="$PWD/config.toml"

test_under_lwj --mem 1G

choose() { printf '[jobs]\nevaluator = "%s"\n' "$1" >config.toml; }
last_mem() { field "$(lwj last)" mem; }
echo 'kept = b"x" * (int(__import__("sys").argv[1]) << 20)' >uses.py

test_expect_success 'a plug-in fills in only what is left out, and hears the end' '
    choose trial &&
    test_expect_code 3 wreckrun --priority 1 --mem auto sh -c "exit 3" &&
    test_prints 1 field 1 priority &&
    test_prints "1 3 $((300 << 20)) False" cat reports
'

test_expect_success 'a plug-in that misbehaves fails that submission only' '
    test_refused "evaluator .trial. failed: ZeroDivisionError.*config.toml" lwj submit -J raises true &&
    test_refused "SystemExit" lwj submit -J exits true &&
    test_refused "returned \[1\]" lwj submit -J list true &&
    test_refused "walltim.*did you mean walltime" lwj submit -J typo true &&
    test_refused "mem takes.*much" lwj submit -J nonsense true &&
    test_prints 1 lwj last &&
    wreckrun -J deaf true &&
    lwj dmesg >log && test_grep "report of job 2: OSError: no ears" log
'

test_expect_success 'a plug-in that is missing or does not load is named' '
    choose trail && test_refused "trail.*did you mean trial" lwj submit true &&
    choose broken && test_refused "broken.*no_such_module" lwj submit true
'

test_expect_success '--mem auto sets no limit at first, then what the name or command needed' '
    rm config.toml &&
    wreckrun --mem auto -J fit python uses.py 100 && test_prints 0 last_mem &&
    peak=$(field "$(lwj last)" peak-mem) &&
    wreckrun --mem auto -J fit true && learnt=$(last_mem) &&
    test "$learnt" -ge $((peak * 5 / 4)) && test "$learnt" -lt $((peak * 2)) &&
    wreckrun --mem auto python uses.py 100 && test_prints "$learnt" last_mem &&
    wreckrun --mem auto echo new && test_prints 0 last_mem
'

test_expect_success 'chosen in the settings, the history sizes every job that gives no --mem' '
    wreckrun -J fit true && test_prints 0 last_mem &&
    test_when_finished "rm config.toml" && choose history &&
    wreckrun -J fit true && test "$(last_mem)" -ge $((125 << 20)) &&
    wreckrun -J fit --mem 900M true && test_prints $((900 << 20)) last_mem
'

test_expect_success 'what is learnt never passes the node' '
    wreckrun -n 16 --mem auto -J fit true && test_prints $((1 << 30)) last_mem
'

test_expect_success 'a job on two nodes teaches what each of its tasks needs' '
    lwj start --size 2 --mem 1G sh -c \
        "wreckrun -N 2 python uses.py 100 && wreckrun --mem auto python uses.py 100 && kvs get lwj.2.mem" >learnt &&
    test "$(cat learnt)" -ge $((125 << 20))
'

test_expect_success 'running out of memory teaches more, and a restart forgets nothing' '
    test_expect_code 137 lwj start --state-dir kept \
        wreckrun -J hog --mem 60M python -c "import time; kept = b\"x\" * (70 << 20); time.sleep(600)" &&
    lwj start --state-dir kept sh -c "wreckrun -J hog --mem auto true && kvs get lwj.2.mem" >learnt &&
    test "$(cat learnt)" -ge $((150 << 20))
'

test_done
