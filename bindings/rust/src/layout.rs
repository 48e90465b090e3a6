//! Layouts: which elements of an array each position of a mesh holds.

use std::str::FromStr;

use crate::ffi::{all_signed, chars, signed};
use crate::value::RawValue;
use crate::{Error, Mesh, Result, Value};

constants! {
    /// What to do when an axis does not divide evenly.
    #[derive(Default)]
    pub enum Split {
        /// Refuse.
        #[default]
        Even = SW_SPLIT_EVEN,
        /// 10 over 4 is 3, 3, 3, 1, applied once per mesh dimension.
        Ceil = SW_SPLIT_CEIL,
        /// 10 over 4 is 3, 3, 2, 2.
        Balanced = SW_SPLIT_BALANCED,
        /// Even, but where there are fewer units than shards, each is repeated.
        Replicate = SW_SPLIT_REPLICATE,
        /// Balanced, but a segment's units are scaled by its ratio.
        Grouped = SW_SPLIT_GROUPED,
    }
}

constants! {
    /// How arrays combine: the terms of a partial value (sum, min or max), or a collective's inputs.
    pub enum Reduction {
        Sum = SW_REDUCTION_SUM,
        Min = SW_REDUCTION_MIN,
        Max = SW_REDUCTION_MAX,
        Product = SW_REDUCTION_PRODUCT,
        Mean = SW_REDUCTION_MEAN,
    }
}

constants! {
    /// The pictures that a layout can draw.
    pub enum Picture {
        Text = SW_PICTURE_TEXT,
        ColorText = SW_PICTURE_COLOR_TEXT,
        Svg = SW_PICTURE_SVG,
    }
}

/// How one axis is divided. The default is unsharded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Axis {
    /// Mesh dimensions, major first.
    pub dims: Vec<String>,
    /// The rule for an uneven extent.
    pub split: Split,
    /// Each shard's extent, in place of a rule.
    pub sizes: Option<Vec<usize>>,
    /// The ratios of fused blocks, each of which is split by itself.
    pub segments: Option<Vec<usize>>,
    /// The size of blocks that stay whole.
    pub unit: Option<usize>,
}

impl Axis {
    /// An axis that is split evenly over mesh dimensions.
    pub fn over(dims: &[&str]) -> Self {
        Self { dims: dims.iter().map(|&dim| dim.to_owned()).collect(), ..Self::default() }
    }
}

/// A rectangular part of an array that one position holds, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShardBox {
    /// Where it starts in the whole array.
    pub offset: Vec<usize>,
    /// Its extents, none of which is zero.
    pub extents: Vec<usize>,
    /// Where it starts in the position's local array.
    pub local_offset: Vec<usize>,
}

handle! {
    /// Which elements of an array each position of a mesh holds.
    ///
    /// It prints as its text form, which is TensorFlow's where that can express it, and parses from
    /// that.
    pub struct Layout(sw_layout, sw_layout_release)
}
display!(Layout, sw_layout_to_string);
comparable!(Layout, sw_layout_equal, sw_layout_hash);

handle! {
    struct BoxList(sw_box_list, sw_box_list_release)
}

/// A rule's or an operation's name in the C ABI, which is its variant's in lower case.
fn name_of(variant: impl std::fmt::Debug) -> Value {
    format!("{variant:?}").to_lowercase().into()
}

impl Layout {
    /// A layout with one entry for each axis.
    pub fn new(mesh: &Mesh, axes: &[Axis]) -> Result<Self> {
        Self::partial(mesh, axes, Reduction::Sum, &[])
    }

    /// A layout whose positions along `dims` hold terms that await `op`.
    pub fn partial(mesh: &Mesh, axes: &[Axis], op: Reduction, dims: &[&str]) -> Result<Self> {
        let each = |entry: fn(&Axis) -> Value| Value::List(axes.iter().map(entry).collect());
        let description = RawValue::new(Value::dict([
            ("specs", each(|axis| axis.dims.clone().into())),
            ("split", each(|axis| name_of(axis.split))),
            ("sizes", each(|axis| axis.sizes.as_deref().map(all_signed).into())),
            ("segments", each(|axis| axis.segments.as_deref().map(all_signed).into())),
            ("units", each(|axis| axis.unit.map(signed).into())),
            ("partial", Value::dict(dims.iter().map(|&dim| (dim, name_of(op))))),
        ]))?;
        unsafe { make!(sw_layout_from_description(mesh.as_ptr(), description.as_ptr())) }
    }

    /// Reads the short notation, such as `tp@2:1:1/128,-`.
    pub fn parse(mesh: &Mesh, spec: &str) -> Result<Self> {
        unsafe {
            make!(sw_layout_parse(mesh.as_ptr(), chars(spec), spec.len(), Split::Even as i32))
        }
    }

    /// The short notation, which leaves out the mesh.
    pub fn format(&self) -> Result<String> {
        unsafe { value!(sw_layout_format(self.as_ptr())) }
    }

    /// The layout of a whole array, of any rank, on one device.
    pub fn single_device(device: &str) -> Result<Self> {
        unsafe { make!(sw_layout_create_single_device(chars(device), device.len())) }
    }

    /// Reads a serialized `LayoutProto`.
    pub fn from_proto(bytes: &[u8]) -> Result<Self> {
        unsafe { make!(sw_layout_from_proto(bytes.as_ptr().cast(), bytes.len())) }
    }

    /// A serialized `LayoutProto`.
    pub fn to_proto(&self) -> Result<Vec<u8>> {
        unsafe { value!(sw_layout_to_proto(self.as_ptr())) }
    }

    /// Reads the text of a JAX `PartitionSpec` for an array of `shape`.
    pub fn from_jax(mesh: &Mesh, text: &str, shape: &[usize]) -> Result<Self> {
        unsafe {
            with_shape!(make!(sw_layout_from_jax(mesh.as_ptr(), chars(text), text.len(); shape)))
        }
    }

    /// The text of the JAX `PartitionSpec` that cuts an array of `shape` alike.
    pub fn to_jax(&self, shape: &[usize]) -> Result<String> {
        unsafe { with_shape!(value!(sw_layout_to_jax(self.as_ptr(); shape))) }
    }

    /// Reads the text of PyTorch's placements for an array of `shape`.
    pub fn from_torch(mesh: &Mesh, text: &str, shape: &[usize]) -> Result<Self> {
        unsafe {
            with_shape!(make!(sw_layout_from_torch(mesh.as_ptr(), chars(text), text.len(); shape)))
        }
    }

    /// The text of the PyTorch placements that cut an array of `shape` alike.
    pub fn to_torch(&self, shape: &[usize]) -> Result<String> {
        unsafe { with_shape!(value!(sw_layout_to_torch(self.as_ptr(); shape))) }
    }

    /// The devices.
    pub fn mesh(&self) -> Result<Mesh> {
        unsafe { make!(sw_mesh_share(get!(sw_layout_mesh(self.as_ptr())))) }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        unsafe { get!(sw_layout_rank(self.as_ptr())) }
    }

    /// The mesh's size, or 1 for a single-device layout.
    pub fn num_positions(&self) -> usize {
        unsafe { get!(sw_layout_num_positions(self.as_ptr())) as usize }
    }

    /// The number of shards along `axis`.
    pub fn num_shards(&self, axis: usize) -> Result<usize> {
        let count: i64 = unsafe { make!(sw_layout_num_shards(self.as_ptr(), signed(axis))) }?;
        Ok(count as usize)
    }

    /// For each position, the index of its shard along each axis.
    pub fn offset_to_shard(&self) -> Result<Vec<Vec<usize>>> {
        unsafe { value!(sw_layout_offset_to_shard(self.as_ptr())) }
    }

    /// The shape of the local array at `position`.
    pub fn local_shape(&self, shape: &[usize], position: usize) -> Result<Vec<usize>> {
        unsafe {
            with_shape!(value!(sw_layout_local_shape(self.as_ptr(); shape; signed(position))))
        }
    }

    /// The parts of an array that `position` holds. An empty shard has none.
    pub fn boxes(&self, shape: &[usize], position: usize) -> Result<Vec<ShardBox>> {
        let list: BoxList =
            unsafe { with_shape!(make!(sw_layout_boxes(self.as_ptr(); shape; signed(position)))) }?;
        let boxes: Vec<_> = unsafe { value!(sw_box_list_describe(list.as_ptr())) }?;
        let boxes = boxes.into_iter();
        Ok(boxes
            .map(|(offset, extents, local_offset)| ShardBox { offset, extents, local_offset })
            .collect())
    }

    /// Draws which positions hold which part of an array of `shape`.
    pub fn draw(&self, shape: &[usize], picture: Picture) -> Result<String> {
        unsafe { with_shape!(value!(sw_layout_draw(self.as_ptr(); shape; picture as i32))) }
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        unsafe { make!(sw_layout_from_string(chars(text), text.len())) }
    }
}
