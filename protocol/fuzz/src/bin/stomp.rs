#![no_main]

use bytes::BytesMut;
use postern_fuzz::{NOW, id, pass_on};
use postern_protocol::MessageLimits;
use postern_protocol::stomp::{Connect, Decoder, Destination, Subscribe, Version};

const LIMITS: MessageLimits = MessageLimits {
    body_bytes: 2048,
    header_bytes: 2048,
    header_depth: 8,
};

/// Returns the bodies that come before the end of the input, or its first fault.
fn read(input: &[u8], step: usize, version: Version) -> Vec<Vec<u8>> {
    let (mut decoder, mut buffer, mut bodies) = (Decoder::default(), BytesMut::new(), Vec::new());
    for part in input.chunks(step) {
        buffer.extend_from_slice(part);
        while let Some(peeked) = decoder.peek(&mut buffer, version, LIMITS).transpose() {
            let Ok(frame) = peeked else { return bodies };
            _ = (
                Connect::parse(&frame),
                Subscribe::parse(&frame, [0; 16], NOW),
            );
            Destination::of(&frame)
                .and_then(|destination| frame.to_message(&destination, None, id(), NOW))
                .iter()
                .for_each(pass_on);
            bodies.push(frame.body.to_vec());
            decoder.pop(&mut buffer);
        }
    }
    bodies
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for version in [Version::V1_0, Version::V1_2] {
        assert_eq!(read(input, usize::MAX, version), read(input, 3, version));
    }
});
