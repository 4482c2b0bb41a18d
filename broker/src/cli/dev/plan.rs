//! Each node's addresses and folder.

use std::net::{SocketAddr, TcpListener};

use super::{DevError, folders};
use crate::server::settings::{Settings, Sources, reachable};

pub(super) struct Plan {
    pub nodes: Vec<NodePlan>,
}

pub(super) struct NodePlan {
    pub id: u16,
    /// The shared settings, with this node's addresses and folder.
    pub settings: Settings,
}

impl Plan {
    pub fn new(shared: &Settings, sources: &Sources, count: u16) -> Result<Self, DevError> {
        let refuse = |key, problem: &str| Err(sources.invalid(key, problem).into());
        let chosen = "is chosen by `postern dev` itself; remove it, or use `postern serve`";
        if !shared.peers.is_empty() {
            return refuse("peers", chosen);
        } else if shared.node_id != 1 {
            return refuse("node_id", chosen);
        } else if shared.tls_cert_file.is_some() {
            let problem = "is not for `postern dev`; use `postern serve`";
            return refuse("tls_cert_file", problem);
        }
        let highest = u16::MAX - count.saturating_sub(1);
        for (key, address) in shared.addresses() {
            if !(1..=highest).contains(&address.port()) {
                let problem = format!(
                    "needs a port from 1 to {highest}, because node N adds N-1 to the port"
                );
                return refuse(key, &problem);
            }
        }
        let nodes = (1..=count).map(|id| NodePlan::new(shared, id)).collect();
        Ok(Self { nodes })
    }

    /// The value of `peers` for every node.
    pub fn peers(&self) -> String {
        let entry = |node: &NodePlan| format!("{}={}", node.id, reachable(node.settings.peer_addr));
        self.nodes.iter().map(entry).collect::<Vec<_>>().join(",")
    }

    /// Holds every port at once, which also finds two nodes that would share one.
    pub fn check_ports_are_free(&self) -> Result<(), DevError> {
        let mut listeners = Vec::new();
        for node in &self.nodes {
            for (key, address) in node.settings.addresses() {
                let taken = |cause| DevError::Port {
                    node: node.id,
                    key,
                    address,
                    cause,
                };
                listeners.push(TcpListener::bind(address).map_err(taken)?);
            }
        }
        Ok(())
    }
}

impl NodePlan {
    fn new(shared: &Settings, id: u16) -> Self {
        let shift = |address: SocketAddr| SocketAddr::new(address.ip(), address.port() + (id - 1));
        let settings = Settings {
            data_dir: folders::node_folder(&shared.data_dir, id),
            native_addr: shift(shared.native_addr),
            amqp_addr: shift(shared.amqp_addr),
            mqtt_addr: shared.mqtt_addr.map(shift),
            stomp_addr: shared.stomp_addr.map(shift),
            http_addr: shift(shared.http_addr),
            management_addr: shift(shared.management_addr),
            metrics_addr: shift(shared.metrics_addr),
            peer_addr: shift(shared.peer_addr),
            ..shared.clone()
        };
        Self { id, settings }
    }
}

#[cfg(test)]
mod tests {
    use super::super::plan_from_variables;

    #[test]
    fn node_n_takes_each_port_plus_n_minus_one() {
        let variables = [
            ("POSTERN_PEER_ADDR", "0.0.0.0:900"),
            ("POSTERN_ADMIN_PASSWORD", "x"),
            ("POSTERN_MQTT_ADDR", "localhost:800"),
            ("POSTERN_STOMP_ADDR", "localhost:700"),
        ];
        let (plan, shared) = plan_from_variables(&variables, 3).unwrap();
        let third = &plan.nodes[2].settings;
        assert_eq!(
            Vec::from_iter(third.addresses().iter().map(|(_, a)| a.port())),
            Vec::from_iter(shared.addresses().iter().map(|(_, a)| a.port() + 2))
        );
        assert_eq!(third.data_dir, shared.data_dir.join("node-3"));
        let peers = "1=127.0.0.1:900,2=127.0.0.1:901,3=127.0.0.1:902";
        assert_eq!(plan.peers(), peers);
    }

    #[test]
    fn settings_that_cannot_serve_every_node_are_refused() {
        for (name, value) in [
            ("POSTERN_NATIVE_ADDR", "localhost:65534"),
            ("POSTERN_METRICS_ADDR", "localhost:0"),
            ("POSTERN_NODE_ID", "2"),
        ] {
            let planned = plan_from_variables(&[(name, value)], 3);
            let message = planned.err().unwrap().to_string();
            assert!(message.contains(name), "{message}");
        }
    }
}
