//! Values and names that are easy to change on the way.

use tensorwire::bridge::{flatbuffers_25, flatbuffers_26, json};
use tensorwire::*;

use crate::support::*;

#[test]
fn bare_json_integers_are_exact_or_refused() {
    assert_eq!(
        json::decode(b"[18446744073709551615, 1]").unwrap().to_vec::<u64>().unwrap(),
        [u64::MAX, 1]
    );
    assert_eq!(
        json::decode(b"[18446744073709551616]").unwrap().item::<f64>().unwrap(),
        2f64.powi(64)
    );
    for text in ["[18446744073709551617]", "[0.5, 9007199254740993]", "[-9223372036854775809, 0.5]"]
    {
        assert_refused(json::decode(text.as_bytes()), ErrorKind::Unsupported, "exactly");
    }
    assert!(json::decode(b"[-1, 18446744073709551615]").is_err());
}

#[test]
fn an_element_longer_than_a_block_survives_every_format() {
    let text = "größe \"\\\n\u{1}😀\0".repeat(30_000) + "end";
    let strings = ndarray::array!["a", &text, ""];
    let strings = Tensor::from_strings(&strings).unwrap();
    let binary = ndarray::array![b"a", text.as_bytes(), b"b"];
    for tensor in [strings.clone(), Tensor::from_binary(&binary).unwrap()] {
        for format in
            writable().chain([&Format::Kserve]).filter(|format| format.holds(tensor.dtype()))
        {
            assert!(
                decode(*format, encode(*format, std::slice::from_ref(&tensor))).unwrap()[0]
                    == tensor,
                "{format}"
            );
        }
    }
    let pairs = format!("[\"a{}\"]", "\\ud83d\\ude00".repeat(50_000));
    assert!(
        json::decode(pairs.as_bytes()).unwrap().item::<&str>().unwrap()
            == format!("a{}", "😀".repeat(50_000))
    );
}

#[test]
fn debug_shows_a_change_in_the_middle() {
    let shown = |middle| {
        format!(
            "{:?}",
            Tensor::from_vec(
                &[21],
                (0..21).map(|at| if at == 10 { middle } else { 0u8 }).collect()
            )
            .unwrap()
        )
    };
    assert_ne!(shown(0), shown(1));
}

#[test]
fn an_npz_keeps_names_that_are_no_safe_paths() {
    let names = ["/Constant_output_0", "_Constant_output_0", "../x", "C:\\x", "a/b"];
    let frame = Format::Npz
        .encode_all(&names.map(|name| sample(DType::U8).with_name(name)), &EncodeOptions::new())
        .unwrap();
    assert!(frame.warnings().kinds().contains(&WarningKind::NameMadeSafe));
    let bytes = frame.to_vec().unwrap();
    let back = decode(Format::Npz, &bytes).unwrap();
    assert_eq!(Vec::from_iter(back.iter().map(|tensor| tensor.name().unwrap())), names);
}

#[test]
fn safetensors_with_any_metadata_states_a_format_that_reads_back_as_nothing() {
    let tensors = [sample(DType::U8).with_name("b"), sample(DType::F32).with_name("a")];
    let bytes = encode(Format::Safetensors, &tensors);
    assert!(String::from_utf8_lossy(&bytes).contains(r#""format":"pt""#));
    assert!(decode(Format::Safetensors, &bytes).unwrap()[0].metadata().is_empty());
}

#[test]
fn what_peers_would_refuse_is_not_written() {
    let odd_rows = Tensor::zeros(DType::F4E2M1, &[2, 3]).unwrap();
    assert_refused(Format::Safetensors.encode(&odd_rows), ErrorKind::WouldLoseData, "last axis");
    let many = vec![Tensor::zeros(DType::U8, &[1; 98]).unwrap(); 10_000];
    let bundle = Format::FlatbufferBundle.encode_all(&many, &EncodeOptions::new());
    assert_refused(bundle, ErrorKind::LimitExceeded, "verifiers");
}

#[test]
fn a_bundle_stores_shared_metadata_once() {
    let tensor = sample(DType::U8).with_metadata("config", "x".repeat(100_000)).unwrap();
    let bytes = encode(Format::FlatbufferBundle, &vec![tensor; 2000]);
    assert!(bytes.len() < 1 << 20);
    assert_eq!(
        decode(Format::FlatbufferBundle, &bytes).unwrap()[1999].metadata()["config"].len(),
        100_000
    );
}

#[test]
fn elements_of_twice_the_size_are_refused() {
    let mut bytes = encode(Format::FlatbufferBundle, &[counting(DType::F32, &[6])]);
    let size = bytes.windows(8).position(|window| window == 6i64.to_le_bytes()).unwrap();
    bytes[size] = 3;
    assert_refused(decode(Format::FlatbufferBundle, &bytes), ErrorKind::Malformed, "need 12 bytes");
}

#[test]
fn both_versions_of_flatbuffers_build_the_same_bytes() {
    let tensor = sample(DType::BF16).with_name("x");
    let mut old = flatbuffers_25::flatbuffers::FlatBufferBuilder::new();
    let root =
        flatbuffers_25::add::<bridge::flatbuffers_25::flatbuffers::Table, _>(&mut old, &tensor)
            .unwrap();
    old.finish_minimal(root);
    let mut new = flatbuffers_26::flatbuffers::FlatBufferBuilder::new();
    let root =
        flatbuffers_26::add::<bridge::flatbuffers_26::flatbuffers::Table, _>(&mut new, &tensor)
            .unwrap();
    new.finish_minimal(root);
    assert_eq!(old.finished_data(), new.finished_data());
}
