//! Equality, and the first difference.

use std::fmt;

use super::Tensor;
use super::show::ShownCell;
use crate::base::layout::index_of;
use crate::kernels::gather::Strided;
use crate::tensor::cells::{Payload, RawCell};

const BYTES_A_BLOCK: usize = 4 << 20;

/// The first way in which two tensors differ. It displays as one line with both values.
#[derive(Clone, Debug)]
pub struct Difference {
    cell: Option<Vec<usize>>,
    description: String,
}

impl Difference {
    /// The index of the first cell that differs, unless the dtypes, shapes or dimension names do.
    pub fn cell(&self) -> Option<&[usize]> {
        self.cell.as_deref()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

impl Tensor<'_> {
    /// The first difference in dtype, shape, dimension names or cells; `None` if they are equal.
    ///
    /// ```
    /// use tensorwire::{Tensor, ndarray::array};
    ///
    /// let a = Tensor::try_from(array![1.5, 0.0])?;
    /// let b = Tensor::try_from(array![1.5, -0.0])?;
    /// assert_eq!(a.diff(&b).unwrap().to_string(), "cell [1]: 0.0 and -0.0");
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    pub fn diff(&self, other: &Tensor<'_>) -> Option<Difference> {
        let description = if self.dtype != other.dtype {
            format!("dtype: {} and {}", self.dtype, other.dtype)
        } else if self.shape() != other.shape() {
            format!("shape: {:?} and {:?}", self.shape(), other.shape())
        } else if !self.dim_names().eq(other.dim_names()) {
            format!("dimension names: {} and {}", self.shown_dim_names(), other.shown_dim_names())
        } else {
            return self.diff_cells(other);
        };
        Some(Difference { cell: None, description })
    }

    fn diff_cells(&self, other: &Tensor<'_>) -> Option<Difference> {
        match (self.payload(), other.payload()) {
            (Payload::Variable(left), Payload::Variable(right)) => {
                let mut pairs = left.iter().zip(right.iter()).enumerate();
                let (position, (left, right)) = pairs.find(|(_, (left, right))| left != right)?;
                Some(self.describe(self.layout.index_of(position), left, right))
            }
            (Payload::Fixed(left), Payload::Fixed(right)) => {
                let mut left = Strided::new(left.bytes(), &self.layout);
                let mut right = Strided::new(right.bytes(), &other.layout);
                left.drop_repeats_shared_with(&mut right);
                self.diff_strided(&left, &right)
            }
            // Equal dtypes have the same kind of payload.
            _ => None,
        }
    }

    fn diff_strided(&self, left: &Strided<'_>, right: &Strided<'_>) -> Option<Difference> {
        let width = self.layout.width();
        let (mut left_scratch, mut right_scratch, mut done) = (Vec::new(), Vec::new(), 0);
        for (a, b) in left.blocks(BYTES_A_BLOCK).zip(right.blocks(BYTES_A_BLOCK)) {
            let (a, b) = (a.row_major(&mut left_scratch), b.row_major(&mut right_scratch));
            if a != b {
                let mut pairs = a.chunks(width).zip(b.chunks(width)).enumerate();
                let (at, (a, b)) = pairs.find(|(_, (a, b))| a != b)?;
                let [a, b] = [a, b].map(|data| RawCell { tag: &[], data });
                return Some(self.describe(index_of(&left.shape(), done + at), a, b));
            }
            done += a.len() / width;
        }
        None
    }

    fn describe(&self, index: Vec<usize>, left: RawCell<'_>, right: RawCell<'_>) -> Difference {
        let [a, b] = [left, right].map(|cell| ShownCell { dtype: self.dtype, cell }.to_string());
        let mut description = format!("cell {index:?}: {a} and {b}");
        // Two NaNs, or two long cells, may look the same.
        if a == b {
            let at = left.data.iter().zip(right.data).take_while(|(a, b)| a == b).count();
            let [a, b] = [left, right].map(|cell| {
                cell.data.get(at).map_or("the end".into(), |byte| format!("{byte:#04x}"))
            });
            description += &format!(", whose byte {at} is {a} and {b}");
        }
        Difference { cell: Some(index), description }
    }
}

impl<'b> PartialEq<Tensor<'b>> for Tensor<'_> {
    fn eq(&self, other: &Tensor<'b>) -> bool {
        self.diff(other).is_none()
    }
}

impl Eq for Tensor<'_> {}
