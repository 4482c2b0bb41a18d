#![no_main]

use postern_fuzz::{NOW, id, pass_on};
use postern_protocol::amqp1::address::Address;
use postern_protocol::amqp1::{
    AttachTerms, Filters, Frame, Item, Outbound, Performative, Sections, Sender, Standing,
};

fn take_frame(body: &[u8]) {
    let Ok(Performative::Attach(attach)) = Performative::parse(body) else {
        return;
    };
    _ = (
        attach.source.address.map(Address::parse),
        attach.properties.to_value(),
    );
    Filters::parse(attach.source.filters, NOW)
        .iter()
        .for_each(|filters| _ = filters.admit(&Outbound::response(attach.properties, 200, &true)));
    let mut answer = Vec::new();
    Sender {
        output: &mut answer,
        channel: 0,
        max_frame_size: usize::MAX,
    }
    .attach(
        &attach,
        &AttachTerms {
            address: None,
            max_message_size: 1,
        },
    );
    assert!(
        Frame::peek(&answer, usize::MAX)
            .is_ok_and(|frame| frame.is_some_and(|frame| frame.size == answer.len()))
    );
}

fn take_message(bytes: &[u8]) {
    let address = Address {
        exchange: "e".into(),
        routing_key: "k".into(),
    };
    let Ok(message) =
        Sections::parse(bytes).and_then(|sections| sections.to_message(&address, id(), NOW))
    else {
        return;
    };
    pass_on(&message);
    let mut bare = bytes;
    while bare
        .first_chunk()
        .is_some_and(|start| matches!(start, [0, 0x53, 0x70..=0x72]))
    {
        Item::split(&mut bare).expect("it has been read before");
    }
    // A section before the bare message may also be named by a symbol, or a longer number.
    if bare.starts_with(&[0, 0x53]) {
        assert!(
            Outbound::of(&message, &Standing::default())
                .parts()
                .concat()
                .ends_with(bare)
        );
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    Frame::peek(input, 4096)
        .into_iter()
        .flatten()
        .for_each(|frame| take_frame(frame.body));
    take_frame(input);
    take_message(input);
});
