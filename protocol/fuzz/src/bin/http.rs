#![no_main]

use postern_fuzz::{NOW, id, pass_on, topic};
use postern_protocol::http::{JsonMessage, PublishQuery};
use postern_protocol::{MessageId, Timestamp, lenient};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(Ok(returned)) =
        lenient::from_json::<JsonMessage>(input).map(|message| message.returned(NOW))
    {
        pass_on(&returned.message);
    }
    let text = String::from_utf8_lossy(input);
    _ = (Timestamp::parse(&text), MessageId::parse(&text));
    if let Ok(query) = lenient::from_query::<PublishQuery>(&text) {
        let headers = ["x-mq-a", "content-type", "idempotency-key"]
            .into_iter()
            .zip(input.split(|byte| *byte == b'&'));
        query
            .message((id(), NOW), &topic(), headers, input)
            .iter()
            .for_each(pass_on);
    }
});
