//! DLPack, the C interface by which numpy, PyTorch and others pass tensors in memory.
//!
//! It holds every dtype of a whole number of bytes, at any strides, and no names. Only the CPU's
//! memory is read.
//!
//! ```
//! use tensorwire::{Tensor, bridge::dlpack};
//!
//! let tensor = Tensor::from_vec(&[2, 2], vec![1u8, 2, 3, 4])?.transpose(&[1, 0])?;
//! let managed = dlpack::export(&tensor)?;
//! // SAFETY: it was just exported, and the elements of a tensor never change.
//! let back = unsafe { dlpack::import_shared(managed) }?;
//! assert_eq!(back.view::<u8>()?.as_ptr(), tensor.view::<u8>()?.as_ptr());
//! # Ok::<(), tensorwire::Error>(())
//! ```
#![allow(unsafe_code)]

mod export;
mod foreign;
mod import;

use std::ffi::c_void;

pub use export::{export, export_copy, export_copy_legacy, export_for_numpy};
pub use foreign::import_parts;
pub use import::{import, import_legacy, import_shared};

use crate::dtype::DType;

/// DLPack's `DLManagedTensorVersioned`. A pointer to it may be cast to and from any other binding's.
#[derive(Debug)]
#[repr(C)]
pub struct ManagedTensor {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    view: View,
}

/// DLPack's `DLManagedTensor`, from before version 1.
#[derive(Debug)]
#[repr(C)]
pub struct LegacyManagedTensor {
    view: View,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLTensor`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct View {
    data: *mut u8,
    device_type: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// The strides count elements, and are null for row-major.
    strides: *const i64,
    byte_offset: u64,
}

const MAJOR_VERSION: u32 = 1;
const CPU: i32 = 1;
const CUDA_HOST: i32 = 3;
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

fn code_of(dtype: DType) -> Option<u8> {
    use crate::dtype::Kind;
    let bits = dtype.bits().filter(|bits| *bits >= 8)?;
    Some(match (dtype.kind(), dtype) {
        (Kind::Signed, _) => 0,
        (Kind::Unsigned, _) => 1,
        (Kind::Complex, _) => 5,
        (Kind::Bool, _) => 6,
        (_, DType::BF16) => 4,
        (_, DType::F8E4M3Fn) => 10,
        (_, DType::F8E4M3Fnuz) => 11,
        (_, DType::F8E5M2) => 12,
        (_, DType::F8E5M2Fnuz) => 13,
        (_, DType::F8E8M0) => 14,
        (Kind::Float, _) if bits >= 16 => 2,
        _ => return None,
    })
}

macro_rules! deletable {
    ($($managed:ty),*) => {$(
        impl $managed {
            /// Gives a tensor back to whoever made it, without using it.
            ///
            /// # Safety
            ///
            /// The caller owns the valid `managed`, and never uses it again.
            pub unsafe fn delete(managed: std::ptr::NonNull<Self>) {
                // SAFETY: it is valid, and every version has its deleter in this place.
                if let Some(deleter) = unsafe { (*managed.as_ptr()).deleter } {
                    // SAFETY: the owner calls it once.
                    unsafe { deleter(managed.as_ptr()) };
                }
            }
        }
    )*};
}
deletable!(ManagedTensor, LegacyManagedTensor);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::Tensor;

    #[test]
    fn every_dtype_and_layout_comes_back_and_is_freed() {
        for dtype in DType::ALL.iter().filter(|dtype| code_of(**dtype).is_some()) {
            let bytes: Vec<u8> =
                (0..12 * dtype.width().unwrap()).map(|at| (at % 5) as u8).collect();
            let whole = Tensor::from_element_bytes(*dtype, &[3, 4], bytes).unwrap();
            for slice in [":", "::-1", ":, ::2", "0:0", "1, 1"] {
                let tensor = whole.slice(&slice.parse().unwrap()).unwrap();
                // SAFETY: each was just exported, and nothing writes to it.
                let copies = unsafe {
                    [
                        import(export(&tensor).unwrap()),
                        import_shared(export(&tensor).unwrap()),
                        import_shared(export_for_numpy(&tensor).unwrap()),
                        import_shared(export_copy(&tensor).unwrap()),
                        import_legacy(export_copy_legacy(&tensor).unwrap()),
                    ]
                };
                assert!(copies.into_iter().all(|copy| copy.unwrap() == tensor), "{dtype} {slice}");
            }
        }
    }

    #[test]
    fn what_would_crash_pytorch_is_copied_unless_numpy_takes_it() {
        let words = bytes::Bytes::from_owner(Aligned([0; 48]));
        let complex =
            |at| Tensor::from_element_bytes(DType::Complex128, &[2], words.slice(at..at + 32));
        let aligned = complex(0).unwrap();
        let is_copied = |managed: std::ptr::NonNull<ManagedTensor>| {
            // SAFETY: it was just exported, and is deleted once.
            unsafe {
                let flags = managed.as_ref().flags;
                ManagedTensor::delete(managed);
                flags == IS_COPIED
            }
        };
        assert!(!is_copied(export(&aligned).unwrap()));
        for tensor in [aligned.flip(0).unwrap(), complex(8).unwrap()] {
            assert!(is_copied(export(&tensor).unwrap()));
            assert!(!is_copied(export_for_numpy(&tensor).unwrap()));
        }
    }

    #[repr(align(16))]
    struct Aligned([u8; 48]);

    impl AsRef<[u8]> for Aligned {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
}
