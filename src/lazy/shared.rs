//! Elements of which many views are taken. A column of a matrix, or a late part of deflated bytes, costs
//! nearly as much to read as all of them. So once the views have wasted what one copy costs, the rest are
//! read from a copy.

use std::sync::{Arc, Mutex};

use super::{Backing, LazyTensor, picked, rearranged};
use crate::base::{Layout, MemoryOrder, Result, locked};
use crate::dtype::DType;
use crate::kernels::number::CastMode;
use crate::tensor::Entry;
use crate::tensor::elements::Elements;

/// What the views of one backing have in common.
pub(super) struct Shared {
    /// All of the backing, as it lies.
    whole: Entry,
    state: Mutex<State>,
}

enum State {
    /// What the views have cost so far besides their own bytes, as a number of bytes copied.
    Wasted(usize),
    Copied(Elements<'static>),
}

/// Where a tensor's elements come from, if that is a backing of many views.
pub(crate) struct SharedView {
    /// An address that only the views of that backing have.
    pub backing: usize,
    /// Where the layout's span starts in the backing, in bytes.
    pub start: usize,
    pub layout: Layout,
    /// The cast that the view then goes through, if any.
    pub cast: Option<(DType, CastMode)>,
}

impl LazyTensor<'_> {
    /// It gives `None` unless the tensor is such a view, or one cast of it.
    pub(crate) fn shared_view(&self) -> Option<SharedView> {
        let (view, cast) = match (&self.shared, &self.backing) {
            (None, Backing::Computed(source, _)) => {
                let (from, mode) = source.cast_of()?;
                let is_all =
                    self.shape() == from.shape() && self.layout().order() == MemoryOrder::RowMajor;
                is_all.then_some((from, Some((self.dtype(), mode))))?
            }
            _ => (self, None),
        };
        let backing = Arc::as_ptr(view.shared.as_ref()?).addr();
        Some(SharedView { backing, start: view.start, layout: view.layout().clone(), cast })
    }

    /// Prepares for any number of [views](Self::viewed). The tensor must be all of its backing, with
    /// elements of a fixed width.
    pub(crate) fn for_many_views(self) -> Self {
        let shared = Shared { whole: self.entry.clone(), state: Mutex::new(State::Wasted(0)) };
        Self { shared: Some(Arc::new(shared)), ..self }
    }

    /// The elements of the span, if they are better taken from a copy than read once more.
    pub(super) fn copied_span(&self) -> Result<Option<Elements<'static>>> {
        let Some(Shared { whole, state }) = self.shared.as_deref() else { return Ok(None) };
        let (waste, is_remote) = match &self.backing {
            Backing::Stored(region) if self.has_gaps() => {
                (picked::cost(self.layout(), region.is_remote())?, region.is_remote())
            }
            Backing::Computed(..) => {
                (self.span().end.saturating_sub(self.layout().byte_len()), false)
            }
            _ => return Ok(None),
        };
        let state = &mut *locked(state);
        if let State::Wasted(wasted) = state {
            if *wasted < picked::spooling_cost(whole.layout.span(), is_remote) {
                *wasted = wasted.saturating_add(waste);
                return Ok(None);
            }
            let mut cursor = self.backing.cursor(whole, 0)?;
            let copy = rearranged::spooled_fixed(cursor.as_mut(), &whole.layout)?;
            self.backing.verify()?;
            *state = State::Copied(Elements::fixed(whole.dtype, copy)?);
        }
        Ok(match state {
            State::Copied(copy) => copy.clone().narrow(self.span()),
            State::Wasted(_) => None,
        })
    }
}
