//! Tensors and cells as short text.

use std::fmt::{self, Display};

use bytemuck::pod_read_unaligned;
use num_complex::Complex;

use super::Tensor;
use super::number::{Number, RealCells};
use crate::base::error::Quoted;
use crate::dtype::DType;
use crate::kernels::gather::Offsets;
use crate::tensor::cells::{Payload, RawCell};

const PREVIEW_CELLS: usize = 6;
const PREVIEW_BYTES: usize = 16;

pub(super) struct ShownCell<'c> {
    pub dtype: DType,
    pub cell: RawCell<'c>,
}

impl<'c> ShownCell<'c> {
    pub fn fixed(dtype: DType, data: &'c [u8]) -> Self {
        Self { dtype, cell: RawCell { tag: &[], data } }
    }
}

impl Display for ShownCell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RawCell { tag, data } = self.cell;
        let mut numbers = Vec::new();
        if let Some(real) = RealCells::of(self.dtype) {
            (real.read)(data, &mut numbers);
        }
        match (self.dtype, numbers.first()) {
            (DType::Bool, _) => write!(f, "{}", data != [0]),
            (_, Some(Number::Signed(value))) => write!(f, "{value}"),
            (_, Some(Number::Unsigned(value))) => write!(f, "{value}"),
            (DType::F64, Some(Number::Float(value))) => write!(f, "{value:?}"),
            (_, Some(Number::Float(value))) => write!(f, "{:?}", *value as f32),
            (DType::Complex64, _) => show_complex::<f32>(pod_read_unaligned(data), f),
            (DType::Complex128, _) => show_complex::<f64>(pod_read_unaligned(data), f),
            (DType::String, _) => Quoted(&String::from_utf8_lossy(data)).fmt(f),
            (DType::Binary, _) => {
                let shown = data.get(..PREVIEW_BYTES).unwrap_or(data);
                let more = if shown.len() < data.len() { "…" } else { "" };
                write!(f, "b\"{}\"{more}", shown.escape_ascii())
            }
            _ => write!(f, "<{}, {} bytes>", Quoted(&String::from_utf8_lossy(tag)), data.len()),
        }
    }
}

fn show_complex<T: fmt::Debug>(value: Complex<T>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let imaginary = format!("{:?}", value.im);
    write!(f, "{:?}{}{imaginary}i", value.re, if imaginary.starts_with('-') { "" } else { "+" })
}

impl Tensor<'_> {
    /// The first few cells in row-major order, as one short line that is safe to print.
    ///
    /// ```
    /// use tensorwire::{Tensor, ndarray::Array};
    ///
    /// let tensor = Tensor::try_from(Array::from_iter(0..1000))?;
    /// assert_eq!(tensor.preview(), "[0, 1, 2, 3, 4, 5, …]");
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    pub fn preview(&self) -> String {
        let dtype = self.dtype;
        let mut shown: Vec<String> = match self.payload() {
            Payload::Fixed(storage) => Offsets::of(&self.layout)
                .take(PREVIEW_CELLS)
                .map(|offset| &storage.bytes()[offset..][..self.layout.width()])
                .map(|data| ShownCell::fixed(dtype, data).to_string())
                .collect(),
            Payload::Variable(cells) => (cells.iter().take(PREVIEW_CELLS))
                .map(|cell| ShownCell { dtype, cell }.to_string())
                .collect(),
        };
        if self.len() > PREVIEW_CELLS {
            shown.push("…".into());
        }
        if self.rank() == 0 { shown.concat() } else { format!("[{}]", shown.join(", ")) }
    }

    /// The dimension names, such as `["row", _]`.
    pub(super) fn shown_dim_names(&self) -> String {
        let names = self.dim_names().map(|name| name.map_or("_".into(), |n| Quoted(n).to_string()));
        format!("[{}]", names.collect::<Vec<String>>().join(", "))
    }
}

impl fmt::Debug for Tensor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Tensor");
        if let Some(name) = self.name() {
            fields.field("name", &format_args!("{}", Quoted(name)));
        }
        fields.field("dtype", &format_args!("{}", self.dtype));
        fields.field("shape", &format_args!("{:?}", self.shape()));
        if self.has_dim_names() {
            fields.field("dim_names", &format_args!("{}", self.shown_dim_names()));
        }
        fields.field("cells", &format_args!("{}", self.preview())).finish_non_exhaustive()
    }
}
