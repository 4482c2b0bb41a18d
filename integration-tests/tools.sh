# shellcheck shell=bash
# Finds and installs what the tests need beyond PostgreSQL. Source it after deploy/install.sh, with `root` set.

tools=$root/integration-tests/.tools
export PATH="$PATH:$tools/bin"
# Nothing is compiled from C, and no other toolchain or module is fetched.
export CGO_ENABLED=0 GOTOOLCHAIN=local

promtool_works() {
    hash -r
    promtool --version >/dev/null 2>&1
}

# Unpacked, not installed: that needs no root and starts no Prometheus service.
unpack_debian_promtool() {
    local package download=$tools/download
    for package in promtool prometheus; do
        rm -rf "$download"
        mkdir -p "$download" "$tools/bin"
        if (cd "$download" && apt-get download -qq "$package" && dpkg-deb --extract ./*.deb . &&
            mv usr/bin/promtool "$tools/bin/") 2>/dev/null; then
            say "Unpacked promtool from the $package package into $tools/bin."
            break
        fi
    done
    rm -rf "$download"
    promtool_works
}

ensure_promtool() {
    promtool_works && return
    say "promtool was not found, so it will be installed."
    if have apt-get; then
        unpack_debian_promtool && return
        can_be_root && apt_update && unpack_debian_promtool && return
    fi
    # conda-forge is no help here: its prometheus package leaves promtool out.
    have dnf && can_be_root && as_root dnf install -y /usr/bin/promtool >&2 && promtool_works && return
    have brew && brew install prometheus >&2 && promtool_works && return
    fail "could not install promtool. It comes with Prometheus; put it on PATH and run this again."
}

has_client_runtimes() {
    hash -r
    have npm && node -e 'process.exit(Number(parseInt(process.versions.node) < 20))' 2>/dev/null && python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

# The AMQP scenarios use clients in Python and Node.js; one SDK and the console's tests use Node.js too.
ensure_client_runtimes() {
    has_client_runtimes && return
    say "Python 3.11 or later, Node.js 20 or later, or npm was not found, so they will be installed."
    if have apt-get && can_be_root; then
        apt_update
        apt_install python3-venv && { have npm || apt_install nodejs npm; } && has_client_runtimes && return
    fi
    [[ -d $tools/runtimes ]] || conda_install "$tools/runtimes" 'python>=3.11' pip 'nodejs>=20' || true
    export PATH="$tools/runtimes/bin:$PATH"
    has_client_runtimes || fail "could not install them. Put python3, node and npm on PATH, and run this again."
}

go_works() {
    hash -r
    [[ $(go version 2>/dev/null) =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 22))
}

ensure_go() {
    [[ ! -d $tools/go ]] || export PATH="$tools/go/bin:$PATH"
    go_works && return
    say "Go 1.22 or later was not found, so it will be installed."
    conda_install "$tools/go" 'go-nocgo>=1.22' && export PATH="$tools/go/bin:$PATH" && go_works && return
    have apt-get && can_be_root && apt_update && apt_install golang-go && go_works && return
    have brew && brew install go >&2 && go_works && return
    fail "could not install Go. Put Go 1.22 or later, or micromamba, on PATH and run this again."
}

ensure_chromium() {
    [[ -n ${CHROMIUM:-} ]] || have chromium && return
    say "Chromium was not found, so it will be installed."
    have apt-get && can_be_root && apt_update && apt_install chromium fonts-dejavu-core && return
    fail "could not install Chromium. Put it on PATH as chromium, or name it in CHROMIUM, and run this again."
}

# npm_install FOLDER. The lock file is copied in last, as the proof that the installation finished.
npm_install() {
    cmp -s "$1/package-lock.json" "$1/node_modules/.installed.json" && return
    (cd "$1" && npm ci --no-audit --no-fund --ignore-scripts --loglevel=error >&2)
    cp "$1/package-lock.json" "$1/node_modules/.installed.json"
}

npm_packages=(protocol/clients/node integration-tests/console)

ensure_test_tools() {
    local package
    ensure_promtool
    ensure_client_runtimes
    ensure_go
    ensure_chromium
    "$root/integration-tests/amqp/install"
    for package in "${npm_packages[@]}"; do
        npm_install "$root/$package"
    done
}
