//! Arrays in and out of a [`Tensor`], at any dimensionality and layout.
//!
//! | in | copies |
//! |---|---|
//! | `Tensor::try_from(view)`, `Tensor::try_from(&array)` | only a view with gaps |
//! | `Tensor::try_from(array)` | never |
//! | [`Tensor::from_strings`], [`Tensor::from_binary`], [`Tensor::from_media`] | no element's bytes |
//!
//! | out | copies |
//! |---|---|
//! | [`Tensor::view`], [`Tensor::borrowed_view`] | never |
//! | [`Tensor::view_mut`], [`Tensor::into_array`] | unless the tensor is the only owner |
//! | [`Tensor::to_array`] | only misaligned elements |
//! | [`Tensor::item`], [`Tensor::item_as`]| the one element |
//!
//! ```
//! use tensorwire::{Tensor, ndarray::{array, s}};
//!
//! let array = array![[1.0f32, 2.0], [3.0, 4.0]];
//! let upside_down = array.slice(s![..;-1, ..]);
//! assert_eq!(Tensor::try_from(upside_down)?.view::<f32>()?, upside_down.into_dyn());
//!
//! let words = array![["to", "be"], ["or", "not"]];
//! assert_eq!(Tensor::from_strings(&words)?.to_array::<&str>()?, words.view().into_dyn());
//! # Ok::<(), tensorwire::Error>(())
//! ```
//!
//! [`Tensor`]: crate::Tensor
//! [`Tensor::from_strings`]: crate::Tensor::from_strings
//! [`Tensor::from_binary`]: crate::Tensor::from_binary
//! [`Tensor::from_media`]: crate::Tensor::from_media
//! [`Tensor::view`]: crate::Tensor::view
//! [`Tensor::borrowed_view`]: crate::Tensor::borrowed_view
//! [`Tensor::view_mut`]: crate::Tensor::view_mut
//! [`Tensor::into_array`]: crate::Tensor::into_array
//! [`Tensor::to_array`]: crate::Tensor::to_array
//! [`Tensor::item`]: crate::Tensor::item
//! [`Tensor::item_as`]: crate::Tensor::item_as

mod from_array;
mod to_array;

pub use to_array::ArrayElement;
