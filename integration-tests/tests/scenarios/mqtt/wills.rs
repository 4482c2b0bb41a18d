//! The order of a will among its client's publishes.

use postern_integration_tests::Cluster;
use postern_integration_tests::mqtt::{Hello, PUBREC, Publish};

use super::{lasting, named, subscriber};

#[test]
fn a_will_with_qos_2_follows_the_publishes_with_qos_2() {
    let cluster = Cluster::start(1);
    let mut watcher = subscriber(&cluster[1], named("watcher"), "status", 1);
    let mut device = cluster[1].mqtt(Hello {
        will: Some(("status", "offline")),
        is_will_exact: true,
        ..lasting("device")
    });
    device.ask(&Publish::new("status", "online", 2).packet(), PUBREC);
    drop(device);
    assert_eq!(
        [(); 2].map(|()| watcher.take_acked().text().to_owned()),
        ["online", "offline"]
    );
}
