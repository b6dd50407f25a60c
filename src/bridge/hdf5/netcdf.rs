//! Dimension scales, by which NetCDF-4 and h5py name axes. A scale is a dataset that others point to.

use std::collections::HashMap;

use super::attributes::{Attributes, DIMENSION_LIST};
use super::datatype::Dataspace;
use super::file::File;
use super::groups::{Kind, Node};
use super::object::DATASPACE;
use crate::base::Result;
use crate::bridge::chunked::attributes::is_bookkeeping;
use crate::tensor::meaning::{MEANING_KEYS, RANGE_KEYS};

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
    let (mut kept, mut lens) = (Vec::new(), HashMap::new());
    for node in nodes.into_iter().filter(|node| !is_only_a_dimension(&node.attributes)) {
        let space = match &node.kind {
            Kind::Dataset(header) if !names.is_empty() => {
                header.find(file, DATASPACE)?.map(Dataspace::read).transpose()?.flatten()
            }
            _ => None,
        };
        let mut scales = Vec::new();
        if let Some(Dataspace { shape, limits }) = space {
            let own = scales_of(&node, shape.len(), &by_id);
            for ((scale, len), limit) in own.into_iter().zip(shape).zip(limits) {
                let is_unlimited = is_netcdf && limit.is_none();
                if let Some(scale) = scale.filter(|_| is_unlimited) {
                    lens.entry(scale).and_modify(|most| *most = len.max(*most)).or_insert(len);
                }
                scales.push((scale, is_unlimited));
            }
        }
        kept.push((node, scales));
    }
    let finish = |(mut node, scales): (Node, Vec<(Option<u64>, bool)>)| {
        let labels: Vec<String> = node.attributes.get(LABELS).unwrap_or_default();
        let mut axes = Vec::new();
        for axis in 0..scales.len().max(labels.len()) {
            let (scale, is_unlimited) = scales.get(axis).copied().unwrap_or_default();
            let name =
                labels.get(axis).filter(|label| !label.is_empty()).or_else(|| names.get(&scale?));
            file.count(name.map_or(0, String::len))?;
            let least_len = scale.filter(|_| is_unlimited).and_then(|scale| lens.get(&scale));
            axes.push(Axis {
                name: name.cloned().unwrap_or_default(),
                least_len: least_len.copied().unwrap_or(0),
            });
        }
        let was_scale = is_scale(&node.attributes);
        node.attributes.remove_if(|key| {
            is_bookkeeping(key)
                || [DIMENSION_LIST, DIMENSION_ID, DIMENSION_IDS, LABELS, "_nc3_strict"]
                    .contains(&key)
                || (was_scale && ["CLASS", "NAME", "REFERENCE_LIST"].contains(&key))
        });
        // Only its scales show an old file to be NetCDF.
        node.attributes.unwrap_if(|key| {
            is_netcdf
                || !names.is_empty()
                || MEANING_KEYS.contains(&key)
                || RANGE_KEYS.contains(&key)
        });
        if is_netcdf {
            node.path = node.path.replace(NO_COORDINATE, "");
        }
        Ok((node, axes))
    };
    kept.into_iter().map(finish).collect()
}

/// The address of each axis's scale. A scale can point to none, so with several axes it has their numbers.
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
