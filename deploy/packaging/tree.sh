# shellcheck shell=bash
# The files that the tarball, the .deb and the wheel share, laid out as under /usr. The tarball is this tree and the unit.
: "${root:?the top of the checkout}"

# lay_out_tree PROGRAM TREE
lay_out_tree() {
    local program=$1 tree=$2 share=$2/share
    [[ -f $program && -x $program ]] || fail "$program is not a program."
    # Nodes that use different versions of PCRE2 could disagree on what a permission or a policy matches.
    [[ $(ldd "$program" 2>&1) != *libpcre2* ]] ||
        fail "$program uses the system's PCRE2. Build it with PCRE2_SYS_STATIC=1."
    install -D -m 755 -- "$program" "$tree/bin/postern"
    version_of "$tree/bin/postern" >/dev/null

    mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/postern,postern}
    "$tree/bin/postern" completions bash >"$share/bash-completion/completions/postern"
    "$tree/bin/postern" completions zsh >"$share/zsh/site-functions/_postern"
    "$tree/bin/postern" completions fish >"$share/fish/vendor_completions.d/postern.fish"

    # With the checkout's paths, so that the links between the pages work.
    (cd "$root" && cp -R --parents README.md docs protocol/clients/{go,node}/README.md "$share/doc/postern")
    # The source is not packed, so a link to it becomes its text.
    find "$share/doc/postern" -name '*.md' -exec \
        sed -i -E 's#\[([^]]*)\]\((\.\./)+(broker|cluster|deploy|integration-tests|protocol/src|\.clippy)[^)]*\)#\1#g' {} +
    cp -R "$root"/deploy/{postern.toml,secrets.env,postgresql.conf,haproxy.cfg,kubernetes.yaml,prometheus,grafana} "$share/postern"
    chmod -R u=rwX,go=rX "$tree"
}

# Debian and Python each spell a pre-release their own way, so only a plain version suits all packages.
version_of() {
    [[ $("$1" --version) =~ ^postern\ ([0-9]+\.[0-9]+\.[0-9]+)$ ]] ||
        fail "the program's --version is not of the form 'postern 1.2.3'."
    printf '%s\n' "${BASH_REMATCH[1]}"
}

# archive PARENT NAME DESTINATION. Owned by root, since root's tar would otherwise restore the builder's user.
archive() {
    tar --create --gzip --file "$3/$2.tar.gz" --directory "$1" --sort=name \
        --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX "$2"
}

pack_tarball() {
    local scratch=$1 destination=$2 version=$3 tree=$4 name
    name=postern-$version-linux-$(uname -m)
    cp -R "$tree" "$scratch/$name"
    install -D -m 644 "$root/deploy/postern.service" "$scratch/$name/lib/systemd/system/postern.service"
    archive "$scratch" "$name" "$destination"
}
