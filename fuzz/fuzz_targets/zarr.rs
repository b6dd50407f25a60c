//! An input is an array's document, a NUL, and the bytes of its first chunk or shard.
#![no_main]

use std::sync::Arc;

use tensorwire::store::Memory;
use tensorwire::{DecodeOptions, OpenOptions};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut halves = input.splitn(2, |byte| *byte == 0).map(<[u8]>::to_vec);
    let (document, chunk) = (halves.next().unwrap(), halves.next().unwrap_or_default());
    for marker in ["zarr.json", ".zarray"] {
        let store = Memory::new();
        store.insert(format!("a/{marker}"), document.clone());
        for key in ["0", "0.0", "c/0/0", "c.0"] {
            store.insert(format!("a/{key}"), chunk.clone());
        }
        let limits = tensorwire_fuzz::LIMITS.tensor_bytes(1 << 18);
        let options =
            OpenOptions::new().store(Arc::new(store)).decode(DecodeOptions::new().limits(limits));
        for lazy in options.open("a").into_iter().flatten().flatten() {
            let (_, whole) = (lazy.inspect(), lazy.load());
            let slice = "::-2".parse().unwrap();
            let part = lazy.slice(&slice).and_then(|part| part.load());
            if let (Ok(whole), Ok(part)) = (whole, part) {
                assert_eq!(whole.slice(&slice).unwrap(), part);
            }
        }
    }
});
