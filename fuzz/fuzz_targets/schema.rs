//! Any bytes as a `.fbs` or a `.bfbs`, which then has to read a message.
#![no_main]

use tensorwire::bridge::flatbuffer_message::Schema;

const MESSAGE: &[u8] = include_bytes!("../../tests/fixtures/schemas/kinds.bin");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(schema) = Schema::from_bytes(input) {
        tensorwire_fuzz::check_message(&schema, MESSAGE);
    }
});
