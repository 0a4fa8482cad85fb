# Functions that install what CI needs, each only if it is missing.
TOOLS="${XDG_CACHE_HOME:-$HOME/.cache}/loopscope"

need_debian() {
  dpkg-query --status "$@" >/dev/null 2>&1 && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# need_conda FOLDER ARGUMENTS...
need_conda() {
  local folder="$TOOLS/$1"
  shift
  [ -s "$folder/conda-meta/history" ] || micromamba create -y -q -p "$folder" -c conda-forge "$@"
}

is_system_node() { [ "$(node -p 'parseInt(process.versions.node)')" = "$1" ]; }

need_node() { is_system_node "$1" || need_conda "node$1" "nodejs=$1"; }

# with_node MAJOR COMMAND...
with_node() {
  local major="$1"
  shift
  if is_system_node "$major"; then "$@"; else PATH="$TOOLS/node$major/bin:$PATH" "$@"; fi
}
