//! What `postern dev` prints once the cluster is ready.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use super::plan::{NodePlan, Plan};
use crate::cli::terminal::aligned;
use crate::server::settings::{Settings, reachable};

/// Where the client commands connect unless told otherwise.
const CLIENT_DEFAULT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 5678);

pub(super) fn print(banner: &str) {
    // A closed standard output is no reason to stop a working cluster.
    if let Err(error) = io::stdout().write_all(banner.as_bytes()) {
        tracing::warn!(%error, "cannot print the addresses");
    }
}

pub(super) fn render(plan: &Plan, pids: &[u32], settings: &Settings, program: &Path) -> String {
    let user = &settings.admin_user;
    let login = if settings.is_local_mode() {
        "guest / guest (local mode)".to_owned()
    } else {
        format!("{user} with admin_password; set POSTERN_USER and POSTERN_PASSWORD to match")
    };
    let program = shell_word(&program.to_string_lossy());
    format!(
        "\n{}\nLogin: {login}\n\nTry, in two other terminals:\n  {program} publish --queue hello{}\n  \
         {program} consume --queue hello{}\n\nReady. Press Ctrl-C to stop.\n",
        table(plan, pids),
        address_flag(plan.nodes.first()),
        address_flag(plan.nodes.last()),
    )
}

fn table(plan: &Plan, pids: &[u32]) -> String {
    let mut header = vec!["node".to_owned(), "pid".to_owned()];
    if let Some(first) = plan.nodes.first() {
        let addresses = first.settings.addresses();
        header.extend(
            addresses
                .iter()
                .map(|(key, _)| key.trim_end_matches("_addr").to_owned()),
        );
    }
    let mut rows = vec![header];
    for (node, pid) in plan.nodes.iter().zip(pids) {
        let mut row = vec![node.id.to_string(), pid.to_string()];
        let addresses = node.settings.addresses();
        row.extend(addresses.iter().map(|(_, address)| address.to_string()));
        rows.push(row);
    }
    aligned(&rows)
}

fn address_flag(node: Option<&NodePlan>) -> String {
    match node.map(|node| reachable(node.settings.native_addr)) {
        None | Some(CLIENT_DEFAULT) => String::new(),
        Some(address) => format!(" --address {}", shell_word(&address.to_string())),
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:".contains(c);
    if text.chars().all(is_plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::super::plan_from_variables;
    use super::*;

    #[test]
    fn shows_every_node_and_commands_that_cross_the_cluster() {
        let (plan, settings) = plan_from_variables(&[], 2).unwrap();
        let expected = r"
node  pid  native          amqp            http            management       metrics          peer
1     70   127.0.0.1:5678  127.0.0.1:5672  127.0.0.1:7800  127.0.0.1:15672  127.0.0.1:15692  127.0.0.1:25672
2     71   127.0.0.1:5679  127.0.0.1:5673  127.0.0.1:7801  127.0.0.1:15673  127.0.0.1:15693  127.0.0.1:25673

Login: guest / guest (local mode)

Try, in two other terminals:
  '/jo'\''s bin/postern' publish --queue hello
  '/jo'\''s bin/postern' consume --queue hello --address 127.0.0.1:5679

Ready. Press Ctrl-C to stop.
";
        let program = Path::new("/jo's bin/postern");
        assert_eq!(render(&plan, &[70, 71], &settings, program), expected);
    }

    #[test]
    fn never_shows_the_password() {
        let (plan, settings) =
            plan_from_variables(&[("POSTERN_ADMIN_PASSWORD", "hunter2")], 1).unwrap();
        let banner = render(&plan, &[70], &settings, Path::new("postern"));
        assert!(banner.contains("POSTERN_PASSWORD"), "{banner}");
        assert!(!banner.contains("hunter2"), "{banner}");
    }
}
