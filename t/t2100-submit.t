#!/bin/sh
test_description='lwj submit: one job, arrays and files of commands'
. "$(dirname "$0")/harness.sh"
test_under_lwj --gpus 2

test_expect_success 'there is no last job before the first' '
    test_refused "no job yet" lwj last
'

test_expect_success 'submit prints the id and does not wait' '
    test_prints 1 lwj submit gated first &&
    test_prints 1 lwj last &&
    await_gate first &&
    open_gate first &&
    lwj wait 1
'

test_expect_success 'a job runs as if its submitter had typed it there' '
    mkdir here && cd here &&
    (umask 027 && WORD=hello lwj submit --wait sh -c "echo \$WORD \$(umask) >out") &&
    test_prints "hello 0027" cat out
'

test_expect_success 'a job reads no input' '
    echo unread | lwj submit --wait sh -c "cat >input" &&
    test_must_be_empty input
'

test_expect_success 'job options reach the record, and ngpus is the total' '
    id=$(lwj submit -n2 -c1 -g1 -J named -T1d --wait true) &&
    lwj info "$id" --json >info &&
    test_prints "[2, 2, 2, \"named\", 86400]" json_fields info ntasks ncores ngpus name walltime
'

test_expect_success '--wait exits with the code of the job, and 127 for a missing command' '
    test_expect_code 3 lwj submit --wait sh -c "exit 3" &&
    test_expect_code 127 lwj submit --wait no-such-command 2>err &&
    test_grep no-such-command err
'

test_expect_success 'success is silent without -v' '
    lwj submit --wait true 2>err &&
    test_must_be_empty err &&
    lwj submit -v --wait true 2>err &&
    test_grep "submitted 1 job" err &&
    test_grep "1 job succeeded" err
'

test_expect_success 'an array has a job for each index, in the command, the environment and -O' '
    first=$(($(lwj last) + 1)) &&
    test_prints "$first-$((first + 2))" \
        lwj submit --array 0,5-6 --wait -O "out.{{index}}" sh -c "echo {{index}} \$LWJ_ARRAY_INDEX" &&
    test_prints "0 0 5 5 6 6" eval "cat out.0 out.5 out.6 | xargs"
'

test_expect_success 'an array may not overwrite one file' '
    last=$(lwj last) &&
    test_refused "overwrite .same.*index.* -O" lwj submit --array 1-2 -O same true &&
    test_refused "overwrite .*cmd.* -E" lwj submit --array 1-2 -O "{{id}}" -E "{{cmd}}" true &&
    printf "true\ntrue\n" | test_refused overwrite lwj submit --each - -O same &&
    test_prints "$last" lwj last &&
    lwj submit --array 1-2 -O /dev/null --wait true &&
    lwj submit --array 1 -O same --wait true
'

test_expect_success '--each runs each line by sh, but not blank lines or comments' '
    printf "echo a | tr a b >line.1\n\n  # exit 9\n  echo \"c  d\" >line.2" >commands &&
    first=$(($(lwj last) + 1)) &&
    test_prints "$first-$((first + 1))" lwj submit --each commands --wait &&
    test_prints b cat line.1 &&
    test_prints "c  d" cat line.2
'

test_expect_success '--each continues a line that ends in a backslash' '
    printf "%s\r\n" "echo a \\" "  b >continued" "# no more \\" "echo >alone c\\\\" "true" >commands &&
    first=$(($(lwj last) + 1)) &&
    test_prints "$first-$((first + 2))" lwj submit --each commands --wait &&
    test_prints "a b" cat continued &&
    test_prints "c\\" cat alone
'

test_expect_success '--each starts a plain line without sh, but leaves its failures to sh' '
    mkdir shim && printf "#!/bin/sh\necho \"\$2\" >>by-sh\nexec /bin/sh \"\$@\"\n" >shim/sh && chmod +x shim/sh &&
    printf "touch plain\n./absent 1\n" >commands &&
    test_expect_code 127 env PATH="$PWD/shim:$PATH" PWD="$(pwd -P)" lwj submit --each commands --wait &&
    test -e plain &&
    test_prints "./absent 1" cat by-sh &&
    await_state "$(lwj last)" complete
'

test_expect_success '--each reads stdin, files from Windows, and bytes that are not UTF-8' '
    printf "\357\273\277touch bom\r\ntouch crlf\r\ntouch \351\r\n" | lwj submit --each - --wait &&
    test -e bom && test -e crlf && test -e "$(printf "\351")" &&
    printf "touch wide\r\n" | iconv -t UTF-16 >wide.txt &&
    lwj submit --each wide.txt --wait &&
    test -e wide
'

test_expect_success 'no GPU is given to two jobs of an array' '
    lwj submit --array 1-40 -g 1 --wait sh -c "mkdir card\$CUDA_VISIBLE_DEVICES && rmdir card\$CUDA_VISIBLE_DEVICES"
'

test_expect_success 'racing submissions get an id each' '
    for racer in 1 2 3 4 5 6; do { lwj submit --wait true >"id.$racer" & } || return 1; done &&
    wait &&
    sort -u id.* >ids &&
    test_line_count 6 ids
'

test_done
