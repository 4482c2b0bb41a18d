//! The sample settings file, with the systemd unit's command.

use std::net::TcpListener;
use std::process::Command;

use postern_integration_tests::{Client, Cluster, Node, postern, run, wait_until};

use super::site::{HAPROXY_HOST, Site, host_of};
use super::{PASSWORD, read, swap};

/// The systemd unit's command, on `sample` and with the three secrets that the sample names.
fn unit_command(node: &mut Node, site: &Site, sample: &str, host: &str) -> Command {
    let sample = swap(sample, "node_id = 1", &format!("node_id = {}", node.id));
    let sample = swap(
        &site.adapt(&sample, host),
        "/var/lib/postern",
        node.data_dir().to_str().unwrap(),
    );
    let file = site.write(&format!("postern-{}.toml", node.id), &sample);
    let unit = swap(&read("postern.service"), "/etc/postern/postern.toml", &file);
    let arguments = unit
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/postern "))
        .unwrap();
    let mut command = postern(&Vec::from_iter(arguments.split(' ')));
    command.env("POSTERN_DATABASE_URL", &node.settings["database_url"]);
    command
        .env("POSTERN_CLUSTER_SECRET", PASSWORD)
        .env("POSTERN_ADMIN_PASSWORD", PASSWORD);
    // Only for the harness, which probes there.
    node.set("metrics_addr", &site.address(&host_of(node.id), 15692));
    command
}

fn start_from_sample(cluster: &mut Cluster, site: &Site, sample: &str) {
    for node in &mut cluster.nodes {
        let mut command = unit_command(node, site, sample, &host_of(node.id));
        node.spawn_with(&mut command);
    }
    cluster.nodes.iter_mut().for_each(Node::wait_until_ready);
}

#[test]
fn the_sample_settings_need_their_secrets_and_run_with_and_without_their_options() {
    let (site, mut cluster, sample) = (Site::new(), Cluster::new(3), read("postern.toml"));
    // With its port taken, a node that got past its settings would end too, and never listen beyond loopback.
    let taken = TcpListener::bind(site.address(&host_of(1), 5678)).unwrap();
    for key in ["database_url", "cluster_secret", "admin_password"] {
        let mut command = unit_command(&mut cluster[1], &site, &sample, "0.0.0.0");
        run(
            command.env_remove(format!("POSTERN_{}", key.to_uppercase())),
            b"",
        )
        .fails_with(key);
    }
    drop(taken);

    let _haproxy = site.start_haproxy();
    start_from_sample(&mut cluster, &site, &sample);
    let mut client =
        Client::log_in(&site.address(&host_of(2), 5678), "/", "admin", PASSWORD).unwrap();
    client.declare("q");
    client.publish("q", "kept");
    cluster.nodes.iter_mut().for_each(Node::stop);

    let hosts = Vec::from_iter((1..=3).map(host_of).chain([HAPROXY_HOST.into()]));
    let issued = rcgen::generate_simple_self_signed(hosts).unwrap();
    site.write("node.key", &issued.signing_key.serialize_pem());
    let [authority, _] = ["ca.crt", "node.crt"].map(|name| site.write(name, &issued.cert.pem()));
    // An option has no space after its `#`.
    let options = sample.lines().map(|line| match line.strip_prefix('#') {
        Some(option) if option.starts_with(char::is_alphabetic) => option,
        _ => line,
    });
    let with_options = swap(
        &Vec::from_iter(options).join("\n"),
        "/etc/postern",
        site.folder.path().to_str().unwrap(),
    );
    start_from_sample(&mut cluster, &site, &with_options);
    let address = format!("tls://{}", site.address(HAPROXY_HOST, 5678));
    let mut consume = postern(&[
        "consume",
        "--queue",
        "q",
        "--count",
        "1",
        "--address",
        &address,
    ]);
    consume.args([
        "--user",
        "admin",
        "--password",
        PASSWORD,
        "--tls-ca-file",
        &authority,
    ]);
    wait_until("the message comes through HAProxy over TLS", || {
        run(&mut consume, b"").stdout == b"kept\n"
    });
}
