# shellcheck shell=bash
# Finds and installs what the scripts in deploy and integration-tests need. Source it; do not run it.

say() {
    printf '%s\n' "$*" >&2
}

fail() {
    say "error: $*"
    exit 1
}

have() {
    command -v "$1" >/dev/null 2>&1
}

# sudo may ask for a password only when someone is there to type it.
can_be_root() {
    [[ $EUID -eq 0 ]] || { have sudo && { sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; }; }; }
}

as_root() {
    if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

# One unreachable source fails the update, though the others may have the package.
apt_update() {
    as_root apt-get update -qq >&2 || say "apt-get update failed; going on with the lists at hand."
}

apt_install() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# conda_install PREFIX PACKAGE...
conda_install() {
    local tool
    for tool in micromamba mamba conda; do
        if have "$tool"; then
            say "Installing ${*:2} from conda-forge into $1."
            "$tool" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
            return
        fi
    done
    return 1
}

require_cargo() {
    have cargo || PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
    have cargo || fail "cargo was not found. Install Rust with rustup, then run this again."
}

# build_release CHECKOUT. Prints the program's path, which Cargo must name, since its configuration can move the target folder.
build_release() {
    local program
    # From inside the checkout, so that .cargo/config.toml applies and PCRE2 is linked statically.
    program=$(cd "$1" && cargo build --release --locked -p postern --message-format=json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\/postern\)".*/\1/p') || fail "the build failed."
    [[ -x $program ]] || fail "cargo did not report where it put the postern program."
    printf '%s\n' "$program"
}

# The places that broker/src/server/private_database/programs.rs searches, in the same order.
postgresql_folders() {
    local version
    tr ':' '\n' <<<"$PATH"
    pg_config --bindir 2>/dev/null || true
    for version in 18 17 16 15 14; do
        printf '%s\n' "/usr/lib/postgresql/$version/bin" "/usr/pgsql-$version/bin" \
            {/opt/homebrew,/usr/local,/home/linuxbrew/.linuxbrew}"/opt/postgresql@$version/bin" \
            "/Applications/Postgres.app/Contents/Versions/$version/bin"
    done
    printf '%s\n' {/usr,/usr/local/pgsql,/opt/conda,/opt/postern/postgresql}/bin "${CONDA_PREFIX:-/usr}/bin" \
        "$HOME"/{.local/share/postern/postgresql,miniforge3,miniconda3,anaconda3,micromamba}/bin
}

# Root runs PostgreSQL as another user, to whom a folder such as /root is closed.
others_can_enter() {
    local folder=$1
    while [[ $folder == /?* ]]; do
        [[ -n $(find -H "$folder" -maxdepth 0 -perm -001) ]] || return 1
        folder=$(dirname "$folder")
    done
}

# Prints the first folder that has PostgreSQL 14 to 18 and every program named.
find_postgresql() {
    local folder program
    while IFS= read -r folder; do
        [[ $folder == /* ]] || continue
        for program in initdb "$@"; do
            [[ -x $folder/$program ]] || continue 2
        done
        [[ $EUID -ne 0 ]] || others_can_enter "$folder" || continue
        if [[ $("$folder/postgres" --version 2>/dev/null) =~ \)\ 1[4-8] ]]; then
            printf '%s\n' "$folder"
            return
        fi
    done <<<"$(postgresql_folders)"
    return 1
}

install_system_postgresql() {
    if have apt-get && can_be_root; then
        say "Installing the postgresql package with apt-get. It also sets up a system server, which Postern does not use."
        apt_update
        apt_install postgresql
    elif have dnf && can_be_root; then
        say "Installing the postgresql-server package with dnf."
        as_root dnf install -y postgresql-server postgresql-contrib >&2
    elif have brew && [[ $EUID -ne 0 ]]; then
        say "Installing postgresql@18 with Homebrew."
        brew install postgresql@18 >&2
    else
        return 1
    fi
}

# Installs PostgreSQL unless it is there with every program named, and prints its folder.
ensure_postgresql() {
    find_postgresql "$@" && return
    say "PostgreSQL 14 to 18 ($*) was not found, so it will be installed."
    install_system_postgresql && find_postgresql "$@" && return

    local prefix=$HOME/.local/share/postern/postgresql
    [[ $EUID -ne 0 ]] || prefix=/opt/postern/postgresql
    conda_install "$prefix" 'postgresql>=14,<19' && find_postgresql "$@" && return
    fail "could not install PostgreSQL. Install a version from 14 to 18 and put its programs on PATH," \
        "or install micromamba, which needs no root, and run this again."
}
