//! Names, metadata and dimension names through each format, and selection.

use proptest::prelude::*;
use tensorwire::*;

use crate::support::*;

const KEEP_ALL_LABELS: [Format; 4] =
    [Format::ArrowTensor, Format::Flatbuffer, Format::ArrowStream, Format::ArrowFile];

/// Few choices, so that tensors are often alike, and names collide with each other and with ours.
fn labelled() -> impl Strategy<Value = Tensor<'static>> {
    use prop::sample::select;
    let shape = select(vec![&[][..], &[2], &[2, 3], &[2, 0], &[3, 1]]);
    let name = select(vec!["", "", "x", "x", "tensor_1", "x_0", "__metadata__", "\u{1b}\"\n"]);
    let key =
        select(vec![None, None, Some("unit"), Some("doc_string"), Some("ARROW:extension:name")]);
    (
        select(vec![DType::U8, DType::U8, DType::F64]),
        shape,
        name,
        key,
        select(vec!["", "", "n,\"m"]),
    )
        .prop_map(|(dtype, shape, name, key, first_axis)| {
            let dim_names = [first_axis, ""].into_iter().take(shape.len());
            let tensor = counting(dtype, shape).with_name(name).with_dim_names(dim_names).unwrap();
            key.into_iter().fold(tensor, |tensor, key| tensor.with_metadata(key, name).unwrap())
        })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn labels_come_back_from_every_format_that_has_a_place(
        tensors in prop::collection::vec(labelled(), 0..4),
    ) {
        for format in KEEP_ALL_LABELS {
            assert_same_with_labels(&decode(format, encode(format, &tensors)).unwrap(), &tensors);
        }
        for rows in [Rows::Tensors, Rows::FirstAxis, Rows::One] {
            match Format::ArrowFile.encode_all(&tensors, &EncodeOptions::new().rows(rows)) {
                Ok(frame) => assert_same_with_labels(
                    &decode(Format::ArrowFile, frame.to_vec().unwrap()).unwrap(),
                    &tensors,
                ),
                Err(error) => {
                    prop_assert!(rows != Rows::One && error.remedy() == Some(Remedy::ChangeRows))
                }
            }
        }
        for one in tensors.chunks(1) {
            assert_same_with_labels(&decode(Format::Onnx, encode(Format::Onnx, one)).unwrap(), one);
        }
        let alike: Vec<_> = tensors
            .into_iter()
            .map(|t| t.without_metadata().with_metadata("k", "v").unwrap())
            .collect();
        assert_same_with_labels(
            &decode(Format::Safetensors, encode(Format::Safetensors, &alike)).unwrap(),
            &alike,
        );
    }
}

#[test]
fn labels_without_a_place_are_noticed_and_dimension_names_refused() {
    let tensor = sample(DType::U8).with_name("x").with_metadata("k", "v").unwrap();
    for format in [Format::Compact, Format::Npy] {
        assert_eq!(
            format.encode(&tensor).unwrap().warnings().kinds(),
            [WarningKind::NameLeftOut, WarningKind::MetadataLeftOut]
        );
        let named = tensor.clone().with_dim_names(["", "n"]).unwrap();
        assert_refused(
            format.encode(&named),
            ErrorKind::WouldLoseData,
            "Tensor::without_dim_names",
        );
    }
}

#[test]
fn safetensors_leaves_out_the_keys_on_which_tensors_disagree() {
    let tensor = |value| {
        sample(DType::U8).with_metadata("same", "1").unwrap().with_metadata("own", value).unwrap()
    };
    let frame =
        Format::Safetensors.encode_all(&[tensor("a"), tensor("b")], &EncodeOptions::new()).unwrap();
    assert_eq!(frame.warnings().kinds(), [WarningKind::MetadataLeftOut]);
    let back = decode(Format::Safetensors, frame.to_vec().unwrap()).unwrap();
    assert!(back.iter().all(|tensor| tensor.metadata().keys().eq(["same"])));
}

#[test]
fn the_reserved_prefix_is_refused() {
    assert_refused(
        sample(DType::U8).with_metadata("tensorwire:x", ""),
        ErrorKind::InvalidArgument,
        "reserved",
    );
}

#[test]
fn selection_keeps_its_order_and_prefers_a_name_to_an_index() {
    let tensors: Vec<_> = ["a", "b", "0", "a"]
        .iter()
        .zip(1..)
        .map(|(name, len)| counting(DType::U8, &[len]).with_name(name))
        .collect();
    for format in KEEP_ALL_LABELS.into_iter().chain([Format::Safetensors]) {
        let bytes = encode(format, &tensors);
        let lens = |selectors: &[&str]| -> Result<Vec<usize>> {
            let options = DecodeOptions::new().select(selectors.iter().copied());
            format.decode_all(&bytes, &options).map(|tensor| Ok(tensor?.len())).collect()
        };
        assert_eq!(lens(&["b", "0", "3", "b"]).unwrap(), [2, 3, 4, 2], "{format}");
        assert_eq!(lens(&["a", "1"]).unwrap(), [1, 4, 2], "{format}");
        assert_refused(lens(&["4"]), ErrorKind::InvalidArgument, "1 \"b\", 2 \"0\"");
    }
}

#[test]
fn repeating_shared_metadata_in_every_header_is_an_expansion() {
    let tensors = vec![sample(DType::U8).with_metadata("card", "x".repeat(50_000)).unwrap(); 10];
    let options = EncodeOptions::new().limits(Limits::new().expansion_bytes(100_000));
    assert!(Format::Safetensors.encode_all(&tensors, &options).is_ok());
    let error = Format::ArrowTensor.encode_all(&tensors, &options).unwrap_err();
    assert_eq!(error.remedy(), Some(Remedy::RaiseExpansionBytes));
}
