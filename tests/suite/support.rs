//! Tensors to test with, and short ways to encode and decode them.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tensorwire::bytes::Bytes;
use tensorwire::ndarray::{ArrayD, Axis};
use tensorwire::*;
pub use tensorwire::{dtype::*, ops::*, options::*, read::*, report::*, store::*};

pub const STREAMABLE: [Format; 3] = [Format::Compact, Format::ArrowTensor, Format::Flatbuffer];

/// kserve is written as JSON, which holds only some values, and has tests of its own.
pub fn writable() -> impl Iterator<Item = &'static Format> + Clone {
    use Format::{Bvecs, FlatbufferMessage, Fvecs, Ivecs, Kserve, Png, Raw, Zarr};
    let apart =
        |format| [Bvecs, FlatbufferMessage, Fvecs, Ivecs, Kserve, Png, Raw, Zarr].contains(format);
    Format::ALL.iter().filter(move |format| format.is_writable() && !apart(format))
}

pub fn seeded(cases: u32) -> Config {
    Config {
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        ..Config::with_cases(cases)
    }
}

/// A `[2, 1]` tensor of the dtype. The frozen files hold these, so they never change.
pub fn sample(dtype: DType) -> Tensor<'static> {
    let column = |tensor: Result<Tensor<'_>>| tensor.unwrap().into_owned();
    match dtype {
        DType::String => column(Tensor::from_strings(&ndarray::array![[""], ["größe"]])),
        DType::Binary => column(Tensor::from_binary(&ndarray::array![[&b"\0\xff"[..]], [b"ok"]])),
        DType::Bool => column(Tensor::from_element_bytes(dtype, &[2, 1], &[1, 0])),
        _ if dtype.is_media() => {
            let media = |tag, payload| [Media::new(tag, payload).unwrap()];
            column(Tensor::from_media(
                dtype,
                &ndarray::arr2(&[media("png", b"\x89PNG"), media("raw", b"")]),
            ))
        }
        _ => {
            // The second element is a NaN with a payload, or -1.
            let width = dtype.width().unwrap();
            let bytes: Vec<u8> = (1..=width as u8).chain(vec![0xff; width]).collect();
            column(Tensor::from_element_bytes(dtype, &[2, 1], bytes))
        }
    }
}

/// 0, 1, 2, … in this shape.
pub fn counting(dtype: DType, shape: &[usize]) -> Tensor<'static> {
    let elements =
        ArrayD::from_shape_vec(shape, (0..shape.iter().product::<usize>() as u64).collect());
    Tensor::try_from(elements.unwrap()).unwrap().cast(dtype).unwrap()
}

/// The table in docs/capabilities.md, stated a second time.
pub fn holds(format: Format, dtype: DType) -> bool {
    let is_for_models = dtype == DType::BF16
        || dtype.name().starts_with("f8")
        || dtype.bits().is_some_and(|bits| bits < 8);
    match format {
        Format::Compact => {
            !is_for_models && !matches!(dtype, DType::F16 | DType::Complex64 | DType::Complex128)
        }
        Format::Onnx | Format::Zarr => !dtype.is_media(),
        Format::Fvecs => dtype == DType::F32,
        Format::Ivecs => dtype == DType::I32,
        Format::Bvecs => dtype == DType::U8,
        Format::Raw => dtype.bits().is_some_and(|bits| bits >= 8),
        Format::OnnxModel | Format::Gguf | Format::Tflite | Format::Hdf5 => false,
        Format::Png => matches!(dtype, DType::U8 | DType::U16),
        Format::Pytorch => dtype.width().is_some() && !(dtype.is_integer() && is_for_models),
        Format::Executorch => {
            dtype.bits().is_some_and(|bits| bits >= 8)
                && !dtype.is_complex()
                && dtype != DType::F8E8M0
        }
        Format::Kserve => {
            !dtype.is_media()
                && !matches!(dtype, DType::Complex64 | DType::Complex128)
                && (!is_for_models || dtype == DType::BF16)
        }
        Format::Npy | Format::Npz => !is_for_models && !dtype.is_media(),
        Format::Safetensors => {
            dtype.width().is_some()
                && dtype != DType::Complex128
                && !(dtype.is_integer() && is_for_models)
        }
        _ => true,
    }
}

pub fn encode(format: Format, tensors: &[Tensor<'_>]) -> Vec<u8> {
    format.encode_all(tensors, &EncodeOptions::new()).unwrap().to_vec().unwrap()
}

pub fn decode<'a>(format: Format, input: impl Into<Storage<'a>>) -> Result<Vec<Tensor<'a>>> {
    format.decode_all(input, &DecodeOptions::new()).collect()
}

/// The bytes, at this offset from an aligned address.
pub fn misaligned(bytes: &[u8], offset: usize) -> Bytes {
    let mut buffer = Vec::<u8>::with_capacity(bytes.len() + 32);
    let start = buffer.as_ptr().align_offset(16) + offset;
    buffer.resize(start, 0);
    buffer.extend(bytes);
    Bytes::from(buffer).slice(start..)
}

#[track_caller]
pub fn assert_same_with_labels(actual: &[Tensor<'_>], expected: &[Tensor<'_>]) {
    assert_eq!(actual, expected);
    for (actual, expected) in actual.iter().zip(expected) {
        assert_eq!((actual.name(), actual.metadata()), (expected.name(), expected.metadata()));
    }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// How an array is made from a dense one.
#[derive(Clone, Debug)]
pub struct Arrangement {
    /// Each axis's length, its step, and its rank in the order of the axes.
    axes: Vec<(usize, isize, u8)>,
    seed: u64,
}

pub fn arrangements() -> impl Strategy<Value = Arrangement> {
    let len = prop_oneof![1 => Just(0), 12 => 1..5usize, 2 => 5..20usize];
    let step = prop::sample::select(vec![1, 1, 1, 1, -1, 2, -3]);
    (prop::collection::vec((len, step, any::<u8>()), 0..5), any::<u64>())
        .prop_map(|(axes, seed)| Arrangement { axes, seed })
}

impl Arrangement {
    pub fn array<T>(&self, element: impl Fn(u128) -> T) -> ArrayD<T> {
        let mut state = u128::from(self.seed);
        let shape: Vec<usize> = self.axes.iter().map(|axis| axis.0).collect();
        let mut array = ArrayD::from_shape_simple_fn(shape, || {
            state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
            element(state ^ (state >> 64))
        });
        for (axis, (_, step, _)) in self.axes.iter().enumerate() {
            array.slice_axis_inplace(Axis(axis), ndarray::Slice::new(0, None, *step));
        }
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_key(|axis| self.axes[*axis].2);
        array.permuted_axes(order)
    }

    /// A tensor of this arrangement, and its elements' bytes as ndarray's own iteration gives them.
    pub fn tensor(&self, dtype: DType) -> (Tensor<'static>, Vec<Vec<u8>>) {
        use num_complex::Complex;
        fn plain<T: Element + bytemuck::Pod>(how: &Arrangement) -> (Tensor<'static>, Vec<Vec<u8>>) {
            let array = how.array(|bits| {
                bytemuck::pod_read_unaligned::<T>(&bits.to_le_bytes()[..size_of::<T>()])
            });
            let elements =
                array.iter().map(|element| bytemuck::bytes_of(element).to_vec()).collect();
            (Tensor::try_from(array).unwrap(), elements)
        }
        fn narrow<T: Element>(array: ArrayD<u8>) -> Tensor<'static> {
            let element = |byte: u8| {
                Tensor::from_element_bytes(T::DTYPE, &[], vec![byte]).unwrap().item::<T>().unwrap()
            };
            Tensor::try_from(array.mapv(element)).unwrap()
        }
        macro_rules! try_plain {
            ($($element:ty),*) => {$(if dtype == <$element>::DTYPE { return plain::<$element>(self); })*};
        }
        try_plain!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, half::f16, half::bf16);
        try_plain!(Complex<f32>, Complex<f64>, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0);
        if let Some(bits @ ..8) = dtype.bits() {
            let array = self.array(|random| random as u8 & ((1 << bits) - 1));
            let elements = array.iter().map(|element| vec![*element]).collect();
            return (with_element!(dtype, T => narrow::<T>(array), _ => unreachable!()), elements);
        }
        if dtype == DType::Bool {
            let array = self.array(|bits| bits % 2 == 1);
            let elements = array.iter().map(|element| vec![u8::from(*element)]).collect();
            return (Tensor::try_from(array).unwrap(), elements);
        }
        // Around the lengths at which a varint stops being ASCII, and stops being one byte.
        let text = |bits: u128| {
            ["a", "ß", "\0宽", "😀"][bits as usize % 4]
                .repeat([0, 1, 2, 3, 5, 32, 64, 253][(bits >> 8) as usize % 8])
        };
        let array = self.array(text);
        let tensor = match dtype {
            DType::String => Tensor::from_strings(&array),
            DType::Binary => Tensor::from_binary(&array),
            _ => Tensor::from_media(
                dtype,
                &array.map(|element| Media::new("é~", element.as_bytes()).unwrap()),
            ),
        };
        (
            tensor.unwrap().into_owned(),
            array.iter().map(|element| element.clone().into_bytes()).collect(),
        )
    }
}

/// The bytes of each element, in row-major order; for media, of its payload.
pub fn elements(tensor: &Tensor<'_>) -> Vec<Vec<u8>> {
    match (tensor.dtype(), tensor.dtype().width()) {
        (_, Some(width)) => {
            tensor.element_bytes().unwrap().to_vec().unwrap().chunks(width).map(Vec::from).collect()
        }
        (DType::String, _) => tensor
            .to_array::<&str>()
            .unwrap()
            .iter()
            .map(|element| element.as_bytes().into())
            .collect(),
        (DType::Binary, _) => {
            tensor.to_array::<&[u8]>().unwrap().iter().map(|element| element.to_vec()).collect()
        }
        _ => tensor
            .to_array::<Media<'_>>()
            .unwrap()
            .iter()
            .map(|element| element.payload().into())
            .collect(),
    }
}

pub fn dtypes() -> impl Strategy<Value = DType> {
    prop::sample::select(DType::ALL)
}

pub fn project_file(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub trait Kinds {
    fn kinds(&self) -> Vec<WarningKind>;
}

impl Kinds for [Warning] {
    fn kinds(&self) -> Vec<WarningKind> {
        self.iter().map(Warning::kind).collect()
    }
}

/// Options as on a command line, each as `NAME` or `NAME:VALUE`.
pub fn settings_of(options: &str) -> Settings {
    let mut settings = Settings::new(|name, _| Some(name.into()));
    for option in options.split_whitespace() {
        let (name, value) = option.split_once(':').unwrap_or((option, ""));
        settings.set(name, value).unwrap();
    }
    settings
}
