//! Whatever decodes, in any format, is refused by each other format or comes back from it equal.
#![no_main]

use tensorwire::options::MediaTags;
use tensorwire::report::WarningKind;
use tensorwire::{DecodeOptions, EncodeOptions, ErrorKind, Format, Tensor};
use tensorwire_fuzz::{LIMITS, decode, drop_panic_hook};

libfuzzer_sys::fuzz_target!(init: drop_panic_hook(), |input: &[u8]| {
    for from in Format::ALL {
        if let Ok(tensors) = decode(*from, input) {
            let writable = Format::ALL.iter().filter(|to| to.is_writable() && !to.is_folder());
            let writable = writable.filter(|to| **to != Format::FlatbufferMessage);
            writable.for_each(|to| check_round_trip(&tensors, *to));
        }
    }
});

fn check_round_trip(tensors: &[Tensor<'_>], format: Format) {
    let options = EncodeOptions::new().limits(LIMITS).media_tags(MediaTags::Prefixed);
    let frame = match format.encode_all(tensors, &options) {
        Ok(frame) => frame,
        Err(error) => {
            let is_refusal =
                matches!(error.kind(), ErrorKind::WouldLoseData | ErrorKind::LimitExceeded);
            return assert!(is_refusal || tensors.is_empty(), "{error}");
        }
    };
    let options = DecodeOptions::new().media_tags(MediaTags::Prefixed);
    let back: Vec<_> =
        format.decode_all(frame.to_vec().unwrap(), &options).map(Result::unwrap).collect();
    let warns = |kind| frame.warnings().iter().any(|warning| warning.kind() == kind);
    assert!(
        back == tensors || warns(WarningKind::NanBitsLeftOut),
        "{format}: {back:?} {tensors:?}"
    );
    for (back, tensor) in back.iter().zip(tensors) {
        let is_made_up = tensor.name().is_none()
            && matches!(
                format,
                Format::Npz | Format::Kserve | Format::Pytorch | Format::Executorch
            );
        assert!(
            back.name() == tensor.name()
                || is_made_up
                || [WarningKind::NameLeftOut, WarningKind::NameRepeated].into_iter().any(warns)
        );
        assert!(back.metadata() == tensor.metadata() || warns(WarningKind::MetadataLeftOut));
    }
}
