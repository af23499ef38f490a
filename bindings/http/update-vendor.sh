#!/bin/sh
# Fetch the web page's libraries from the npm registry, unmodified, into lwj_http/page/vendor.
# To update one, change its version here, run this, and run t/unit/test_web.py.
set -eu
vendor=$(cd "$(dirname "$0")" && pwd)/lwj_http/page/vendor
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# take FOLDER PACKAGE@VERSION FILE...
take() {
    folder=$vendor/$1 package=$2 && shift 2
    archive=$(cd "$scratch" && npm pack --silent "$package")
    mkdir -p "$folder"
    for file in "$@"; do
        tar -xzOf "$scratch/$archive" "package/$file" >"$folder/$(basename "$file")"
    done
    echo "$package: $*" >>"$folder/SOURCE"
}

rm -rf "$vendor"
take preact preact@11.3.0 dist/preact.mjs hooks/dist/hooks.mjs LICENSE
take htm htm@3.1.1 dist/htm.mjs LICENSE
take uplot uplot@1.6.32 dist/uPlot.esm.js dist/uPlot.min.css LICENSE
take xterm @xterm/headless@6.0.0 lib-headless/xterm-headless.mjs
take xterm @xterm/xterm@6.0.0 LICENSE # The headless package has no copy of it.
