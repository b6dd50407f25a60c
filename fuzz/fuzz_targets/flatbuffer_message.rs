//! Any bytes as a message of a schema that has every kind of field.
#![no_main]

use std::sync::LazyLock;

use tensorwire::bridge::flatbuffer_message::Schema;

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| include_str!("../../tests/fixtures/schemas/kinds.fbs").parse().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| tensorwire_fuzz::check_message(&SCHEMA, input));
