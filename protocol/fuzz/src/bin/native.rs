#![no_main]

use postern_fuzz::{NOW, id, pass_on};
use postern_protocol::Message;
use postern_protocol::encoding::{Encoding, Raw};
use postern_protocol::native::client::Incoming;
use postern_protocol::native::{Command, Request, frame};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = frame::peek(input, frame::DEFAULT_MAX_SIZE);
    for encoding in [Encoding::Json, Encoding::MessagePack] {
        _ = Incoming::parse(encoding, input);
        if let Ok(raw) = Raw::parse(encoding, input) {
            _ = (raw.to_value(), raw.count_items());
            assert!(
                raw.to_json()
                    .is_none_or(|json| Raw::parse(Encoding::Json, &json).is_ok())
            );
        }
        if let Ok(Ok(Command::Publish(publish))) =
            Request::parse(encoding, input).map(|request| request.command())
        {
            pass_on(&Message::new(id(), NOW, publish.draft()));
        }
    }
});
