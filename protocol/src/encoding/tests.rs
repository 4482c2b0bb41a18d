//! Both encodings against each other, against rmp-serde, and against damaged input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{Table, Value};

pub const ENCODINGS: [Encoding; 2] = [Encoding::Json, Encoding::MessagePack];

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub fn json_values() -> impl Strategy<Value = Value> {
    let text = || prop::collection::vec(any::<char>(), 0..12).prop_map(String::from_iter);
    let scalars = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        any::<u64>().prop_map(Value::from),
        any::<i16>().prop_map(|eighths| Value::Float(f64::from(eighths) / 8.0)),
        text().prop_map(Value::Text),
    ];
    scalars.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::Array),
            prop::collection::btree_map(text(), inner, 0..6).prop_map(Value::Table),
        ]
    })
}

pub fn encoded(value: impl Encode, encoding: Encoding) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes, encoding);
    bytes
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn values_survive_each_pair_of_encodings(value in json_values()) {
        for (first, second) in ENCODINGS.into_iter().flat_map(|first| ENCODINGS.map(|second| (first, second))) {
            let bytes = encoded(&value, first);
            let bytes = encoded(Raw::parse(first, &bytes).unwrap(), second);
            prop_assert_eq!(Raw::parse(second, &bytes).unwrap().to_value(), Some(value.clone()));
        }
    }

    #[test]
    fn messagepack_agrees_with_rmp_serde(value in json_values()) {
        let theirs: serde_json::Value = rmp_serde::from_slice(&encoded(&value, Encoding::MessagePack)).unwrap();
        let bytes = rmp_serde::to_vec(&theirs).unwrap();
        prop_assert_eq!(Raw::parse(Encoding::MessagePack, &bytes).unwrap().to_value(), Some(value));
    }

    #[test]
    fn messagepack_becomes_the_same_json_without_a_tree(value in json_values()) {
        let bytes = encoded(&value, Encoding::MessagePack);
        let json = Raw::parse(Encoding::MessagePack, &bytes).unwrap().to_json().unwrap();
        prop_assert_eq!(&*json, encoded(&value, Encoding::Json));
    }

    #[test]
    fn a_torn_array_is_refused(value in json_values(), cut in any::<prop::sample::Index>()) {
        for encoding in ENCODINGS {
            let bytes = encoded(Value::Array(vec![value.clone()]), encoding);
            prop_assert!(Raw::parse(encoding, &bytes[..cut.index(bytes.len())]).is_err());
        }
    }
}

#[test]
fn nesting_is_limited_exactly() {
    let nested =
        |depth| (0..depth).fold(Value::from("[[{\\\""), |inner, _| Value::Array(vec![inner]));
    for encoding in ENCODINGS {
        let deepest = encoded(nested(MAX_DEPTH), encoding);
        assert!(Raw::parse(encoding, &deepest).unwrap().to_value().is_some());
        let too_deep = encoded(nested(MAX_DEPTH + 1), encoding);
        let error = Raw::parse(encoding, &too_deep).err();
        assert_eq!(error, Some(SyntaxError::TooDeep));
    }
}

#[test]
fn a_huge_declared_length_is_refused() {
    for marker in [0xc6, 0xdb, 0xdd, 0xdf] {
        let bytes = [marker, 0xff, 0xff, 0xff, 0xff, 1];
        let error = Raw::parse(Encoding::MessagePack, &bytes).err();
        assert_eq!(error, Some(SyntaxError::NotMessagePack));
    }
}

#[test]
fn numbers_equal_by_value_and_never_text() {
    assert_eq!(Value::Int(1), Value::Float(1.0));
    assert_ne!(Value::Int(1), Value::from("1"));
    assert_ne!(Value::Int(1), Value::Bool(true));
    assert_ne!(Value::Int(i64::MAX), Value::Float(i64::MAX as f64));
}

#[test]
fn both_encodings_count_keys_and_values_but_not_punctuation_in_text() {
    let items = Value::Array(vec![Value::Null, "[{\",".into()]);
    let value = Table::from([("a,:".into(), items)]);
    for encoding in ENCODINGS {
        let bytes = encoded(&value, encoding);
        assert_eq!(Raw::parse(encoding, &bytes).unwrap().count_items(), 4);
    }
}
