//! Clients that come and go.

use futures_util::future::try_join_all;
use lapin::options::QueueDeclareOptions;
use postern_integration_tests::Cluster;
use postern_integration_tests::amqp::{Amqp, Wait};

use crate::seconds;

/// Each burst meets a node that has not seen the password yet.
pub fn short_lived() -> bool {
    let cluster = Cluster::start_with(3, &[("admin_password", "guest")]);
    let [one, burst] = [(1, 1), (2, 500)].map(|(node, count)| {
        let log_in = |_| Amqp::log_in(cluster[node].amqp_address(), "guest", "guest");
        seconds(|| try_join_all((0..count).map(log_in)).wait())
    });
    println!(
        "AMQP logins: one {:.0} ms, 500 at once {:.0} ms, ratio {:.0}",
        one * 1e3,
        burst * 1e3,
        burst / one
    );
    let client = cluster[3].amqp();
    let reply_queue = |_| {
        let options = QueueDeclareOptions::exclusive().auto_delete();
        let queue = client
            .queue_declare("".into(), options, Default::default())
            .wait();
        let replies = client
            .try_consume(
                queue.name().as_str(),
                Default::default(),
                serde_json::json!({}),
            )
            .wait();
        client
            .basic_cancel(replies.0.tag(), Default::default())
            .wait();
    };
    println!(
        "a reply queue: {:.1} ms",
        seconds(|| (0..500).for_each(reply_queue)) * 1e3 / 500.0
    );
    burst < 2.0
}
