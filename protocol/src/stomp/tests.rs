use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{MessageId, MessageLimits, Timestamp};

const LIMITS: MessageLimits = MessageLimits {
    body_bytes: 64,
    header_bytes: 1024,
    header_depth: 4,
};

type Read = (Vec<(String, String)>, Vec<u8>);

fn read(bytes: &[u8], step: usize, version: Version) -> Result<Vec<Read>, Failure> {
    let (mut decoder, mut input, mut frames) = (Decoder::default(), BytesMut::new(), Vec::new());
    for part in bytes.chunks(step) {
        input.extend_from_slice(part);
        while let Some(frame) = decoder.peek(&mut input, version, LIMITS)? {
            let headers = frame
                .headers
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()));
            frames.push((headers.collect(), frame.body.to_vec()));
            decoder.pop(&mut input);
        }
    }
    Ok(frames)
}

#[test]
fn a_frame_as_clients_write_it_reads_the_same_however_it_arrives() {
    for (version, bytes, value, body) in [
        (
            Version::V1_2,
            &b"\r\n\nSEND\r\nk:a\\c\\\\\\n:b\r\nk:second\r\n\r\nhi\n\0\n"[..],
            "a:\\\n:b",
            &b"hi\n"[..],
        ),
        (Version::V1_2, b"SEND\nk: a \n\n\n\n\0", " a ", b"\n\n"),
        (Version::V1_2, b"CONNECT\nk:a\\c\\x\n\n\0", "a\\c\\x", b""),
        (Version::V1_2, b"STOMP\nk:a\\c\n\n\0", "a:", b""),
        (Version::V1_0, b"SEND\nk: C:\\temp\n\n\0", "C:\\temp", b""),
    ] {
        for step in 1..=bytes.len() {
            let expected = (vec![("k".to_owned(), value.to_owned())], body.to_vec());
            assert_eq!(read(&bytes.repeat(2), step, version), Ok(vec![expected; 2]));
        }
    }
}

#[test]
fn a_bad_frame_is_refused_with_its_cause_before_it_has_ended() {
    for (bytes, cause) in [
        (b"AMQP".to_vec(), "must begin with a command"),
        (b"send\n".to_vec(), "must begin with a command"),
        (b"SEND\nk:v\n\0".to_vec(), "empty line"),
        (b"SEND\nk\n\n".to_vec(), "no colon"),
        (b"SEND\nk:\\t\n\n".to_vec(), "backslash"),
        (b"SEND\nk:\xff\n\n".to_vec(), "UTF-8"),
        (b"SEND\ncontent-length:-1\n\n".to_vec(), "a number of bytes"),
        (
            b"SEND\ncontent-length:18446744073709551615\n\n".to_vec(),
            "64",
        ),
        (
            "SEND\ncontent-length:1\n\né".into(),
            "bytes, not characters",
        ),
        ([&b"SEND\n\n"[..], &[b'x'; 65]].concat(), "64"),
        ([&b"SEND\nk:"[..], &[b'x'; 1024]].concat(), "1024"),
    ] {
        for step in [1, 7, bytes.len()] {
            let failure = read(&bytes, step, Version::V1_2).unwrap_err();
            assert!(failure.cause.contains(cause), "{failure} lacks {cause}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_message_keeps_its_headers_and_body_and_none_can_forge_another(
        name in "k[a:\\\\\n\r é]{0,6}",
        value in "[a:\\\\\n\r é]{0,12}",
        body in prop::collection::vec(any::<u8>(), 0..64),
        step in 1..40usize,
    ) {
        let headers = [(name.as_str().into(), value.as_str().into()), ("subscription".into(), "forged".into())];
        let sent = Frame { command: Command::Send, headers: headers.into(), body: &body };
        let message = sent.to_message(&Destination::parse("/topic/a%2Fb")?, None, MessageId::from_random(0), Timestamp(0))?;
        for version in [Version::V1_0, Version::V1_1, Version::V1_2] {
            let mut output = Vec::new();
            Sender { output: &mut output, version }.begin_message(&message, Standing::default());
            let frame = [b"SEND", &output["MESSAGE".len()..], &body, FRAME_END].concat();
            let frames = read(&frame, step, version)?;
            let [(headers, received)] = &frames[..] else { panic!("{frames:?}") };
            prop_assert_eq!((received, headers.len()), (&body, 5));
            prop_assert_eq!(&headers[1].1, "/topic/a%2Fb");
            prop_assert!(version != Version::V1_2 || headers[2] == (name.clone(), value.clone()));
        }
    }
}
