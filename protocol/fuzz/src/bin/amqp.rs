#![no_main]

use postern_fuzz::{NOW, id, pass_on};
use postern_protocol::amqp::content::Published;
use postern_protocol::amqp::frame::{ContentHeader, Frame};
use postern_protocol::amqp::{FieldTable, Method, Properties, credentials, encode_table};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    _ = (
        Frame::peek(input, 4096),
        ContentHeader::parse(input),
        Method::parse(input),
    );
    _ = ["PLAIN", "AMQPLAIN"].map(|mechanism| credentials(mechanism, input));
    if let Ok(table) = FieldTable(input).to_table() {
        assert!(FieldTable(&encode_table(&table)).to_table().is_ok());
    }
    let Ok(properties) = Properties::parse(input) else {
        return;
    };
    let published = Published {
        exchange: "",
        routing_key: "q",
        properties,
        body: input,
    };
    published.into_message(id(), NOW).iter().for_each(pass_on);
});
