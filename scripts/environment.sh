# Sourced by the other scripts: `prepare NAME PIP_ARGUMENTS...` makes .venv-NAME once, installs
# the checkout into it, and puts it on the PATH. PYTHON picks the interpreter, VENV the folder.
repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

prepare() {
    local python=${PYTHON:-python3} venv=${VENV:-$repository/.venv-$1} wanted
    shift
    wanted="$(cd "$repository" && cat pyproject.toml setup.py mnist_store/_kernel/{*.[ch],*/*.h} | cksum) $*"
    if [[ ! -f $venv/installed || $(< "$venv/installed") != "$wanted" ]]; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
            echo "mnist-store needs Python 3.11 or later. Set PYTHON to one." >&2
            exit 1
        }
        echo "Installing into $venv (only this once) ..." >&2
        [[ -x $venv/bin/python ]] || "$python" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet 'pip>=25.1'  # for --group
        (cd "$repository" && "$venv/bin/python" -m pip install --quiet "$@")
        echo "$wanted" > "$venv/installed"
    fi
    export PATH="$venv/bin:$PATH"
}
