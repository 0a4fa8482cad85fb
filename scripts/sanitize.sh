#!/usr/bin/env bash
# Checks the native code with a sanitizer or with clang-tidy. It needs Linux, cmake, g++ and clang-tidy-22.
#   sanitize.sh address [VITEST ARGUMENTS]   AddressSanitizer, UndefinedBehaviorSanitizer and LeakSanitizer
#   sanitize.sh thread [VITEST ARGUMENTS]    ThreadSanitizer
#   sanitize.sh tidy
set -euo pipefail
cd "$(dirname "$0")/.."

mode="${1:-}"
case "$mode" in
  address) flags='-fsanitize=address,undefined' runtime=libasan.so ;;
  thread) flags='-fsanitize=thread' runtime=libtsan.so ;;
  tidy) flags='' ;;
  *) echo 'usage: sanitize.sh address|thread|tidy' >&2 && exit 2 ;;
esac
shift

abi="$(node -p process.versions.modules)"
folder="$PWD/build-$mode-$abi"
headers="$(node -p "path.join(process.execPath, '../../include/node')");$PWD/node_modules/node-addon-api"
cmake -S . -B "$folder" -DCMAKE_JS_INC="$headers" -DCMAKE_CXX_FLAGS="$flags -g1 -fno-omit-frame-pointer" >/dev/null

if [ "$mode" = tidy ]; then
  find native -name '*.cc' -print0 | xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 --quiet -p "$folder" 2>&1 |
    { grep -v 'warnings\? generated' || true; }
  exit
fi

npm run --silent build
cmake --build "$folder" --parallel "$(nproc)" --target loopscope loopscope_v8 >/dev/null
rm -rf "$folder/reports" "$folder/loopscope-v8.$abi.node"
mkdir "$folder/reports"
cp "$folder/loopscope_v8.node" "$folder/loopscope-v8.$abi.node"

# Node is not instrumented. It keeps memory to the end on purpose, and V8 handles its own faults.
common="log_path=$folder/reports/report:exitcode=0:handle_segv=0"
# Following __tls_get_addr crashes LeakSanitizer on some versions of glibc.
export ASAN_OPTIONS="$common:abort_on_error=1:intercept_tls_get_addr=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0"
export UBSAN_OPTIONS="$common:print_stacktrace=1"
export TSAN_OPTIONS="$common:ignore_noninstrumented_modules=1:report_thread_leaks=0:die_after_fork=0:atexit_sleep_ms=0"
export LOOPSCOPE_ADDON_DIR="$folder" SANITIZER_RUNTIME="$(g++ -print-file-name="$runtime")"

export RANDOM_PROGRAMS="${RANDOM_PROGRAMS:-4}"
[ $# -gt 0 ] || set -- hardening/stress hardening/edges hardening/random-programs
status=0
# The runtimes expect less address randomisation than newer kernels give.
setarch -R npx vitest run --config test/hardening/sanitized.config.mts --dir test "$@" || status=$?

# Each paragraph of a report is one finding or one stack. A leak counts if our code is on its stack,
# unless it is V8's bookkeeping of its heap, which is reached from pages that LeakSanitizer never scans.
findings="$(find "$folder/reports" -type f -exec awk -v RS= -v ORS='\n\n' '
  /LeakSanitizer: detected|byte\(s\) leaked/ { next }
  !/irect leak of/ || (/loopscope/ && (!/v8::internal::/ || /#1 [^\n]*Profil/))' {} +)"
[ -z "$findings" ] || { echo "$findings" && exit 1; }
exit "$status"
