//! What every target does with a message that its parser has accepted.

use postern_protocol::amqp::Properties;
use postern_protocol::amqp::content::delivered_properties;
use postern_protocol::amqp1::{Outbound, Sections};
use postern_protocol::death::{Death, Reason, Target, former_queues};
use postern_protocol::encoding::{Encoding, Raw};
use postern_protocol::http::{Standing, Topic, render};
use postern_protocol::masking::{Contents, MaskedField, Method, Part};
use postern_protocol::mqtt::message::Published;
use postern_protocol::mqtt::{Frame, Incoming, Publish, Sender, Version};
use postern_protocol::native::{Delivered, Tag};
use postern_protocol::{Message, MessageId, Timestamp, stomp};

pub const NOW: Timestamp = Timestamp(1 << 40);

pub fn id() -> MessageId {
    MessageId::from_random(7)
}

/// It must survive storage and a death, and be well formed on every protocol.
pub fn pass_on(message: &Message) {
    assert!(
        Message::from_stored(message.properties(), message.body())
            .is_ok_and(|read| read == *message)
    );
    let target = Target::Exchange {
        name: "dead".into(),
        routing_key: None,
    };
    let death = Death {
        vhost: "/".into(),
        queue: "q".into(),
        target,
        reason: Reason::Rejected,
        failures: 1,
        time: NOW,
    };
    let dead = death.stamp(message);
    assert!(former_queues(&dead).contains(&death.queue));
    for message in [message, &dead] {
        let [amqp, native, http] = show(message);
        assert!(Properties::parse(&amqp).is_ok());
        assert!(Raw::parse(Encoding::Json, &http).is_ok());
        assert!(!native.is_empty());
        check_mqtt(message);
        let sections = Outbound::of(message, &Default::default()).parts().concat();
        assert!(Sections::parse(&sections).is_ok());
        check_stomp(message);
    }
}

/// No header may end the head early.
fn check_stomp(message: &Message) {
    let mut head = Vec::new();
    stomp::Sender {
        output: &mut head,
        version: stomp::Version::V1_0,
    }
    .begin_message(message, Default::default());
    assert!(!head.contains(&0));
    assert_eq!(
        head.windows(2).position(|pair| pair == b"\n\n"),
        Some(head.len() - 2)
    );
}

fn check_mqtt(message: &Message) {
    let (published, mut packet) = (Published::of(message), Vec::new());
    let publish = Publish {
        topic: &published.topic,
        properties: published.properties(Some(1)),
        ..Publish::default()
    };
    if published.has_valid_topic() {
        Sender {
            output: &mut packet,
            version: Version::V5,
            max_size: usize::MAX,
        }
        .begin_publish(&publish);
        let frame = Frame::peek(&packet, usize::MAX)
            .ok()
            .flatten()
            .expect("the packet is whole");
        assert_eq!(
            Incoming::parse(frame, Version::V5),
            Ok(Incoming::Publish(publish.into()))
        );
    }
}

/// As AMQP properties, native frames and HTTP's JSON. It is masked too.
pub fn show(message: &Message) -> [Vec<u8>; 3] {
    let field = |part, name: &str| MaskedField {
        part,
        name: name.into(),
        method: Method::Last4,
    };
    Contents::of(message).mask(&[&field(Part::Json, "$..a"), &field(Part::Header, "a")]);
    let (tag, mut native) = (
        Tag {
            connection: 1,
            number: 1,
        },
        Vec::new(),
    );
    let delivered = Delivered {
        consumer_tag: tag,
        delivery_tag: tag,
        queue: "q",
        delivery_count: 1,
        redelivered: false,
        offset: None,
        message,
    };
    [Encoding::Json, Encoding::MessagePack]
        .into_iter()
        .for_each(|encoding| delivered.write(&mut native, encoding));
    let http: String =
        render(topic(), vec![(message.clone(), Standing::default())], false).collect();
    [
        delivered_properties(message, Some(("x-delivery-count", 1))).into_owned(),
        native,
        http.into_bytes(),
    ]
}

pub fn topic() -> Topic {
    Topic::try_from("t.dlq".to_owned()).expect("the name is valid")
}
