//! MQTT, packet by packet. The scenarios with paho-mqtt are in `integration-tests/amqp`.

mod failures;
mod limits;
mod permissions;
mod retained;
mod transports;
mod wills;

use postern_integration_tests::Node;
use postern_integration_tests::mqtt::{Device, Hello};

const TAKEN_OVER: u8 = 0x8e;

fn named(id: &str) -> Hello<'_> {
    Hello {
        id,
        ..Hello::default()
    }
}

fn lasting(id: &str) -> Hello<'_> {
    Hello {
        is_lasting: true,
        ..named(id)
    }
}

#[track_caller]
fn subscriber(node: &Node, hello: Hello<'_>, filter: &str, qos: u8) -> Device {
    let mut device = node.mqtt(hello);
    device.subscribe(filter, qos);
    device
}
