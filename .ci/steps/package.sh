need_debian cmake binutils qemu-user mmdebstrap
need_conda zig zig=0.15
# Debian's Node for arm64 and its libraries, unpacked and not installed.
if [ ! -x "$TOOLS/node-arm64/lib/ld-linux-aarch64.so.1" ]; then
  rm -rf "$TOOLS/node-arm64"
  mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu --include=nodejs trixie "$TOOLS/node-arm64"
  ln -sfT usr/lib "$TOOLS/node-arm64/lib"
fi
npm run release
npm run test:consumers -- test/consumers/package
