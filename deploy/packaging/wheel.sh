# shellcheck shell=bash
# The Python wheel. It has no Python code: pip installs the program as a script, and the rest as data.
: "${root:?the top of the checkout}"

wheel_tools=$root/target/wheel-tools

# The list is copied in last, as the proof that the installation finished.
ensure_wheel_tools() {
    local list=$root/deploy/packaging/requirements.txt
    ensure_client_runtimes
    cmp -s "$list" "$wheel_tools/requirements.txt" && works "$wheel_tools/bin/python" -c '' && return
    say "Installing wheel and auditwheel into $wheel_tools."
    python3 -m venv --clear "$wheel_tools"
    "$wheel_tools/bin/python" -m pip install --quiet --disable-pip-version-check -r "$list" >&2
    cp "$list" "$wheel_tools"
}

pack_wheel() {
    local scratch=$1 destination=$2 version=$3 tree=$4
    local python=$wheel_tools/bin/python base=$scratch/files/postern-$version platform
    mkdir -p "$base".{dist-info,data/scripts,data/data}
    cp "$tree/bin/postern" "$base.data/scripts"
    cp -R "$tree/share" "$base.data/data"
    cat >"$base.dist-info/METADATA" <<END
Metadata-Version: 2.1
Name: postern
Version: $version
Summary: A clustered message broker whose messages are rows in PostgreSQL

This wheel holds the program postern and its manual, and no Python module.
PostgreSQL is not included: install version 14 to 18, or pass --database-url.
END
    cat >"$base.dist-info/WHEEL" <<END
Wheel-Version: 1.0
Generator: deploy/package
Root-Is-Purelib: false
Tag: py3-none-linux_$(uname -m)
END
    "$python" -m wheel pack --dest-dir "$scratch" "$scratch/files" >/dev/null

    # The tag comes from the symbols that the program needs, so pip refuses a system whose C library is too old.
    platform=$("$python" -m auditwheel show --json "$scratch"/*.whl |
        "$python" -c 'import json, sys; print(json.load(sys.stdin)["overall_tag"])')
    [[ $platform == manylinux_* || $platform == musllinux_* ]] ||
        fail "the program needs libraries that a wheel may not assume, so its tag would be $platform."
    "$python" -m wheel tags --remove --platform-tag "$platform" "$scratch"/*.whl >/dev/null
    mv "$scratch"/*.whl "$destination"
}
