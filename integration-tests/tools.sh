# shellcheck shell=bash
# Finds and installs what the tests need beyond PostgreSQL. Source it after deploy/install.sh, with `root` set.

tools=$root/integration-tests/.tools
# First, since a tool is put there only if the machine's own is missing or too old.
export PATH="$tools/bin:$PATH"
# Nothing is compiled from C, and no other toolchain or module is fetched.
export CGO_ENABLED=0 GOTOOLCHAIN=local

# works PROGRAM ARGUMENT...
works() {
    hash -r
    "$@" >/dev/null 2>&1
}

# link_tool NAME COMMAND... A script, since an unpacked program must be told where its libraries are.
link_tool() {
    mkdir -p "$tools/bin"
    rm -f "$tools/bin/$1"
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$tools/bin/$1"
    chmod +x "$tools/bin/$1"
}

# unpack_debian PACKAGE PROGRAM... Unpacked, not installed: that needs no root and starts no service.
unpack_debian() {
    local package=$1 folder=$tools/debian/$1 libraries archive program found
    # The libraries that it lacks here, but for web pages' scripts.
    mapfile -t libraries < <(apt-get install --simulate --no-install-recommends "$package" 2>/dev/null |
        awk '$1 == "Inst" && $2 ~ /^lib/ && $2 !~ /^libjs/ { print $2 }')
    rm -rf "$folder"
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "$package" "${libraries[@]}") 2>/dev/null || return
    for archive in "$folder"/*.deb; do
        dpkg-deb --extract "$archive" "$folder" && rm "$archive" || return
    done
    for program in "${@:2}"; do
        found=$(find "$folder" -type f -perm -100 -name "$program" -not -path "$folder/etc/*" -print -quit)
        [[ -z $found ]] ||
            link_tool "$program" env "LD_LIBRARY_PATH=$(printf '%s:' "$folder"/usr/lib/*-linux-*)$folder/usr/lib" "$found"
    done
    say "Unpacked the $package package into $folder."
}

# install_package CHECK PACKAGE PROGRAM... Tries each source until the function CHECK passes.
install_package() {
    local check=$1 package=$2
    if have apt-get; then
        unpack_debian "${@:2}" && "$check" && return
        can_be_root && apt_update && unpack_debian "${@:2}" && "$check" && return
    fi
    have dnf && can_be_root && as_root dnf install -y "$package" >&2 && "$check" && return
    have brew && brew install "$package" >&2 && "$check"
}

prometheus_works() {
    works prometheus --version && works promtool --version
}

ensure_prometheus() {
    prometheus_works && return
    say "Prometheus or promtool was not found, so they will be installed."
    # conda-forge is no help here: its prometheus package leaves promtool out.
    install_package prometheus_works prometheus prometheus promtool && return
    # Newer Debian has promtool in a package of its own.
    have apt-get && unpack_debian promtool promtool && prometheus_works && return
    fail "could not install Prometheus. Put prometheus and promtool on PATH, and run this again."
}

haproxy_works() {
    works haproxy -cc 'version_atleast(2.6)'
}

ensure_haproxy() {
    # An ordinary user's PATH may lack /usr/sbin.
    have haproxy || [[ ! -x /usr/sbin/haproxy ]] || link_tool haproxy /usr/sbin/haproxy
    haproxy_works && return
    say "HAProxy 2.6 or later was not found, so it will be installed."
    install_package haproxy_works haproxy haproxy ||
        fail "could not install HAProxy. Put version 2.6 or later on PATH, and run this again."
}

pgbouncer_works() {
    works pgbouncer --version
}

ensure_pgbouncer() {
    have pgbouncer || [[ ! -x /usr/sbin/pgbouncer ]] || link_tool pgbouncer /usr/sbin/pgbouncer
    pgbouncer_works && return
    say "PgBouncer was not found, so it will be installed."
    install_package pgbouncer_works pgbouncer pgbouncer ||
        fail "could not install PgBouncer. Put it on PATH, and run this again."
}

mosquitto_works() {
    hash -r
    have mosquitto
}

# Only a benchmark needs it.
ensure_mosquitto() {
    mosquitto_works && return
    say "Mosquitto was not found, so it will be installed."
    install_package mosquitto_works mosquitto mosquitto ||
        fail "could not install Mosquitto. Put it on PATH, and run this again."
}

# Version 1 cannot print JSON. No test needs a Docker engine.
compose_works() {
    hash -r
    [[ $(docker-compose config --help 2>/dev/null) == *--format* ]]
}

ensure_compose() {
    compose_works && return
    works docker compose version && link_tool docker-compose docker compose && compose_works && return
    say "Docker Compose 2 or later was not found, so it will be installed."
    conda_install "$tools/compose" 'docker-compose>=2' &&
        link_tool docker-compose "$tools/compose/bin/docker-compose" && compose_works && return
    install_package compose_works docker-compose docker-compose ||
        fail "could not install Docker Compose. Put version 2 or later, or micromamba, on PATH and run this again."
}

has_client_runtimes() {
    hash -r
    have npm && node -e 'process.exit(Number(parseInt(process.versions.node) < 20))' 2>/dev/null &&
        python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
        # Qpid Proton is built from its source.
        [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]]
}

# The AMQP scenarios use clients in Python and Node.js; one SDK and the console's tests use Node.js too.
ensure_client_runtimes() {
    has_client_runtimes && return
    say "Python 3.11 or later with its headers, Node.js 20 or later, or npm was not found, so they will be installed."
    if have apt-get && can_be_root; then
        apt_update
        apt_install python3-venv python3-dev && { have npm || apt_install nodejs npm; } && has_client_runtimes && return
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
    ensure_prometheus
    ensure_haproxy
    ensure_pgbouncer
    ensure_compose
    ensure_client_runtimes
    ensure_go
    ensure_chromium
    "$root/integration-tests/amqp/install"
    for package in "${npm_packages[@]}"; do
        npm_install "$root/$package"
    done
}
