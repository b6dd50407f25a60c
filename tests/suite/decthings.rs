//! The compact format against the `decthings-api` crate, and its two media dialects.

use decthings_api::ndarray::Array;
use decthings_api::tensor::*;
use proptest::prelude::*;
use tensorwire::bridge::compact;
use tensorwire::*;

use crate::support::*;

fn prefixed(tensor: &Tensor<'_>) -> Vec<u8> {
    let options = EncodeOptions::new().media_tags(MediaTags::Prefixed);
    compact::encode_all(std::slice::from_ref(tensor), &options).unwrap().to_vec().unwrap()
}

/// The crate's own tensor of these elements.
fn theirs<'c>(dtype: DType, shape: &[usize], elements: &'c [Vec<u8>]) -> DecthingsTensor<'c> {
    macro_rules! tensor {
        ($variant:ident, $element:expr) => {
            DecthingsTensor::$variant(
                Array::from_shape_vec(shape, elements.iter().map($element).collect())
                    .unwrap()
                    .into(),
            )
        };
    }
    macro_rules! numbers {
        ($($variant:ident),*) => {$(
            if dtype == DType::$variant {
                return tensor!($variant, |element| bytemuck::pod_read_unaligned(element));
            }
        )*};
    }
    numbers!(F32, F64, I8, I16, I32, I64, U8, U16, U32, U64);
    match dtype {
        DType::Bool => tensor!(Boolean, |element| element[0] == 1),
        DType::String => tensor!(String, |element| str::from_utf8(element).unwrap()),
        DType::Binary => tensor!(Binary, Vec::as_slice),
        DType::Image => {
            tensor!(Image, |element| DecthingsElementImage::new("é~", element).unwrap())
        }
        DType::Audio => {
            tensor!(Audio, |element| DecthingsElementAudio::new("é~", element).unwrap())
        }
        _ => tensor!(Video, |element| DecthingsElementVideo::new("é~", element).unwrap()),
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn the_crate_and_we_read_each_other(
        dtype in dtypes().prop_filter("compact", |dtype| holds(Format::Compact, *dtype)),
        how in arrangements(),
    ) {
        let (ours, elements) = how.tensor(dtype);
        let their_bytes = theirs(dtype, ours.shape(), &elements).serialize();
        prop_assert_eq!(&compact::decode(&their_bytes).unwrap(), &ours);
        prop_assert_eq!(&prefixed(&ours), &their_bytes);

        let read = OwnedDecthingsTensor::from_bytes(prefixed(&ours).into()).unwrap();
        prop_assert_eq!(read.tensor().serialize(), their_bytes);
    }
}

fn image(tag: &str, payload: &[u8]) -> Tensor<'static> {
    Tensor::from_media(DType::Image, &[Media::new(tag, payload).unwrap()]).unwrap().into_owned()
}

#[test]
fn media_is_written_fixed_unless_it_was_read_prefixed() {
    let frame = compact::encode(&image("png", b"!")).unwrap();
    assert_eq!(frame.to_vec().unwrap(), b"\x0e\x01\x01\x05\x04png!");
    assert_eq!(frame.warnings().kinds(), [WarningKind::FixedMediaTagsAssumed]);

    let input = b"\x0e\x01\x01\x06\x05\x03png!";
    let frame = compact::encode(&compact::decode(input).unwrap()).unwrap();
    assert_eq!(
        (frame.to_vec().unwrap().as_slice(), frame.warnings().kinds()),
        (&input[..], vec![])
    );
}

#[test]
fn a_tag_that_is_not_three_bytes_needs_the_prefixed_dialect() {
    let error = compact::encode(&image("jpeg", b"")).unwrap_err();
    assert_eq!((error.remedy(), error.cell()), (Some(Remedy::PrefixMediaTags), Some(&[0][..])));
}

#[test]
fn a_long_tag_is_ambiguous_until_the_dialect_is_stated() {
    let tensor = image("application/vnd.example.picture+xml", b"<svg/>");
    let options = EncodeOptions::new().media_tags(MediaTags::Prefixed);
    let frame = compact::encode_all(std::slice::from_ref(&tensor), &options).unwrap();
    assert_eq!(frame.warnings().kinds(), [WarningKind::MediaTagsAmbiguous]);

    let bytes = frame.to_vec().unwrap();
    assert_eq!(compact::decode(&bytes).unwrap_err().remedy(), Some(Remedy::StateMediaTags));
    let stated = DecodeOptions::new().media_tags(MediaTags::Prefixed);
    assert_eq!(compact::decode_all(&bytes, &stated).single().unwrap(), tensor);

    let svg = image("svg", format!("<svg>{}</svg>", " ".repeat(200)).as_bytes());
    assert_eq!(compact::decode(encode(Format::Compact, std::slice::from_ref(&svg))).unwrap(), svg);
}

#[test]
fn long_varints_and_odd_bools_are_read_and_written_in_the_one_right_form() {
    for (input, canonical) in [
        (&[7, 1, 255, 0, 0, 0, 0, 0, 0, 0, 1, 9][..], &[7, 1, 1, 9][..]),
        (&[11, 1, 1, 253, 0, 4, 253, 0, 1, b'a'], &[11, 1, 1, 2, 1, b'a']),
        (&[13, 1, 3, 0, 2, 255], &[13, 1, 3, 0, 1, 1]),
    ] {
        assert_eq!(encode(Format::Compact, &[compact::decode(input).unwrap()]), canonical);
    }
    let wide = counting(DType::U8, &[0, 253, 1 << 16, 1 << 32]);
    assert_eq!(
        encode(Format::Compact, &[wide]),
        [7, 4, 0, 253, 0, 253, 254, 0, 1, 0, 0, 255, 0, 0, 0, 1, 0, 0, 0, 0]
    );
}
