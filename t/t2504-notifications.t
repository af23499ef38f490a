#!/bin/sh
test_description='telling of the end of a submission'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/crashes.sh"
test_under_lwj --cores 1
test_lazy_prereq APPRISE 'python3 -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec(\"apprise\"))"'

# told FILE NAME...: those members of each summary in the file.
told() {
    local file="$1"
    shift
    python3 -c 'import json, sys
for line in open(sys.argv[1]): print(json.dumps([json.loads(line)[name] for name in sys.argv[2:]]))' "$file" "$@"
}

test_expect_success 'the command gets a summary at the first failure, and at the end' '
    lwj submit -J tune --notify-cmd "cat >>heard" --notify-on first-failure --grid code=0,3,4,0 \
        sh -c "test {{code}} = 4 && gated rest; exit {{code}}" &&
    wait_until test -s heard && open_gate rest && wait_until test_line_count 2 heard &&
    failure="{\"id\": 2, \"params\": {\"code\": \"3\"}, \"outcome\": \"failed\", \"exit_code\": 3, \"reason\": \"exit code 3\"}" &&
    test_prints "$(lines "[\"first-failure\", \"tune\", {\"succeeded\": 1, \"failed\": 1}, $failure]" \
        "[\"end\", \"tune\", {\"succeeded\": 2, \"failed\": 2}, $failure]")" told heard event name counts first_failure
'

test_expect_success 'a command that hangs holds up nothing, and its failure shows in the record' '
    id=$(lwj submit --notify-cmd "gated slow; echo no mail >&2; exit 7" true) && await_gate slow &&
    lwj submit --wait true && open_gate slow &&
    wait_until test_prints "--notify-cmd ended with exit code 7: no mail" field "$id" notify-error
'

test_expect_success '--notify-on needs somebody to notify' '
    test_refused "add --notify" lwj submit --notify-on first-failure true
'

test_expect_success APPRISE 'a URL gets the summary, and its secret is shown nowhere' '
    cat >server.py <<-\END &&
	import http.server, os
	class Handler(http.server.BaseHTTPRequestHandler):
	    def do_POST(self):
	        with open("posted", "ab") as posted:
	            posted.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
	        self.send_response(403 if "wrong" in self.path else 200)
	        self.end_headers()
	server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
	os.symlink(str(server.server_port), "port")
	server.serve_forever()
	END
    { python3 server.py & } && test_when_finished "kill $!" && wait_until test -L port &&
    url=json://127.0.0.1:$(readlink port) &&
    id=$(no_proxy=127.0.0.1 lwj submit -J posted --notify "$url/SECRET?cto=120&rto=120" \
        --notify "$url/wrong-SECRET?cto=120&rto=120" false) &&
    wait_until field "$id" notify-error && test_line_count 2 posted &&
    test_grep "posted \(job $id\) ended.*1 failed of 1.*first failure: job $id: exit code 1" posted &&
    { lwj info "$id" && lwj jobs --json && kvs dir -R "lwj.$id" && lwj history "$id" && lwj dmesg; } >shown &&
    test_grep "could not notify json://.*403" shown && test_grep ! SECRET shown &&
    test_refused "Apprise cannot use the URL of --notify; give" lwj submit --notify nothing://SECRET true
'

test_expect_success 'one that is under way when the broker dies is sent once, and a later one too' '
    resumable crashing &&
    lwj submit --notify-cmd "echo >>first; gated sending false" true && lwj submit --hold --notify-cmd "cat >>later" true &&
    await_gate sending && kill_now "$(broker_pid)" && lwj release 2 && open_gate sending &&
    wait_until field 1 notify-error && test_line_count 1 first && wait_until test_line_count 1 later
'

test_expect_success 'an instance that ends with its command still notifies' '
    FLUX_URI= lwj start --rm lwj submit --wait --notify-cmd "cat >last" true && wait_until test_prints "[\"end\"]" told last event
'

test_done
