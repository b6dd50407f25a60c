#![no_main]

use tensorwire::{DecodeOptions, Format, Limits};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensorwire_fuzz::check_parser(Format::Hdf5, input);
    // Each chunk counts toward this limit, and the usual one allows only four.
    let options = DecodeOptions::new().limits(Limits::new().expansion_bytes(1 << 20));
    Format::Hdf5.decode_all(input, &options.skip_unsupported(true)).for_each(drop);
});
