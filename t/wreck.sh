# shellcheck shell=sh
#
# For the tests of wreck's scripts, after harness.sh: the stand-ins come first on PATH.

PATH=$(lwj compat printenv PATH)

# rpc TOPIC JSON: make a request, and print the reply as JSON.
rpc() {
    python3 -c 'import json, sys
from lwj.client import connect
from lwj.errors import LwjError
try:
    print(json.dumps(connect().call(sys.argv[1], json.loads(sys.argv[2]))))
except LwjError as error:
    sys.exit(str(error))' "$@"
}
