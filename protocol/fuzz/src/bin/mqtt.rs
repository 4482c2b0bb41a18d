#![no_main]

use postern_fuzz::{NOW, id, pass_on};
use postern_protocol::mqtt::message::{due_will, retained_copy};
use postern_protocol::mqtt::topic::Filter;
use postern_protocol::mqtt::{Connect, Frame, Incoming, Publish, Version};

fn publish(publish: &Publish<'_>) {
    if let Ok(message) = publish.to_message(id(), NOW, Some("a")) {
        pass_on(&retained_copy(&due_will(&message, NOW), id(), "#"));
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(Some(frame)) = Frame::peek(input, 4096) else {
        return;
    };
    Connect::parse(frame)
        .into_iter()
        .filter_map(|connect| connect.will)
        .for_each(|will| publish(&will));
    for version in [Version::V3_1, Version::V3_1_1, Version::V5] {
        match Incoming::parse(frame, version) {
            Ok(Incoming::Publish(given)) => publish(&given),
            Ok(Incoming::Subscribe(_, filters)) => {
                for filter in filters
                    .iter()
                    .filter_map(|(text, _)| Filter::parse(text).ok())
                {
                    let topic = filter.pattern.replace(['+', '#'], "a");
                    assert!(filter.matches(&topic) && topic.starts_with(filter.fixed_start()));
                }
            }
            _ => {}
        }
    }
});
