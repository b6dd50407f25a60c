//! A pickled `torch.nn.Module`, sorted into what its state dict has and what it lacks.

use std::collections::HashSet;

use super::super::pickle::{Id, Object, Pickle, Value};

/// An attribute's name, and its value.
pub(super) type Named<'p> = (&'p str, Id);

#[derive(Default)]
pub(super) struct Module<'p> {
    /// Its parameters, and then its persistent buffers.
    pub tensors: Vec<Named<'p>>,
    pub children: Vec<Named<'p>>,
    pub others: Vec<Named<'p>>,
}

impl<'p> Module<'p> {
    /// None unless the object is a module. That shows in its attributes, whatever its class is called.
    pub fn of(pickle: &'p Pickle<'_>, object: &Object) -> Option<Self> {
        let state = match (pickle.maker(object), object.arguments.as_slice()) {
            // What `torch.compile` gives is made again from the module that it wraps.
            (Some(["torch", "OptimizedModule"]), &[wrapped, context]) => {
                let (children, others) =
                    (vec![("_orig_mod", wrapped)], vec![("dynamo_ctx", context)]);
                return Some(Self { children, others, ..Self::default() });
            }
            // An fx module is made again from its attributes and its code.
            (Some(["torch", "reduce_graph_module"]), &[attributes, ..]) => attributes,
            _ => object.state?,
        };
        let mut others = named(pickle, pickle.attributes(state)?)?;
        let mut take = |wanted| {
            let position = others.iter().position(|(name, _)| *name == wanted)?;
            Some(others.remove(position).1)
        };
        let transient = take("_non_persistent_buffers_set");
        let [parameters, buffers, children] = ["_parameters", "_buffers", "_modules"]
            .map(|part| named(pickle, pickle.entries(take(part)?)?));
        let transient = transient.map_or(Some(HashSet::new()), |set| names_in(pickle, set))?;
        let (left_out, persistent): (Vec<_>, Vec<_>) =
            buffers?.into_iter().partition(|(name, _)| transient.contains(name));
        // Every module has a dozen empty tables of hooks.
        others.retain(|(name, id)| !(name.starts_with('_') && pickle.is_blank(*id)));
        let mut module = Self {
            tensors: [parameters?, persistent].concat(),
            children: children?,
            others: [left_out, others].concat(),
        };
        // A bias that is switched off is there as None.
        for part in [&mut module.tensors, &mut module.children] {
            part.retain(|(_, id)| !matches!(pickle.get(*id), Value::None));
        }
        Some(module)
    }
}

/// Whether a state dict leaves this child's name out of its tensors' names. PyTorch's wrapper for
/// activation checkpointing has a hook for that.
pub(super) fn is_hidden_wrapper(child: &str) -> bool {
    child == "_checkpoint_wrapped_module"
}

fn named<'p>(pickle: &'p Pickle<'_>, entries: Vec<[Id; 2]>) -> Option<Vec<Named<'p>>> {
    entries.into_iter().map(|[key, value]| Some((pickle.text(key)?, value))).collect()
}

fn names_in<'p>(pickle: &'p Pickle<'_>, set: Id) -> Option<HashSet<&'p str>> {
    pickle.set(set)?.into_iter().map(|name| pickle.text(name)).collect()
}
