#![no_main]

use postern_fuzz::{NOW, id, show};
use postern_protocol::{Draft, Message};

// A damaged row may show as anything, but must not panic. The input is a row, and is also laid over a sound one.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let draft = Draft {
        exchange: "e",
        routing_key: "k",
        basic_properties: input,
        ..Draft::default()
    };
    let mut damaged = Message::new(id(), NOW, draft).properties().to_vec();
    damaged
        .iter_mut()
        .zip(input.iter().rev())
        .for_each(|(byte, noise)| *byte ^= noise.saturating_sub(0xc0));
    for properties in [input, &damaged] {
        Message::from_stored(properties, input)
            .iter()
            .for_each(|message| drop(show(message)));
    }
});
