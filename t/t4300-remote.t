#!/bin/sh
test_description='lwj --host and FLUX_URI=ssh://, through a real sshd'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/ssh-hosts.sh"

# Its login shell prints a banner, and the relay sees neither our sockets nor our state.
far_home=$SSH_DIR/hosts/far/home
mkdir -p "$far_home/.config/lwj" "$far_home/project"
echo 'echo Welcome' >"$far_home/.bashrc"
printf '[defaults]\nname = "theirs"\n' >"$far_home/.config/lwj/config.toml"
mkdir -p "$HOME/.config/lwj" && printf '[defaults]\nname = "ours"\n' >"$HOME/.config/lwj/config.toml"
host_up far --shell bash --private /tmp --share "$TEST_SCRATCH" --env PLACE=far --env TEST_SCRATCH="$TEST_SCRATCH"
export SECRET=ours
test_lazy_prereq CURL 'command -v curl'

# The far instance, reached without the cost of a login.
nearby() { FLUX_URI=local://$(echo "$SSH_DIR"/hosts/far/run/lwj-*/*/0/local) "$@"; }

test_expect_success 'lwj --host passes on words, input, both outputs and the exit code' '
    awkward=$(printf "a \"b\" '\''c'\'' \$HOME \`id\` \\\\ !*\nd") &&
    echo input | test_expect_code 255 lwj --host far run sh -c \
        "hostname; cat; printf \"[%s]\" \"\$@\"; echo oops >&2; exit 255" sh "$awkward" "" >out 2>err &&
    test_prints "$(lines far input "[$awkward][]")" cat out &&
    test_grep ^Welcome err && test_grep ^oops err && test_grep ! ssh err
'

test_expect_success 'on a terminal, the command has one too' '
    on_terminal "lwj --host=far lua -e \"os.execute([[tty]])\"" >out &&
    test_grep ^/dev/pts/ out && test_grep ! closed out
'

test_expect_success 'a bad host, a failed login and a missing ssh are named' '
    test_refused "usage: lwj --host HOST COMMAND" lwj --host far &&
    test_refused "starts with -" lwj --host -oProxyCommand=id jobs &&
    test_refused "starts with -" env FLUX_URI=ssh://-oProxyCommand=id lwj jobs &&
    test_refused "names no host" env FLUX_URI=ssh:///tmp/local lwj jobs &&
    test_expect_code 255 lwj --host nowhere jobs 2>err && test_grep "cannot log in to nowhere" err &&
    test_refused "cannot log in to nowhere \(Connection closed" env FLUX_URI=ssh://nowhere lwj jobs &&
    test_refused "cannot run ssh" env PATH=/nonexistent "$(command -v lwj)" --host far jobs
'

test_expect_success 'a missing lwj and another version are named' '
    host_up bare --env PATH=/usr/bin:/bin --private "$(dirname "$(command -v lwj)")" &&
    test_expect_code 127 lwj --host bare jobs 2>err && test_grep "bare has no lwj .*; install" err &&
    mkdir -p "$SSH_DIR/hosts/bare/home/.local/bin" && cd "$SSH_DIR/hosts/bare/home/.local/bin" &&
    lines "#!/bin/sh" "echo lwj 0.0.1" >lwj && chmod +x lwj && cd "$TEST_SCRATCH" &&
    test_refused "bare has lwj 0.0.1, .*; install the same" env FLUX_URI=ssh://bare lwj jobs &&
    lwj --host bare jobs 2>err && test_grep "warning: bare has lwj 0.0.1" err
'

export FLUX_URI=ssh://far

test_expect_success 'a job has the far folder, environment and settings, and of ours only --env' '
    lwj run --cwd project --env GIVEN=yes sh -c "pwd; echo \$PLACE \$GIVEN \${SECRET-none}" >out 2>err &&
    test_prints "$(lines "$far_home/project" "far yes none")" cat out && test_must_be_empty err &&
    nearby kvs dir -R "lwj.$(nearby lwj last)" >record &&
    test_grep theirs record && test_grep ! "ours|$HOME" record
'

test_expect_success 'wreckrun carries bulk in both directions over one login' '
    before=$(logins far) &&
    head -c 12000000 /dev/urandom >bulk &&
    test_expect_code 3 wreckrun sh -c "cat; exit 3" <bulk >out &&
    cmp bulk out &&
    test_prints $((before + 1)) logins far
'

test_expect_success 'Ctrl-C reaches the job, even while its output is stalled' '
    cat >interrupt.py <<-\EOF &&
	import os, signal, subprocess, time
	script = "trap \"touch $TEST_SCRATCH/interrupted; exit 1\" INT; yes"
	run = subprocess.Popen(["wreckrun", "sh", "-c", script], stdout=subprocess.PIPE, process_group=0)
	run.stdout.read(1)
	os.killpg(run.pid, signal.SIGINT)
	while not os.path.exists("interrupted") and run.poll() is None:
	    time.sleep(0.01)
	run.kill()
	EOF
    before=$(logins far) &&
    python3 interrupt.py && test -e interrupted &&
    test_prints $((before + 1)) logins far
'

test_expect_success 'a command outlasts a restart of the broker, and the loss of its ssh' '
    { wreckrun sh -c "echo one; gated first echo two; gated second echo three" >out & } &&
    await_gate first &&
    broker=$(nearby lwj getattr broker.pid) &&
    lwj restart &&
    test "$broker" != "$(nearby lwj getattr broker.pid)" &&
    open_gate first && wait_until grep two out &&
    kill -KILL "$(pgrep -P $!)" &&
    open_gate second && wait $! &&
    test_prints "$(lines one two three)" cat out
'

test_expect_success 'Python shares one login among its jobs, keys, threads and functions' '
    echo "answer = 42" >"$far_home/only_there.py" &&
    lines "#!/bin/sh" "#SBATCH -N 2" >"$far_home/batch.sh" &&
    cat >api.py <<-\EOF &&
	import os, socket, lwj
	from concurrent.futures import ThreadPoolExecutor
	print(lwj.submit(["hostname"]).output().strip())
	with ThreadPoolExecutor(8) as threads:
	    list(threads.map(lambda n: lwj.kvs.update({f"n.{n}": n}), range(40)))
	print(sum(lwj.kvs["n"].values()))
	try:
	    lwj.submit(["./batch.sh"])
	except lwj.LwjError as error:
	    print("#SBATCH" in str(error))
	with lwj.Executor() as pool:
	    del os.environ["FLUX_URI"]
	    call = lambda: (socket.gethostname(), os.environ.get("SECRET"), __import__("only_there").answer)
	    print(*pool.submit(call).result())
	EOF
    before=$(logins far) &&
    python3 -W error api.py >out 2>err &&
    test_prints "$(lines far 780 True "far None 42")" cat out && test_must_be_empty err &&
    test_prints $((before + 1)) logins far
'

test_expect_success 'a forked child logs in for itself, and leaves its parent connected' '
    before=$(logins far) &&
    python3 -c "if True:
        import os, sys, lwj
        lwj.kvs[\"by\"] = \"parent\"
        if os.fork() == 0:
            lwj.kvs[\"by\"] = \"child\"
            sys.exit()
        os.wait()
        print(lwj.kvs[\"by\"])" >out &&
    test_prints child cat out &&
    test_prints $((before + 2)) logins far
'

test_expect_success 'a path names another instance, and starts none' '
    inner=$(nearby lwj submit --skip-env --cwd / --env PATH="$PATH" --env TEST_SCRATCH="$TEST_SCRATCH" \
        --env LWJ_RUNTIME_DIR=/tmp --env HOME="$far_home" lwj start --rm gated inner) &&
    await_gate inner &&
    uri=$(nearby field "$inner" flux.remote_uri) &&
    test_prints "$uri" env FLUX_URI="$uri" lwj getattr remote-uri &&
    open_gate inner && nearby lwj wait "$inner" &&
    test_refused "nobody serves .ssh://far/tmp/" env FLUX_URI="$uri" lwj jobs
'

test_expect_success 'a snapshot is made of the code over there' '
    echo "echo old \$1" >"$far_home/project/script" &&
    id=$(lwj submit --hold --snapshot --cwd project --grid x=1 sh script "{{x}}") &&
    echo "echo new" >"$far_home/project/script" && lwj release "$id" && lwj wait "$id" &&
    test_prints "old 1" lwj logs "$id"
'

test_expect_success 'commands that need the host point to lwj --host, and lwj start stays here' '
    test_refused "run lwj --host far config set defaults.mem 1G$" lwj config set defaults.mem 1G &&
    test_refused "run lwj --host far doctor$" lwj doctor &&
    test_refused "run lwj --host far dump - >FILE$" lwj dump backup.tgz &&
    test_refused "run lwj --host far restore - <FILE$" lwj restore backup.tgz &&
    lwj doctor --help >out &&
    test_prints ours lwj start --rm wreckrun printenv SECRET
'

test_expect_success CURL 'lwj --host web serves the far instance here, over one login' '
    id=$(lwj submit --wait hostname) &&
    before=$(logins far) &&
    { FLUX_URI= lwj --host far web >link & } && server=$! &&
    wait_until grep -q token link &&
    ask() { curl -sSf --noproxy "*" -H "Authorization: Bearer $(cut -d= -f2 link)" "$(cut -d# -f1 link)v1/$1"; } &&
    ask overview >overview && test_grep "host.: .far" overview &&
    test_prints far ask "jobs/$id/output/tail" &&
    test_prints $((before + 1)) logins far &&
    kill "$server" && wait "$server" &&
    test_refused "run FLUX_URI=.*remote-uri\) lwj web" lwj --host far --state-dir there web
'

test_expect_success 'lwj stop ends the far instance, and the next command starts it' '
    lwj stop --force &&
    test_refused "nobody serves" nearby lwj jobs &&
    test_prints 1 kvs get -j n.1
'

test_done
