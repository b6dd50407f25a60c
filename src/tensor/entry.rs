//! All of a tensor but its elements: what a header tells.

use std::sync::Arc;

use super::{DimNames, Labels, Metadata, RESERVED_PREFIX, WasColumn, metadata_bytes};
use crate::base::{Layout, PerAxis, Quoted, Result, error};
use crate::dtype::DType;

#[derive(Clone)]
pub(crate) struct Entry {
    pub dtype: DType,
    /// Elements of variable length have a width of 1.
    pub layout: Layout,
    pub labels: Option<Arc<Labels>>,
}

impl Entry {
    /// Row-major, and without labels.
    #[inline]
    pub fn new(dtype: DType, shape: PerAxis<usize>) -> Result<Self> {
        Ok(Self {
            dtype,
            layout: Layout::row_major(shape, dtype.width().unwrap_or(1))?,
            labels: None,
        })
    }

    /// The same labels, on other elements in row-major order.
    pub fn with_elements(&self, dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self { labels: self.labels.clone(), ..Self::new(dtype, shape.into())? })
    }

    /// The same entry in row-major order.
    pub fn gathered(&self) -> Self {
        Self { dtype: self.dtype, layout: self.layout.gathered(), labels: self.labels.clone() }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    #[inline]
    pub fn dim_names(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
        (0..self.rank()).map(|axis| self.labels.as_ref()?.dim_names.get(axis))
    }

    #[inline]
    pub fn has_dim_names(&self) -> bool {
        self.labels.as_ref().is_some_and(|labels| !labels.dim_names.is_empty())
    }

    pub fn axes_named(&self, name: &str) -> impl Iterator<Item = usize> {
        self.dim_names().enumerate().filter(move |(_, own)| *own == Some(name)).map(|(at, _)| at)
    }

    /// The dimension names, such as `["row", _]`.
    pub fn shown_dim_names(&self) -> String {
        let names = self.dim_names().map(|name| name.map_or("_".into(), |n| Quoted(n).to_string()));
        format!("[{}]", names.collect::<Vec<String>>().join(", "))
    }

    #[inline]
    pub fn name(&self) -> Option<&str> {
        self.labels.as_ref()?.name.as_deref()
    }

    #[inline]
    pub fn shared_metadata(&self) -> Option<&Arc<Metadata>> {
        self.labels.as_ref()?.metadata.as_ref()
    }

    #[inline]
    pub fn metadata(&self) -> &Metadata {
        static NONE: Metadata = Metadata::new();
        self.shared_metadata().map_or(&NONE, Arc::as_ref)
    }

    /// What the format that the tensor came from has noted of it, if that is a `T`.
    pub fn rest<T: 'static>(&self) -> Option<&T> {
        self.labels.as_ref()?.rest.as_ref()?.get()
    }

    pub fn was_column(&self) -> Option<WasColumn> {
        self.labels.as_ref()?.column
    }

    /// The rows of the table whose column this was, if those were its first axis.
    pub fn table_rows(&self) -> Option<usize> {
        self.was_column()?.rows
    }

    /// About the bytes that the dimension names and labels take in a header.
    #[inline]
    pub fn label_bytes(&self) -> usize {
        let dim_names = self.labels.as_ref().map_or(0, |labels| labels.dim_names.byte_len());
        dim_names + self.name().map_or(0, str::len) + metadata_bytes(self.metadata())
    }

    pub fn set_dim_names(&mut self, names: DimNames) -> Result<()> {
        if names.axes() != self.rank() {
            let (names, axes) = (names.axes(), self.rank());
            return Err(error!(
                InvalidArgument,
                "{names} dimension names are given for {axes} axes"
            ));
        }
        self.relabel(|labels| labels.dim_names = names);
        Ok(())
    }

    pub fn insert_metadata(&mut self, key: String, value: String) -> Result<()> {
        refuse_reserved(&key)?;
        self.relabel(|labels| {
            labels.is_files_metadata = false;
            Arc::make_mut(labels.metadata.get_or_insert_default()).insert(key, value);
        });
        Ok(())
    }

    pub fn relabel(&mut self, change: impl FnOnce(&mut Labels)) {
        let mut labels = self.labels.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        change(&mut labels);
        self.labels = labels.shared();
    }
}

pub(crate) fn refuse_reserved(key: &str) -> Result<()> {
    if key.starts_with(RESERVED_PREFIX) {
        let key = Quoted(key);
        return Err(error!(InvalidArgument, "{key} has the reserved prefix {RESERVED_PREFIX}"));
    }
    Ok(())
}

/// Defines the methods that tell and change a type's `entry`, which a tensor has whether its elements
/// are read or not.
macro_rules! entry_methods {
    () => {
        /// The type of the elements.
        #[inline]
        pub fn dtype(&self) -> $crate::dtype::DType {
            self.entry.dtype
        }

        /// The length of each axis; none for a scalar.
        #[inline]
        pub fn shape(&self) -> &[usize] {
            self.entry.shape()
        }

        /// The number of axes.
        #[inline]
        pub fn rank(&self) -> usize {
            self.entry.rank()
        }

        /// The number of elements.
        #[inline]
        pub fn len(&self) -> usize {
            self.entry.layout.element_count()
        }

        /// Whether an axis has length 0.
        pub fn is_empty(&self) -> bool {
            self.len() == 0
        }

        /// How the elements lie in memory.
        #[inline]
        pub fn memory_order(&self) -> $crate::base::MemoryOrder {
            match self.entry.layout.order() {
                _ if self.dtype().width().is_none() => $crate::base::MemoryOrder::RowMajor,
                order => order,
            }
        }

        /// The name of each axis, if it has one.
        pub fn dim_names(&self) -> impl ExactSizeIterator<Item = Option<&str>> + Clone {
            self.entry.dim_names()
        }

        /// The tensor's name, which is never empty.
        #[inline]
        pub fn name(&self) -> Option<&str> {
            self.entry.name()
        }

        /// The tensor's metadata.
        #[inline]
        pub fn metadata(&self) -> &std::collections::BTreeMap<String, String> {
            self.entry.metadata()
        }

        /// Names the axes. An empty name leaves its axis unnamed, and names may repeat.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless there is one name an axis.
        pub fn with_dim_names(
            mut self,
            names: impl IntoIterator<Item = impl AsRef<str>>,
        ) -> $crate::base::Result<Self> {
            self.entry.set_dim_names(names.into_iter().collect()).map(|()| self)
        }

        /// Removes the dimension names, for a format that has no place for them.
        #[must_use]
        pub fn without_dim_names(mut self) -> Self {
            self.entry.relabel(|labels| labels.dim_names = Default::default());
            self
        }

        /// Names the tensor. An empty name removes the one it has.
        #[must_use]
        pub fn with_name(mut self, name: impl AsRef<str>) -> Self {
            self.entry.relabel(|labels| labels.set_name(Some(name.as_ref())));
            self
        }

        /// Sets one entry of the metadata.
        ///
        /// # Errors
        ///
        /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the key starts with
        /// `tensorwire:`, which is reserved.
        pub fn with_metadata(
            mut self,
            key: impl Into<String>,
            value: impl Into<String>,
        ) -> $crate::base::Result<Self> {
            self.entry.insert_metadata(key.into(), value.into()).map(|()| self)
        }

        /// Removes all the metadata.
        #[must_use]
        pub fn without_metadata(mut self) -> Self {
            self.entry.relabel(|labels| labels.metadata = None);
            self
        }
    };
}
pub(crate) use entry_methods;
