# What the install scripts share. Everything but Debian's packages goes under .tools/.

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
TOOLS="$ROOT/.tools"

has() { command -v "$1" >/dev/null; }

fail() {
  echo "$(basename "$0"): $*" >&2
  exit 2
}

# A folder is ready once it records what it was asked to hold, so a changed pin or a broken-off install starts afresh.
is_ready() { [[ $(cat "$TOOLS/$1/.ready" 2>/dev/null) == "${*:2}" ]]; }
mark_ready() { echo "${*:2}" >"$TOOLS/$1/.ready"; }

python_environment() { # FOLDER REQUIREMENT...
  is_ready "$@" && return 0
  "${PYTHON:-python3}" -m venv --clear "$TOOLS/$1"
  "$TOOLS/$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
  mark_ready "$@"
}

conda_forge() { # FOLDER PACKAGE...
  is_ready "$@" && return 0
  has micromamba || fail "micromamba is missing. Install it, or put this on PATH yourself: ${*:2}"
  rm -rf "${TOOLS:?}/$1"
  micromamba create --quiet --yes --prefix "$TOOLS/$1" --override-channels --channel conda-forge "${@:2}"
  mark_ready "$@"
}

debian() { # PACKAGE...
  has apt-get || fail "apt-get is missing. Install these with your own package manager: $*"
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get -qq update
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}" >/dev/null
}
