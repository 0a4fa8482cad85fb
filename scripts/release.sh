#!/usr/bin/env bash
# Builds the release tarball, out/release/loopscope-VERSION.tgz. It needs x64 Linux, cmake and micromamba.
# The checkout's own prebuilds/ is not touched.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/tools.sh

MAJORS=(20 22 24 26)
WORK="$PWD/out/release"
STAGE="$WORK/package"

# GCC and not Clang with libc++: V8's API passes std:: types, and official Node is built with libstdc++.
need_conda release-toolchain gxx_impl_linux-{64,aarch64}=14 sysroot_linux-{64,aarch64}=2.28
for major in "${MAJORS[@]}"; do need_node "$major"; done

node scripts/build.mjs --library
rm -rf "$STAGE" "$WORK"/*.tgz
mkdir -p "$WORK"
tar -xzf "$WORK/$(npm pack --ignore-scripts --silent --pack-destination "$WORK" | tail -n 1)" -C "$WORK"
rm -rf "$STAGE/prebuilds" "$WORK"/*.tgz

# libstdc++ is linked in and hidden, so any version of it will do on the user's machine, or none.
# With "-z now", a V8 that lacks a symbol fails the load, which is handled, and not a later call.
echo '{ local: _Z*; };' >"$WORK/hide.map"
LINK="-static-libstdc++ -static-libgcc -s -Wl,--exclude-libs,ALL,--version-script,$WORK/hide.map,--gc-sections,-z,now,-z,relro"

# build ARCH MAJOR TARGET FILE
build() {
  local cpu=x86_64 folder="$WORK/$1-$2" prefix
  [ "$1" = arm64 ] && cpu=aarch64
  local compiler="$TOOLS/release-toolchain/bin/$cpu-conda-linux-gnu-g++"
  prefix="$(with_node "$2" node -p 'path.resolve(process.execPath, "../..")')"
  echo "Building $4 for linux-$1"
  # conda's settings for GCC would put its own folder in the addon's library path.
  "$compiler" -dumpspecs | sed -E 's/-rpath [^ }]+//g' >"$WORK/$cpu.specs"
  cmake -S . -B "$folder" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$cpu" -DCMAKE_CXX_COMPILER="$compiler" \
    -DCMAKE_CXX_FLAGS="-specs=$WORK/$cpu.specs -ffile-prefix-map=$PWD/= -ffile-prefix-map=$TOOLS/=" \
    -DCMAKE_SHARED_LINKER_FLAGS="$LINK" \
    -DCMAKE_JS_INC="$prefix/include/node;$prefix/include;$PWD/node_modules/node-addon-api" >/dev/null
  cmake --build "$folder" --target "$3" --parallel "$(nproc)"
  install -D "$folder/$3.node" "$STAGE/prebuilds/linux-$1/$4"
}

for arch in x64 arm64; do
  build "$arch" "${MAJORS[0]}" loopscope loopscope.node
  for major in "${MAJORS[@]}"; do
    build "$arch" "$major" loopscope_v8 "loopscope-v8.$(with_node "$major" node -p process.versions.modules).node"
  done
done

cd "$STAGE"
npm pkg delete scripts devDependencies
echo "out/release/$(npm pack --silent --pack-destination "$WORK")"
