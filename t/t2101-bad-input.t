#!/bin/sh
test_description='bad input gets one line that quotes it, records nothing, and leaves the broker serving'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2

# Print the error with which the broker answers these bytes, given as a Python expression.
answer_to() {
    python3 -c 'import os, socket, sys
from lwj import wire
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["FLUX_URI"].removeprefix("local://"))
connection.sendall(eval(sys.argv[1]))
reader = wire.FrameReader()
while not (frame := reader.next()):
    reader.feed(connection.recv(4096) or sys.exit("closed without a word"))
assert frame[0] == wire.ERROR, frame
print(frame[2][1])' "$1"
}

for launcher in wreckrun 'lwj submit'; do
    test_expect_success "$launcher refuses values that make no sense" '
        test_refused "-g takes .*GPUs.*, not .-1.$" $launcher -g -1 true &&
        test_refused "-g takes .*, not .abc.$" $launcher -g abc true &&
        test_refused "-g takes .*, not .1\.5.$" $launcher -g 1.5 true &&
        test_refused "-n takes .*, not .0.$" $launcher -n 0 true &&
        test_refused "-n takes .*, not .1000000000.$" $launcher -n 1000000000 true &&
        test_refused "-T takes .*, not .5x.$" $launcher -T 5x true &&
        test_refused "-n needs" $launcher -n
    '

    test_expect_success "$launcher refuses unknown options and no command" '
        test_refused "unknown option .--bogus." $launcher --bogus true &&
        test_refused "did you mean --walltime" $launcher --waltime 5 true &&
        test_refused "unknown option .--ngpus.; use -g" $launcher --ngpus 2 true &&
        test_refused "no command" $launcher -n 2
    '

    test_expect_success "$launcher shows how to try more GPUs than there are" '
        test_refused "2 tasks x 4 = 8 GPUs.*has 2.*lwj start --fake-gpus" $launcher -n 2 -g 4 true
    '

    test_expect_success "$launcher names a FLUX_URI that nobody serves" '
        test_refused "nobody serves .local://$PWD/absent." env FLUX_URI="local://$PWD/absent" $launcher true &&
        test_refused "FLUX_URI .nonsense." env FLUX_URI=nonsense $launcher true
    '
done

test_expect_success 'arrays and files of commands are checked' '
    test_refused "--array takes .*, not .5-1.$" lwj submit --array 5-1 true &&
    test_refused "--array takes .*, not ..$" lwj submit --array "" true &&
    test_refused "1000000000000 jobs are more than" lwj submit --array 1-1000000000000 true &&
    test_refused "cannot read .absent." lwj submit --each absent &&
    echo "# nothing" >empty && test_refused ".empty. holds no command" lwj submit --each empty &&
    printf "true\0\n" >binary && test_refused ".binary. holds NUL" lwj submit --each binary &&
    test_refused "leave out .true." lwj submit --each empty true &&
    echo true >one && test_refused "leave out --array" lwj submit --each one --array 1-2
'

test_expect_success 'endless input meets its limit within bounded memory' '
    bounded() { prlimit --as=$((400 << 20)) "$@"; } &&
    yes true | test_refused "more commands than the 4000000" bounded lwj submit --each - &&
    yes "a \\" | test_refused "line 1: .* limit of 16M" bounded lwj submit --each - &&
    yes " " | test_refused "limit of 16M" bounded lwj cron import - &&
    yes "a = 1" | test_refused "limit of 16M" bounded lwj lua &&
    test_refused "limit of 16M" bounded lwj lua /dev/zero &&
    test_refused "holds NUL" bounded lwj submit --each /dev/zero &&
    test_refused "holds NUL" bounded lwj cron import /dev/zero &&
    test_refused "no plain file" bounded env LWJ_CONFIG=/dev/zero lwj config
'

test_expect_success 'every command refuses a placeholder that nothing fills in' '
    test_refused "idx}}. in --output; use one of .*index" lwj submit --array 1-2 -O "{{id}}.{{idx}}" true &&
    test_refused "idx}}. in the command" lwj submit --array 1-2 echo "{{idx}}" &&
    echo "echo {{ index }}" | test_refused "index }}. in the command" lwj submit --each - &&
    test_refused "in no array" wreckrun -E "{{index}}" true &&
    test_refused "in --name" wreckrun -J "run-{{id}}" true &&
    test_refused "in --output" lwj rerun 1 -O "{{name}}" &&
    test_refused "in --output" lwj cron add -J x --schedule @daily -O "{{date}}" true &&
    printf "[defaults]\noutput = \"{{job}}\"\n" >typo.toml &&
    test_refused "line 2: .*job}}" env LWJ_CONFIG=typo.toml lwj config
'

test_expect_success 'a batch script is refused, with the ways to run it' '
    printf "#!/bin/sh\n\n#SBATCH --gpus=4\ntouch ran\n" >job.sh && chmod +x job.sh &&
    test_refused "#SBATCH lines.* options .* sbatch.*bash ./job.sh" lwj submit ./job.sh &&
    test_refused "#SBATCH lines" wreckrun job.sh &&
    test_refused "#SBATCH lines" lwj submit --each job.sh &&
    test_refused "#SBATCH lines" lwj start --on slurm --dry-run ./job.sh &&
    test ! -e ran &&
    lwj start sh -c "wreckrun bash job.sh && rm ran && lwj compat flux wreckrun ./job.sh" && test -e ran
'

test_expect_success 'IDS are checked by every command that takes them' '
    for verb in wait status kill cancel; do
        { test $verb = status || test_refused "no jobs given" lwj $verb; } &&
        test_refused "IDS takes .*, not .x.; use --name" lwj $verb x &&
        test_refused "IDS takes .*, not .1-.$" lwj $verb 1- &&
        test_refused "there is no job 7" lwj $verb 7 &&
        test_refused "no job is named .typo." lwj $verb --name typo || return 1
    done &&
    test_refused "--all cannot go with ids" lwj cancel --all 1 &&
    test_refused "--state takes one of .*, not .asleep.$" lwj jobs --state asleep &&
    test_refused "-s takes a signal .*, not .LOUD.$" lwj kill -s LOUD 1 &&
    test_refused "ID takes .*, not .1-2.$" lwj info 1-2 &&
    test_refused "there is no job 7" lwj info 7 &&
    test_refused "did you mean jobs" lwj josb
'

test_expect_success 'a malformed frame is answered, and quoted' '
    answer_to "b\"GET / HTTP/1.0\"" >out &&
    test_grep "malformed frame starting .*GET" out &&
    answer_to "bytes([0, 0, 0, 1, 0xC1])" >out &&
    test_grep "malformed frame" out
'

test_expect_success 'another system than Linux is told so' '
    for program in lwj wreckrun kvs; do
        test_refused "Linux only, not on darwin" python3 -c "import runpy, sys
sys.platform = \"darwin\"
runpy.run_path(\"$(command -v $program)\")" || return 1
    done
'

test_expect_success 'asking for help runs nothing, however it is asked' '
    lwj help submit true >help && test_grep "^Usage: lwj submit" help &&
    lwj help kvs put a=1 >help && test_grep "^Usage: lwj kvs put" help &&
    lwj help help >help && test_grep "^Usage: lwj COMMAND" help &&
    kvs -h --help >help && test_grep "^Usage: kvs COMMAND" help
'

test_expect_success 'an empty word for a command is a missing command' '
    test_expect_code 127 lwj start --cores 1 "" train.py 2>said && test_line_count 1 said &&
    test_expect_code 127 lwj compat "" train.py 2>said && test_line_count 1 said
'

test_expect_success 'nothing was recorded, and the broker still serves' '
    test_prints 1 lwj submit --wait true &&
    test_expect_code 127 wreckrun no-such-command
'

test_done
