# shellcheck shell=bash
# The Debian package. Its control file and maintainer scripts are in debian/.
: "${root:?the top of the checkout}"

ensure_deb_tools() {
    have dpkg-shlibdeps && have apt-get && return
    if ! have apt-get || ! can_be_root; then
        fail "the .deb needs Debian or Ubuntu, with dpkg-dev. Install that, or name only the other packages."
    fi
    say "dpkg-dev was not found, so it will be installed."
    apt_update
    apt_install dpkg-dev
}

pack_deb() {
    local scratch=$1 destination=$2 version=$3 tree=$4
    local sources=$root/deploy/packaging/debian files=$scratch/debian/postern
    mkdir -p "$files"/{DEBIAN,lib/systemd/system}
    cp -R "$tree" "$files/usr"
    # Debian's zsh looks here instead.
    mv "$files"/usr/share/zsh/{site-functions,vendor-completions}
    sed 's|^ExecStart=/usr/local/bin/|ExecStart=/usr/bin/|' "$root/deploy/postern.service" \
        >"$files/lib/systemd/system/postern.service"
    install -D -m 644 "$root/deploy/postern.toml" "$files/etc/postern/postern.toml"
    install -D -m 600 "$root/deploy/secrets.env" "$files/etc/postern/secrets.env"
    install -D -m 644 "$sources/needrestart.conf" "$files/etc/needrestart/conf.d/postern.conf"

    install -m 755 "$sources"/{postinst,prerm,postrm} "$files/DEBIAN"
    find "$files/etc" -type f -printf '/etc/%P\n' | sort >"$files/DEBIAN/conffiles"
    (cd "$files" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

    cp "$sources/control" "$scratch/debian"
    # dpkg-gencontrol reads the version from a changelog, which is not shipped.
    printf 'postern (%s) unstable; urgency=medium\n\n  * Release.\n\n -- Postern <>  %s\n' \
        "$version" "$(date -R)" >"$scratch/debian/changelog"
    (cd "$scratch" && dpkg-shlibdeps "$files/usr/bin/postern" && dpkg-gencontrol -P"$files")
    dpkg-deb --root-owner-group -Zgzip --build "$files" "$destination" >/dev/null
}
