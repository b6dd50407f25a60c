//! PNG: one image of u8 or u16, as `[H, W]` or as `[H, W, C]` with 2 to 4 channels.
//!
//! The samples are those that are stored, and nothing is scaled. An image with a palette gives its indexes, since
//! masks of labels are saved so. Its colours are the metadata `palette`, with which it is written the same way.
//!
//! ```
//! use tensorwire::{Tensor, bridge::png};
//!
//! let mask = Tensor::from_vec(&[2, 2], vec![0u8, 1, 1, 0])?.with_metadata("palette", "[[0,0,0],[255,0,0]]")?;
//! let read = png::decode(png::encode(&mask)?.to_vec()?)?;
//! assert_eq!((&read, read.metadata()), (&mask, mask.metadata()));
//! # Ok::<(), tensorwire::Error>(())
//! ```

use std::io::{self, BufReader, Seek, Write};
use std::ops::Range;

use ::png::{BitDepth, ColorType, Decoder, DecodingError, Encoder, EncodingError, Info, Reader};
use serde_json::{Value, json};

use crate::base::{Error, Remedy, Result, WarningKind, error, memory_share, to_usize};
use crate::codec::{Container, Count, Holds, Input, Listing, Member, Output, Reading, Spec, verbs};
use crate::dtype::DType;
use crate::lazy::{Block, Cursor, LazyTensor, Source};
use crate::store::{Region, RegionReader, Workspace};
use crate::tensor::meaning::PALETTE;
use crate::tensor::{Entry, Outgoing};

pub(crate) static SPEC: Spec = Spec {
    name: "png",
    extensions: &["png"],
    media_type: "image/png",
    has_signature: |start| start.starts_with(b"\x89PNG\r\n\x1a\n"),
    holds: Holds {
        dtype: |dtype| matches!(dtype, DType::U8 | DType::U16),
        tensor_metadata: true,
        tensors: Count::One,
        ..Holds::ELEMENTS
    },
    open,
    write: |tensors, _, out| tensors.iter().try_for_each(|tensor| write(tensor, out)),
    ..Spec::DEFAULTS
};

/// The samples of the one colour that is transparent, in an image without a palette.
const TRANSPARENT: &str = "transparent";
/// How opaque each colour of the palette is.
const PALETTE_ALPHA: &str = "palette_alpha";
/// The crate keeps a few rows in memory.
const MAX_ROW_BYTES: usize = 16 << 20;
const MAX_DEFLATE_RATIO: usize = 1032;

verbs!();

fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let file = input.into_rest()?;
    let mut bytes = BufReader::new(file.reader());
    let reader = start(&mut bytes)?;
    let (info, stored_len) = (reader.info(), to_usize(file.len()));
    if info.is_animated() {
        return Err(error!(Unsupported, "an animation is not supported"));
    } else if reader.output_buffer_size().is_none_or(|len| len / MAX_DEFLATE_RATIO > stored_len) {
        return Err(error!(Malformed, "it is damaged: its bytes are too few for its size"));
    }
    let dtype = if info.bit_depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    let channels = Some(info.color_type.samples()).filter(|count| *count > 1);
    let shape = [info.height, info.width].map(to_usize).into_iter().chain(channels);
    let mut entry = Entry::new(dtype, shape.collect())?;
    let texts = colours_of(info).map(|list| list.map(|list| list.to_string()));
    entry.change_metadata([PALETTE, PALETTE_ALPHA, TRANSPARENT].into_iter().zip(texts));
    let (len, width) = (entry.layout.byte_len(), entry.layout.width());
    reading.expansion.add_inflated(stored_len, len)?;
    let tensor = LazyTensor::computed(entry, Image { file, len, width });
    Ok(Container::new(Listing::new(vec![Member::default()], move |_, _| Ok(tensor.clone()))))
}

/// The palette, its opacities and the transparent colour. Greys of less than a byte get a palette, since their 1 may
/// be white.
fn colours_of(info: &Info<'_>) -> [Option<Value>; 3] {
    let (bits, trns) = (info.bit_depth as usize, info.trns.as_deref());
    if info.color_type == ColorType::Indexed {
        let palette = info.palette.as_ref().map(|all| json!(all.as_chunks::<3>().0));
        [palette, trns.map(Value::from), None]
    } else if bits < 8 {
        let white = (1u8 << bits) - 1;
        let alpha =
            |key: &[u8]| (0..=white).map(|grey| if key == [grey] { 0 } else { 255 }).collect();
        [Some((0..=white).map(|grey| vec![255 / white * grey; 3]).collect()), trns.map(alpha), None]
    } else {
        let sample = |bytes: &[u8]| bytes.iter().fold(0, |all, byte| all << 8 | u32::from(*byte));
        [None, None, trns.map(|key| key.chunks(bits / 8).map(sample).collect())]
    }
}

/// Reads all that comes before the pixels.
fn start<'r, 'a>(
    bytes: &'r mut BufReader<RegionReader<'a>>,
) -> Result<Reader<&'r mut BufReader<RegionReader<'a>>>> {
    let mut options = ::png::DecodeOptions::default();
    options.set_ignore_checksums(false);
    options.set_skip_ancillary_crc_failures(false);
    options.set_ignore_text_chunk(true);
    options.set_ignore_iccp_chunk(true);
    Decoder::new_with_options(bytes, options).read_info().map_err(unreadable)
}

fn unreadable(cause: DecodingError) -> Error {
    match cause {
        // The region's own errors come through as they are.
        DecodingError::IoError(cause) if cause.get_ref().is_some() => cause.into(),
        DecodingError::IoError(_) => error!(Truncated, "it ends before its image does"),
        DecodingError::LimitsExceeded => error!(LimitExceeded, "a row or a chunk is too long"),
        _ => error!(Malformed, "it is damaged: {cause}"),
    }
}

struct Image<'a> {
    file: Region<'a>,
    /// The bytes of all the samples, and of one.
    len: usize,
    width: usize,
}

impl Image<'_> {
    fn decode(&self, out: &mut [u8]) -> Result<()> {
        self.will_read();
        let mut bytes = BufReader::with_capacity(64 << 10, self.file.reader());
        let mut reader = start(&mut bytes)?;
        let frame = reader.next_frame(out).map_err(unreadable)?;
        reader.finish().map_err(unreadable)?;
        drop(reader);
        let end = bytes.stream_position()?;
        if end < self.file.len() {
            return Err(error!(Malformed, "stray bytes follow the image").at_byte(end));
        }
        match frame.bit_depth {
            BitDepth::Sixteen => swap_bytes(out),
            BitDepth::Eight => {}
            bits => unpack(out, bits as usize, to_usize(frame.width), frame.line_size),
        }
        Ok(())
    }
}

fn swap_bytes(samples: &mut [u8]) {
    samples.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
}

/// Gives each sample of less than a byte one to itself. It starts from the end, since they lie at the start.
fn unpack(samples: &mut [u8], bits: usize, columns: usize, row_len: usize) {
    for position in (0..samples.len()).rev() {
        let (row, bit) = (position / columns, position % columns * bits);
        let byte = samples.get(row * row_len + bit / 8).copied().unwrap_or(0);
        if let Some(sample) = samples.get_mut(position) {
            *sample = byte << (bit % 8) >> (8 - bits);
        }
    }
}

impl Source for Image<'_> {
    /// The image is decoded whole, since it may be interlaced and its checksum comes last.
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let mut samples = Workspace::new(memory_share(8));
        self.decode(samples.room(self.len)?)?;
        Ok(Box::new(Decoded { image: self, samples }))
    }

    fn will_read(&self) {
        self.file.will_read(0..u64::MAX);
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn place_bytes(&self) -> usize {
        self.len.min(memory_share(8))
    }
}

struct Decoded<'i, 'a> {
    image: &'i Image<'a>,
    samples: Workspace,
}

impl Cursor for Decoded<'_, '_> {
    fn block(&mut self, elements: Range<usize>) -> Result<Block<'_>> {
        Ok(Block::within(self.samples.room(self.image.len)?, self.image.width, 0, elements))
    }
}

fn write(tensor: &LazyTensor<'_>, out: &mut Output<'_, '_>) -> Result<()> {
    let (shape, width) = (tensor.shape(), tensor.layout().width());
    let (rows, columns, colour) = match *shape {
        [rows, columns] => (rows, columns, ColorType::Grayscale),
        [rows, columns, 2] => (rows, columns, ColorType::GrayscaleAlpha),
        [rows, columns, 3] => (rows, columns, ColorType::Rgb),
        [rows, columns, 4] => (rows, columns, ColorType::Rgba),
        _ => {
            return Err(error!(
                WouldLoseData,
                "png holds [H, W], or [H, W, C] with 2 to 4 channels, and not {shape:?}; transpose or slice it"
            ));
        }
    };
    if tensor.is_empty()
        || rows > i32::MAX as usize
        || tensor.layout().byte_len() / rows > MAX_ROW_BYTES
    {
        return Err(error!(WouldLoseData, "png holds no image as empty or as long as {shape:?}"));
    }
    let (palette, alpha) = palette_of(tensor).unzip();
    let transparent = transparent_of(tensor, colour).filter(|_| palette.is_none());
    let is_kept = |key: &str| match key {
        TRANSPARENT => transparent.is_some(),
        PALETTE => palette.is_some(),
        PALETTE_ALPHA => alpha.as_ref().is_some_and(Option::is_some),
        _ => false,
    };
    tensor.entry().meaning().refuse_loss(SPEC.name, is_kept)?;
    out.warnings.add_about(
        WarningKind::MetadataLeftOut,
        tensor.metadata().keys().filter(|key| !is_kept(key)),
    );

    let mut out = Watched { out, failure: None };
    let mut encoder = Encoder::new(&mut out, columns as u32, rows as u32);
    encoder.set_depth(if width == 1 { BitDepth::Eight } else { BitDepth::Sixteen });
    encoder.set_color(if palette.is_some() { ColorType::Indexed } else { colour });
    let colours = palette.as_ref().map(Vec::len);
    if let Some(palette) = palette {
        encoder.set_palette(palette.concat());
    }
    if let Some(alpha) = alpha.flatten().or(transparent) {
        encoder.set_trns(alpha);
    }
    let written = write_rows(encoder, tensor, colours);
    out.failure.map_or(written, |failure| Err(failure.into()))
}

type Palette = Vec<[u8; 3]>;

/// The colours and their opacities, if the metadata has some that fit the tensor.
fn palette_of(tensor: &LazyTensor<'_>) -> Option<(Palette, Option<Vec<u8>>)> {
    let palette: Palette = serde_json::from_str(tensor.metadata().get(PALETTE)?).ok()?;
    let alpha =
        tensor.metadata().get(PALETTE_ALPHA).and_then(|text| serde_json::from_str(text).ok());
    let alpha = alpha.filter(|alpha: &Vec<u8>| (1..=palette.len()).contains(&alpha.len()));
    let fits =
        (tensor.dtype(), tensor.rank()) == (DType::U8, 2) && (1..=256).contains(&palette.len());
    fits.then_some((palette, alpha))
}

/// The transparent colour as it is stored, if the metadata has one that fits the tensor.
fn transparent_of(tensor: &LazyTensor<'_>, colour: ColorType) -> Option<Vec<u8>> {
    let samples: Vec<u16> = serde_json::from_str(tensor.metadata().get(TRANSPARENT)?).ok()?;
    let fits = matches!((colour, samples.len()), (ColorType::Grayscale, 1) | (ColorType::Rgb, 3))
        && samples.iter().all(|sample| *sample < 256 || tensor.dtype() == DType::U16);
    fits.then(|| samples.into_iter().flat_map(u16::to_be_bytes).collect())
}

fn write_rows(
    encoder: Encoder<'_, impl Write>,
    tensor: &LazyTensor<'_>,
    colours: Option<usize>,
) -> Result<()> {
    let failed = |cause: EncodingError| Error::from(io::Error::from(cause));
    let mut writer = encoder.write_header().map_err(failed)?;
    let (mut rows, mut swapped) =
        (writer.stream_writer_with_size(64 << 10).map_err(failed)?, Vec::new());
    tensor.cursor()?.for_each(0..tensor.len(), |block| {
        if let Some(count) = colours
            && let Some(index) = block.bytes().iter().find(|index| usize::from(**index) >= count)
        {
            let error = error!(WouldLoseData, "its {PALETTE} has no colour {index}");
            return Err(error.with_remedy(Remedy::DropMetadata));
        }
        for samples in block.bytes().chunks(64 << 10) {
            samples.clone_into(&mut swapped);
            if tensor.dtype() == DType::U16 {
                swap_bytes(&mut swapped);
            }
            rows.write_all(&swapped)?;
        }
        Ok(())
    })?;
    rows.finish().map_err(failed)?;
    writer.finish().map_err(failed)
}

/// Keeps a writer's first failure. The crate writes its last rows while it drops them, where it can report none.
struct Watched<W> {
    out: W,
    failure: Option<io::Error>,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() {
            self.failure = self.out.write_all(bytes).err();
        }
        if self.failure.is_none() { Ok(bytes.len()) } else { Err(io::ErrorKind::Other.into()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
