# shellcheck shell=bash
# The SDKs, in forms that install from a file.
: "${root:?the top of the checkout}"

# From a copy, since packing deletes and rebuilds dist, which a test may be using.
pack_node() {
    local scratch=$1 destination=$2
    cp -R "$root"/protocol/clients/node/{.npmrc,README.md,package.json,package-lock.json,tsconfig.json,src} "$scratch"
    npm_install "$scratch"
    (cd "$scratch" && npm pack --loglevel=error --pack-destination "$destination" >&2)
}

# The module's source, for a `replace` directive. It has no dependencies, so Go then needs no network.
pack_go() {
    local scratch=$1 destination=$2 name=postern-go-$3
    mkdir "$scratch/$name"
    cp "$root"/protocol/clients/go/{README.md,go.mod,*.go} "$scratch/$name"
    rm -f "$scratch/$name"/*_test.go
    archive "$scratch" "$name" "$destination"
}
