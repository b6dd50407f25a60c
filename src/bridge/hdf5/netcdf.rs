//! NetCDF-4's conventions. It names axes by dimension scales, as h5py does. A scale is a dataset that others point to.

use std::collections::HashMap;

use super::attributes::{Attributes, DIMENSION_LIST};
use super::datatype::Dataspace;
use super::file::File;
use super::groups::{Kind, Node};
use super::object::DATASPACE;
use crate::base::Result;
use crate::bridge::chunked::attributes::is_bookkeeping;
use crate::dtype::DType;
use crate::kernels::number::Number;
use crate::tensor::meaning::{MEANING_KEYS, OFFSET, RANGE_KEYS, SCALE, UNSIGNED};

/// How a scale's `NAME` starts if it only stands for a dimension.
const NO_VARIABLE: &str = "This is a netCDF dimension but not a netCDF variable";
/// A variable has this before its name if a dimension that is not its first has the same.
const NO_COORDINATE: &str = "_nc4_non_coord_";
const DIMENSION_ID: &str = "_Netcdf4Dimid";
const DIMENSION_IDS: &str = "_Netcdf4Coordinates";
const LABELS: &str = "DIMENSION_LABELS";

#[derive(Default)]
pub(super) struct Axis {
    pub name: String,
    /// NetCDF's unlimited dimension is as long as its longest variable, and the others end in fill values.
    pub least_len: usize,
}

/// Gives each node's axes, and takes away all that only served to state them.
pub(super) fn with_axes(file: &File<'_>, nodes: Vec<Node>) -> Result<Vec<(Node, Vec<Axis>)>> {
    let is_netcdf = nodes.iter().any(|node| {
        [DIMENSION_ID, "_NCProperties"].iter().any(|key| node.attributes.values.contains_key(*key))
    });
    let (mut names, mut by_id) = (HashMap::new(), HashMap::new());
    for scale in nodes.iter().filter(|node| is_scale(&node.attributes)) {
        names
            .entry(scale.address)
            .or_insert(scale.path.rsplit('/').next().unwrap_or_default().to_owned());
        by_id.extend(scale.attributes.get::<u64>(DIMENSION_ID).map(|id| (id, scale.address)));
    }
    let (mut kept, mut unlimited_lens) = (Vec::new(), HashMap::new());
    for node in nodes.into_iter().filter(|node| !is_only_a_dimension(&node.attributes)) {
        let space = match &node.kind {
            Kind::Dataset(header) if !names.is_empty() => {
                header.find(file, DATASPACE)?.map(Dataspace::read).transpose()?.flatten()
            }
            _ => None,
        };
        // Each axis's scale, and the same again if the axis is one of NetCDF's unlimited dimensions.
        let mut scales = Vec::new();
        if let Some(Dataspace { shape, limits }) = space {
            let own = scales_of(&node, shape.len(), &by_id);
            for ((scale, len), limit) in own.into_iter().zip(shape).zip(limits) {
                let unlimited = scale.filter(|_| is_netcdf && limit.is_none());
                if let Some(scale) = unlimited {
                    let longest = unlimited_lens.entry(scale).or_insert(len);
                    *longest = len.max(*longest);
                }
                scales.push((scale, unlimited));
            }
        }
        kept.push((node, scales));
    }
    let mut all = Vec::new();
    for (mut node, scales) in kept {
        let labels: Vec<String> = node.attributes.get(LABELS).unwrap_or_default();
        let mut axes = Vec::new();
        for axis in 0..scales.len().max(labels.len()) {
            let (scale, unlimited) = scales.get(axis).copied().unwrap_or_default();
            let label = labels.get(axis).filter(|label| !label.is_empty());
            let name = label.or_else(|| names.get(&scale?)).cloned().unwrap_or_default();
            file.count(name.len())?;
            let longest = unlimited.and_then(|scale| unlimited_lens.get(&scale));
            axes.push(Axis { name, least_len: longest.copied().unwrap_or(0) });
        }
        // An old NetCDF file shows what it is only by its scales.
        tidy(&mut node.attributes, is_netcdf || !names.is_empty());
        if is_netcdf {
            node.path = node.path.replace(NO_COORDINATE, "");
        }
        all.push((node, axes));
    }
    Ok(all)
}

/// Whether this is the value that NetCDF takes for missing where there is no `_FillValue`. Bytes have none. Integers
/// without a scale don't count, or every coordinate would turn into floats.
pub(super) fn is_default_fill(fill: Number, dtype: DType, attributes: &Attributes) -> bool {
    let has = |key| attributes.values.contains_key(key);
    let default = match dtype {
        DType::F32 | DType::F64 => return fill.as_f64() == 9.969_209_968_386_869e36,
        DType::I16 => -32_767,
        DType::U16 => 65_535,
        DType::I32 => -2_147_483_647,
        DType::U32 => 4_294_967_295,
        DType::I64 => -9_223_372_036_854_775_806,
        DType::U64 => 18_446_744_073_709_551_614,
        _ => return false,
    };
    matches!(fill, Number::Integer(own) if own == default)
        && (has(SCALE) || has(OFFSET))
        && !has(UNSIGNED)
}

/// Removes the attributes that only state the axes, and makes numbers of NetCDF's lists of one.
fn tidy(attributes: &mut Attributes, is_netcdf: bool) {
    let was_scale = is_scale(attributes);
    attributes.remove_if(|key| {
        is_bookkeeping(key)
            || [DIMENSION_LIST, DIMENSION_ID, DIMENSION_IDS, LABELS, "_nc3_strict"].contains(&key)
            || (was_scale && ["CLASS", "NAME", "REFERENCE_LIST"].contains(&key))
    });
    attributes
        .unwrap_if(|key| is_netcdf || MEANING_KEYS.contains(&key) || RANGE_KEYS.contains(&key));
}

/// The address of each axis's scale. HDF5 lets no scale have scales itself, so for one with several axes NetCDF lists
/// the ids of the dimensions.
fn scales_of(node: &Node, rank: usize, by_id: &HashMap<u64, u64>) -> Vec<Option<u64>> {
    match (is_scale(&node.attributes), rank) {
        (false, _) => node.attributes.get(DIMENSION_LIST).unwrap_or_default(),
        (true, 1) => vec![Some(node.address)],
        (true, _) => {
            let ids: Vec<u64> = node.attributes.get(DIMENSION_IDS).unwrap_or_default();
            ids.iter().map(|id| by_id.get(id).copied()).collect()
        }
    }
}

fn is_scale(attributes: &Attributes) -> bool {
    attributes.is("CLASS", "DIMENSION_SCALE")
}

fn is_only_a_dimension(attributes: &Attributes) -> bool {
    is_scale(attributes)
        && attributes.get::<String>("NAME").is_some_and(|name| name.starts_with(NO_VARIABLE))
}
