#!/bin/sh
test_description='grids, and the results that their jobs report'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/sweeps.sh"
test_under_lwj

test_expect_success 'a grid is one array of the product, with the last parameter changing fastest' '
    test_prints 1-4 lwj submit --wait -J tune --grid lr=0.10,1e-3 --grid seed=-1..0 --env "SEED={{seed}}" \
        -O "out/{{lr}}_{{seed}}" -E "err/{{index}}" sh -c "echo {{lr}} \$SEED" &&
    test_prints "0.10 -1" cat out/0.10_-1 && test_prints "1e-3 0" cat out/1e-3_0 && test -e err/3 &&
    test_prints "{\"lr\": \"0.10\", \"seed\": 0}" kvs get lwj.2.params &&
    lwj jobs -J tune >out.txt && test_grep "^3 .* tune\[lr=1e-3 seed=-1\]" out.txt &&
    lwj logs tune >out.txt && test_grep "^4 lr=1e-3 seed=0: 1e-3 0$" out.txt
'

test_expect_success 'a value stays one word, and is never filled in itself' '
    value="a  b;\$(touch ran) '\''\" {{index}} *" &&
    id=$(lwj submit --wait --grid "x=$value" printf "[%s]" "{{x}}") && test_prints "[$value]" lwj logs "${id%-*}" &&
    id=$(lwj submit --wait --grid "x=$value" sh -c "printf [%s] {{x}} \"{{x}}\"") &&
    test_prints "[$value][$value]" lwj logs "${id%-*}" && test ! -e ran &&
    test_prints "{{x}}" lwj logs "$(INHERITED="{{x}}" lwj submit --wait --grid x=INHERITED printenv "{{x}}")"
'

test_expect_success '--dry-run prints the commands, and makes no snapshot' '
    last=$(lwj last) &&
    lwj submit --dry-run --snapshot --grid "a=x y,1\\,2" --grid n=1..1 echo "{{a}}" "-n{{n}}" >out.txt &&
    test_prints "$(lines "# 2 jobs, each with 1 task, 1 core, 0 GPUs" "echo '\''x y'\'' -n1" "echo 1,2 -n1")" cat out.txt &&
    test_prints "$last" lwj last && test_prints "" find "$TEST_SCRATCH" -name .manifest
'

test_expect_success 'what is surely a slip is refused' '
    test_refused "nothing uses the parameter .b." lwj submit --grid a=1 --grid b=2 echo "{{a}}" &&
    test_refused "nothing fills in .*rate.*did you mean rates" lwj submit --grid rates=1 echo "{{rate}}" &&
    test_refused "nothing fills in .*b.* in --env" lwj submit --grid a=1 --env "B={{b}}" echo "{{a}}" &&
    test_refused "lacks a brace" lwj submit --grid a=1 echo "{a}}" &&
    test_refused "differ only in b would overwrite" lwj submit --grid a=1,2 --grid b=1,2 -O "{{a}}" echo "{{b}}" &&
    test_refused "array of its own" lwj submit --array 1-2 --grid a=1 echo "{{a}}" &&
    test_refused "has .a. twice" lwj submit --grid a=1 --grid a=2 echo "{{a}}" &&
    test_refused "more than the 4000000" lwj submit --grid a=1..3000 --grid b=1..3000 echo "{{a}}{{b}}" &&
    test_refused "in no array" lwj submit --env "A={{index}}" true
'

test_expect_success 'results are sorted, with the jobs that have no value last' '
    cat >fit.py <<-\END &&
	import sys
	from lwj import report
	lr = float(sys.argv[1])
	for step in range(20000 * (lr != 5)):
	    report({"val.loss": lr if lr < 100 else float("nan")}, step=step)
	sys.exit(lr == 5)
	END
    { ids=$(lwj submit --wait -J fit --grid lr=5,20,100,3 python3 fit.py "{{lr}}" 2>err.txt) || :; } &&
    first=${ids%-*} && test_grep "job $first \(lr=5, fit\): exit code 1" err.txt &&
    test_prints 19999 kvs get "lwj.$((first + 1)).values.step" &&
    test_prints "$((first + 3)) $((first + 1)) $((first + 2)) $first" column id -J fit --sort val.loss &&
    test_prints "$((first + 1)) $((first + 3)) $((first + 2)) $first" column id -J fit --sort -val.loss &&
    test_prints "$((first + 3)) $first $((first + 1)) $((first + 2))" column id "$ids" --sort lr &&
    lwj results -J fit >out.txt && test_grep "^ID +lr +step +val.loss +OUTCOME +TIME$" out.txt &&
    test_grep "^$first +5 +- +- +failed" out.txt &&
    test_refused "did you mean step" lwj results -J fit --sort stpe &&
    test_refused "no job is named" lwj results -J absent
'

test_expect_success 'a rerun keeps its parameters, and replaces its job' '
    echo "import sys, os; os.system(\"lwj report step=\" + sys.argv[1])" >fit.py &&
    again=$(lwj rerun --wait -J fit --failed -O "again-{{lr}}") && test -e again-5 &&
    test_prints "$again $((first + 1)) $((first + 2)) $((first + 3))" column id -J fit &&
    test_prints "{\"step\": 5}" column values "$first" && test_prints "{\"lr\": \"5\"}" column params "$first" &&
    test_prints "" column id -J fit --failed
'

test_expect_success 'no CSV cell is a formula, and numbers stay numbers' '
    id=$(lwj submit --wait --grid "x=-0.5,@x" lwj report "x={{x}}" "+f==1+1") &&
    lwj results "$id" --csv | cut -d, -f2-5 >out.txt &&
    test_prints "$(lines "params.x,'\''+f,values.x,outcome" "-0.5,'\''=1+1,-0.5,succeeded" "'\''@x,'\''=1+1,'\''@x,succeeded")" cat out.txt
'

test_expect_success 'outside a job, reporting does no harm' '
    python3 -c "from lwj import report; report(loss=1)" &&
    lwj report loss=1 2>err.txt && test_grep "not in a job" err.txt &&
    test_refused "has no value" lwj report loss
'

test_done
