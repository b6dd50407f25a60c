//! What the fuzz targets share.

use tensorwire::bridge::flatbuffer_message::Schema;
use tensorwire::ops::Join;
use tensorwire::stream::Decoder;
use tensorwire::{
    Changes, DecodeOptions, EncodeOptions, ErrorKind, Format, Limits, OpenOptions, Result, Tensor,
    TensorWriter,
};

/// Low, so that an input can't make the fuzzer slow by legitimate means.
pub const LIMITS: Limits = Limits::new().expansion_bytes(1 << 16);

/// The fuzzer's own hook aborts even on a panic of arrow-rs that the library catches. Without it,
/// only one that escapes is a finding.
pub fn drop_panic_hook() {
    drop(std::panic::take_hook());
}

fn decode_options() -> DecodeOptions {
    DecodeOptions::new().limits(LIMITS).dequantize(true)
}

pub fn decode(format: Format, input: &[u8]) -> Result<Vec<Tensor<'_>>> {
    format.decode_all(input, &decode_options()).collect()
}

/// Decodes the input in every way there is, and uses what comes out.
pub fn check_parser(format: Format, input: &[u8]) {
    let whole = decode(format, input);
    let by_default = format.decode_all(input, &DecodeOptions::new().limits(LIMITS));
    if let Ok([tensor]) = by_default.collect::<Result<Vec<_>>>().as_deref() {
        assert_eq!(&format.decode(input).unwrap(), tensor);
    }
    for tensor in whole.iter().flatten() {
        assert!(!tensor.preview().is_empty());
        assert_eq!(tensor, &tensor.clone().into_owned());
    }
    // A pipe spools, so it may meet another of an input's faults first.
    let options = OpenOptions::new().format(format).decode(decode_options());
    let piped = options.open_reader(input).and_then(|mut file| file.load());
    if let (Ok(piped), Ok(whole)) = (&piped, &whole) {
        assert_eq!(piped, whole);
    }
    if format.is_streamable() {
        let in_pieces = decode_in_pieces(format, input, 1 + input.len() % 7);
        assert_eq!(kind_of_error(in_pieces), kind_of_error(whole));
    }
}

/// Reads a message and a log by a schema. What comes out is refused by the writer, or comes back equal.
pub fn check_message(schema: &Schema, input: &[u8]) {
    let (format, limits) = (Format::FlatbufferMessage, LIMITS.header_bytes(1 << 20));
    let options = DecodeOptions::new().limits(limits).schema(schema);
    let log = OpenOptions::new().format(format).decode(options.clone().size_prefixed(true));
    if let Ok((log, mut writer)) = log.open_bytes(input).and_then(|log| {
        Ok((log, TensorWriter::new(std::io::sink(), Format::Flatbuffer, &EncodeOptions::new())?))
    }) {
        _ = writer.convert(log, &Changes::new().join(Join::Stack));
    }
    let Ok(tensors) = format.decode_all(input, &options).collect::<Result<Vec<_>>>() else {
        return;
    };
    assert_eq!(format.decode_first(input, &options).unwrap().0, tensors);
    if let Ok(frame) =
        format.encode_all(&tensors, &EncodeOptions::new().limits(limits).schema(schema))
    {
        let options = DecodeOptions::new().schema(schema);
        assert_eq!(format.decode_first(frame.to_vec().unwrap(), &options).unwrap().0, tensors);
    }
}

fn kind_of_error<T>(result: Result<T>) -> Result<T, ErrorKind> {
    result.map_err(|error| error.kind())
}

fn decode_in_pieces(format: Format, input: &[u8], piece_len: usize) -> Result<Vec<Tensor<'_>>> {
    let mut decoder = Decoder::new(format, &decode_options())?;
    let mut tensors = Vec::new();
    for mut piece in input.chunks(piece_len) {
        while let Some(tensor) = decoder.push(&mut piece)? {
            tensors.push(tensor);
        }
    }
    decoder.finish().map(|()| tensors)
}

#[macro_export]
macro_rules! parser_target {
    ($format:ident) => {
        libfuzzer_sys::fuzz_target!(init: $crate::drop_panic_hook(), |input: &[u8]| {
            $crate::check_parser(tensorwire::Format::$format, input);
        });
    };
}
