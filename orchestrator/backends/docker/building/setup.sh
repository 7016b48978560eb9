# shellcheck shell=sh disable=SC2154
# The start of every layer of packages: system packages, then $uv and $python. The builder sets the variables.

fail() {
    echo "hwmatrix: $*" >&2
    exit 1
}

missing=
for package in $apt; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing="$missing $package"
done
if [ -n "$missing" ]; then
    command -v apt-get >/dev/null || fail "apt-get: command not found; 'apt' needs an image of Debian's family"
    [ -z "${SSL_CERT_FILE-}" ] || echo "Acquire::https::CaInfo \"$SSL_CERT_FILE\";" >>"$build_context/apt.conf"
    export DEBIAN_FRONTEND=noninteractive
    apt-get -c "$build_context/apt.conf" -q -o APT::Update::Error-Mode=any update
    # shellcheck disable=SC2086
    apt-get -c "$build_context/apt.conf" -q install -y --no-install-recommends $missing
    apt-get clean
    rm -rf /var/lib/apt/lists/*
fi

find_python
if [ -n "$needs_python" ]; then
    uv=$build_context/uv
    if ! "$uv" --version >/dev/null 2>&1; then
        [ -n "$python" ] || fail "python3: command not found, and this machine's uv does not run in the image"
        "$python" -m pip install --quiet --target "$build_context/own" uv
        uv=$build_context/own/bin/uv
    fi

    has=$([ -z "$python" ] || "$python" -c 'import platform; print(platform.python_version())')
    case $has. in
        .) fits= ;;
        "${wanted_python%t}".*) fits=yes ;;
        *) fits=$([ -n "$wanted_python" ] || echo yes) ;;
    esac
    if [ -z "$fits" ]; then
        wanted_python=${wanted_python:-$default_python}
        "$uv" python find --no-project "$wanted_python" >/dev/null 2>&1 ||
            "$uv" python install --no-bin "$wanted_python" || exit "$no_such_python"
        "$uv" venv --seed --no-project --python "$wanted_python" "$venv"
        PATH=$venv/bin:$PATH
        python=$venv/bin/python
    fi
    if [ -n "$equip" ] && [ "$(command -v python)" != "$python" ]; then
        mkdir -p /usr/local/bin
        ln -sf "$python" /usr/local/bin/python
    fi
fi
