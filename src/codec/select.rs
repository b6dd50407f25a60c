//! Picks tensors by name or index from a sequence that passes once.

use std::collections::VecDeque;

use crate::base::error::{Error, Quoted, Result, error};
use crate::tensor::Tensor;

const MAX_LISTED: usize = 20;

/// What an input has, for the message about a selector that matches none of it.
#[derive(Default)]
pub(crate) struct Inventory {
    listed: Vec<String>,
    count: usize,
}

impl Inventory {
    pub fn add(&mut self, name: Option<&str>) {
        if self.count < MAX_LISTED {
            let name = name.map(|name| format!(" {}", Quoted(name))).unwrap_or_default();
            self.listed.push(format!("{}{name}", self.count));
        }
        self.count += 1;
    }

    pub fn miss(&self, what: &str, selector: &str) -> Error {
        let there = match self.count {
            0 => "none".into(),
            1..=MAX_LISTED => self.listed.join(", "),
            _ => format!("{} and {} more", self.listed.join(", "), self.count - MAX_LISTED),
        };
        error!(InvalidArgument, "there is no {what} {}; the input has {there}", Quoted(selector))
    }
}

pub(crate) struct Selection<'a> {
    selectors: Vec<Selector<'a>>,
    inventory: Inventory,
    /// What remains to be given, once the source has ended or failed.
    rest: Option<VecDeque<Tensor<'a>>>,
}

struct Selector<'a> {
    text: String,
    index: Option<usize>,
    matched_a_name: bool,
    /// A later name may still win over an index, and earlier selectors come first.
    held: Vec<Tensor<'a>>,
}

impl<'a> Selection<'a> {
    pub fn new(selectors: &[String]) -> Self {
        let selectors = selectors.iter().map(|text| Selector {
            text: text.clone(),
            index: text.parse().ok(),
            matched_a_name: false,
            held: Vec::new(),
        });
        Self { selectors: selectors.collect(), inventory: Inventory::default(), rest: None }
    }

    /// The next selected tensor. After `source` ends or fails, it is not called again.
    pub fn next(
        &mut self,
        mut source: impl FnMut() -> Option<Result<Tensor<'a>>>,
    ) -> Option<Result<Tensor<'a>>> {
        while self.rest.is_none() {
            let ended = match source() {
                Some(Ok(tensor)) if self.selectors.is_empty() || self.offer(&tensor) => {
                    return Some(Ok(tensor));
                }
                Some(Ok(_)) => continue,
                Some(Err(error)) => Err(error),
                None => self.take_held(),
            };
            let rest = self.rest.insert(VecDeque::new());
            match ended {
                Ok(held) => *rest = held,
                Err(error) => return Some(Err(error)),
            }
        }
        self.rest.as_mut()?.pop_front().map(Ok)
    }

    /// Holds the tensor for the selectors that may want it; true if it is due at once.
    fn offer(&mut self, tensor: &Tensor<'a>) -> bool {
        let mut is_due = false;
        for (position, selector) in self.selectors.iter_mut().enumerate() {
            let by_name = tensor.name() == Some(&selector.text);
            if by_name && !std::mem::replace(&mut selector.matched_a_name, true) {
                selector.held.clear();
            }
            let by_index = !selector.matched_a_name && selector.index == Some(self.inventory.count);
            if by_name && position == 0 {
                is_due = true;
            } else if by_name || by_index {
                selector.held.push(tensor.clone());
            }
        }
        self.inventory.add(tensor.name());
        is_due
    }

    fn take_held(&mut self) -> Result<VecDeque<Tensor<'a>>> {
        match self.selectors.iter().find(|one| !one.matched_a_name && one.held.is_empty()) {
            Some(missed) => Err(self.inventory.miss("tensor", &missed.text)),
            None => Ok(self.selectors.drain(..).flat_map(|selector| selector.held).collect()),
        }
    }
}
