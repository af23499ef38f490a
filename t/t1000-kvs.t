#!/bin/sh
test_description='kvs: values, directories and links'
. "$(dirname "$0")/harness.sh"
test_under_lwj

test_expect_success 'the root of a new instance is empty' '
    test_prints "" kvs ls && test_prints "" kvs dir . && test_prints 0 kvs version
'

test_expect_success 'get ends a value with a newline, unless it is empty or raw' '
    kvs put plain.text=a=b plain.empty= &&
    kvs get plain.text plain.empty plain.text >got && lines a=b a=b >want && test_cmp want got &&
    kvs get -r plain.text >got && printf a=b >want && test_cmp want got &&
    test_prints "$(lines plain.text=a=b plain.empty=)" lwj kvs get -l plain.text plain.empty
'

test_expect_success 'put -j stores JSON as it is and the rest as strings; get -j formats it' '
    kvs put -j j.int=42 j.float=3.14 j.null=null j.true=true j.word=foo j.empty= j.nan=NaN \
        j.array=[1,3,5] "j.object={\"b\":1,\"a\":42}" "j.quoted=\"00\"" &&
    test_prints "$(lines [1,3,5] \"foo\" \"\" \"NaN\")" kvs get j.array j.word j.empty j.nan &&
    test_prints "$(lines 42 3.14 nil true foo "" "[1, 3, 5]" "{\"a\": 42, \"b\": 1}" 00)" \
        kvs get -j j.int j.float j.null j.true j.word j.empty j.array j.object j.quoted &&
    test_refused "plain.text: the value is not JSON" kvs get -j plain.text
'

test_expect_success 'any bytes pass through keys and values' '
    printf "\377\000\n\376" >want && kvs put -r "$(printf "bytes.\351")=-" <want &&
    kvs get -r "$(printf "bytes.\351")" >got && test_cmp want got &&
    test_prints "$(printf "\351")" kvs ls bytes &&
    kvs put -j "bytes.json=$(printf "caf\351")" && test_prints "$(printf "caf\351")" kvs get -j bytes.json
'

test_expect_success 'put appends, to values only' '
    kvs put -A log=a log=b && kvs put --append --no-merge log=- && test_prints ab- kvs get log &&
    test_refused "plain: Is a directory" kvs put -A plain=x &&
    kvs link log to-log && test_refused "it is a link" kvs put -A to-log=x
'

test_expect_success 'a write replaces a value in its way, and emptied directories stay' '
    kvs put way=1 && kvs put way.a.b=2 && test_prints "way.a.b = 2" kvs dir -R way &&
    kvs put -f way.a=3 && test_prints "way.a = 3" kvs dir -R way &&
    kvs unlink way.a && test_prints way. kvs ls -dF way
'

test_expect_success 'no write erases a directory unasked, but under flux kvs' '
    kvs put tree.a.b=1 leaf=2 &&
    for write in "put new=1 tree=1" "mkdir tree" "link leaf tree" "copy leaf tree.a" "move leaf tree"; do
        test_refused "Directory not empty; .* -f" kvs $write || return 1
    done &&
    test_prints "$(lines 1 2)" kvs get tree.a.b leaf && test_must_fail kvs get new &&
    lwj compat flux kvs mkdir tree && test_prints "" kvs ls tree && kvs put tree=1
'

test_expect_success 'numbers print as they were given, but under flux kvs' '
    kvs put n.a=3e-8 n.b=1.10 n.c=1234e5 n.d=-0 "n.e=[1e999]" &&
    test_prints "$(lines "n.a = 3e-8" "n.b = 1.10" "n.c = 1234e5" "n.d = -0" "n.e = [1e999]")" kvs dir n &&
    test_prints 3e-8 kvs get -j n.a && test_prints 3e-8 kvs watch -o -c 0 n.a &&
    test_prints 1.100000 lwj compat flux kvs get -j n.b
'

test_expect_success 'errors name the key and the cause' '
    test_refused "^kvs: no.such: No such file or directory$" kvs get no.such &&
    test_refused "^kvs: plain: Is a directory$" kvs get plain &&
    test_refused "^kvs: log.x: Not a directory$" kvs get log.x &&
    test_refused "^kvs: log.: Not a directory$" kvs get log. &&
    test_refused "^kvs: log: Not a directory$" kvs dir log &&
    test_refused "^kvs: plain: Directory not empty$" kvs unlink plain &&
    test_refused "^kvs: no.such: No such file or directory$" kvs unlink no.such &&
    test_refused "the root cannot be replaced" kvs put .=1 &&
    test_refused "the root cannot be replaced" kvs unlink -R . &&
    test_refused "cannot be empty" kvs put =1 &&
    test_refused "write KEY=VALUE" kvs put lonely
'

test_expect_success 'one call is one commit: all of it or none' '
    before=$(kvs version) &&
    test_must_fail kvs unlink log no.such && test_prints ab- kvs get log &&
    kvs put one=1 two=2 && test_prints $((before + 1)) kvs version
'

test_expect_success 'wait returns once the version is reached' '
    next=$(($(kvs version) + 1)) &&
    { { kvs wait $next && kvs get waited; } >got & } &&
    kvs put waited=yes && wait $! && test_prints yes cat got &&
    test_refused "VERSION takes a whole number" kvs wait soon
'

test_expect_success 'unlink removes trees with -R and forgives with -f; mkdir -f empties' '
    kvs put gone.a.b=1 gone.c=2 gone-not.a=3 && kvs mkdir -f gone.a && test_prints "" kvs ls gone.a &&
    kvs unlink gone.a && kvs unlink -Rf gone no.such && test_must_fail kvs ls gone &&
    test_prints 3 kvs get gone-not.a
'

test_expect_success 'links may dangle, and reads and writes follow them inside a key' '
    kvs link real.dir alias && test_prints real.dir kvs readlink alias &&
    test_refused "No such file" kvs get alias &&
    kvs put alias.x=1 && test_prints "$(lines 1 1)" kvs get real.dir.x alias.x &&
    test_prints "alias.x = 1" kvs dir alias &&
    kvs unlink alias && test_prints 1 kvs get real.dir.x &&
    test_refused "it is no link" kvs readlink real.dir
'

test_expect_success 'copy and move replace the destination, and keep links as links' '
    kvs put src.a.b=1 dst.old=1 && kvs link src.a src.link && kvs copy -f src dst && kvs put src.a.b=2 &&
    test_prints "$(lines "dst.a.b = 1" "dst.link -> src.a")" kvs dir -R dst &&
    kvs move dst.link moved && test_prints src.a kvs readlink moved && test_prints a kvs ls dst &&
    test_refused "into itself" kvs move src src.a.inner &&
    test_refused "no.such: No such file" kvs copy no.such copied
'

test_expect_success 'dir prints values, directories and links' '
    kvs put d.float=3.14 d.text="not json" d.sub.x=\"s\" && kvs mkdir d.empty && kvs link d.text d.link &&
    test_prints "$(lines d.empty. "d.float = 3.14" "d.link -> d.text" d.sub. "d.text = not json")" kvs dir d &&
    test_prints "$(lines d.empty. d.float "d.link -> d.text" d.sub.x d.text)" kvs dir -Rd d. &&
    kvs dir -w 12 d >got && test_grep "^d.text = \.\.\.$" got
'

test_expect_success 'ls marks, titles and descends' '
    test_prints "$(lines empty. float link@ sub. text)" kvs ls -1F d &&
    test_prints "$(lines d.link@ d.sub. d.text)" kvs ls -dF d.text d.sub d.link &&
    test_prints "$(lines d: empty float link sub text "" d.empty: "" d.sub: x)" kvs ls -1R d &&
    test_prints "$(lines d.link "" d.sub: x)" kvs ls d.sub d.link &&
    test_refused "d.text.: Not a directory" kvs ls d.text.
'

test_expect_success 'ls fills columns within -w, COLUMNS or 80' '
    kvs put $(seq -f wide.%04g=1 50) &&
    env -u COLUMNS kvs ls wide >got && test_line_count 5 got &&
    COLUMNS=23 kvs ls wide >got && test_line_count 25 got && test_grep "^0001    0002$" got &&
    COLUMNS=20 kvs ls -w 40 wide >got && test_line_count 10 got &&
    kvs mkdir marked.aa marked.b && test_prints "aa.   b." kvs ls -F -w 12 marked
'

test_expect_success 'each limit is refused with its number, and leaves nothing behind' '
    test_refused "the limit is 4096" kvs put "limit.$(printf %05000d 0)=1" &&
    test_refused "the limit is 128" kvs put "limit.$(seq -s . 128)=1" &&
    kvs put "deep.$(seq -s . 127)=1" && test_refused "the limit is 128" kvs copy deep limit.deep &&
    test_refused "the limit of 64M" kvs put -r limit.big=- </dev/zero &&
    kvs link circle circle && test_refused "the limit is 40" kvs get circle &&
    test_refused "the limit is 40" kvs put limit.a=1 circle.x=1 &&
    test_must_fail kvs ls limit
'

test_expect_success 'snapshots, namespaces and event logs are refused by name' '
    test_refused "snapshots are not supported" kvs get --treeobj d &&
    test_refused "snapshots are not supported" kvs dir --at=x d &&
    test_refused "snapshots are not supported" kvs getroot &&
    test_refused "namespaces are not supported" kvs put -N other a=1 &&
    test_refused "namespaces are not supported" kvs namespace-create other &&
    test_refused "namespaces are not supported" kvs --namespace=other get a &&
    test_refused "unset FLUX_KVS_NAMESPACE" env FLUX_KVS_NAMESPACE=other kvs put a=1 &&
    test_refused "event logs are not supported" kvs eventlog append a b &&
    kvs dropcache && kvs dropcache --all
'

test_expect_success 'get imports nothing heavy' '
    python3 -X importtime "$(command -v kvs)" get log 2>imports &&
    sed -n "/| site$/,\$p" imports >ours && test_grep msgpack ours &&
    test_grep ! "\| +(json|re|typing|enum|socket)$" ours
'

test_expect_success 'ls escapes names for a terminal, and only there' '
    name=$(printf "a\033[2J") && kvs put "steer.$name.b=1" &&
    test_prints "$name" kvs ls steer &&
    on_terminal "kvs ls -R steer" >screen &&
    test_grep "^steer.a.x1b\[2J:" screen &&
    test_grep ! "$(printf "\033")" screen
'

test_done
