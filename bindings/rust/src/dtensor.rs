//! Distributed tensors, and random values that do not depend on the layout.

use std::ptr::null;

use crate::ffi::handles;
use crate::value::RawValue;
use crate::{DType, Layout, Result, Tensor, Value};

handle! {
    /// An array whose shards lie on the devices of a mesh. Immutable.
    ///
    /// On a mesh over a [`Group`](crate::Group), whatever makes or gathers one is collective.
    pub struct DTensor(sw_dtensor, sw_dtensor_release)
}
debug!(DTensor, dtype, shape);

impl DTensor {
    /// Copies the local shards of `array` to their devices.
    pub fn from_array(array: &Tensor, layout: &Layout) -> Result<Self> {
        unsafe { make!(sw_dtensor_from_array(array.as_ptr(), layout.as_ptr(), 0)) }
    }

    /// Makes an array of `shape` from a part for each local position. Host devices share them.
    pub fn from_parts(parts: &[Tensor], layout: &Layout, shape: &[usize]) -> Result<Self> {
        let parts = handles(parts, Tensor::as_ptr);
        unsafe {
            with_shape!(
                make!(sw_dtensor_from_parts(parts.as_ptr(), parts.len(), layout.as_ptr(); shape))
            )
        }
    }

    /// Gathers the whole array, and combines partial values.
    pub fn to_array(&self) -> Result<Tensor> {
        unsafe { make!(sw_dtensor_to_array(self.as_ptr(), null())) }
    }

    /// The same array on any other layout and mesh.
    pub fn relayout(&self, layout: &Layout) -> Result<Self> {
        unsafe { make!(sw_dtensor_relayout(self.as_ptr(), null(), layout.as_ptr(), 0)) }
    }

    /// The element type. Fails only for one that is newer than this crate.
    pub fn dtype(&self) -> Result<DType> {
        DType::known(unsafe { get!(sw_dtensor_dtype(self.as_ptr())) })
    }

    /// The whole array's shape.
    pub fn shape(&self) -> Vec<usize> {
        unsafe { extents!(sw_dtensor_shape(self.as_ptr())) }
    }

    /// Which position holds what.
    pub fn layout(&self) -> Result<Layout> {
        unsafe { make!(sw_dtensor_layout(self.as_ptr())) }
    }

    /// The shard at this process's `index`th position.
    pub fn component(&self, index: usize) -> Result<Tensor> {
        unsafe { make!(sw_dtensor_component(self.as_ptr(), null(), index)) }
    }

    /// The shards at all of this process's positions.
    pub fn components(&self) -> Result<Vec<Tensor>> {
        unsafe { value!(sw_dtensor_components(self.as_ptr(), null())) }
    }
}

constants! {
    /// What random values are drawn from.
    pub enum Distribution {
        Uniform = SW_DISTRIBUTION_UNIFORM,
        Normal = SW_DISTRIBUTION_NORMAL,
        TruncatedNormal = SW_DISTRIBUTION_TRUNCATED_NORMAL,
    }
}

handle! {
    /// A stateless generator. An element depends only on this and on its index in the whole array.
    pub struct Random(sw_random, sw_random_release)
}
debug!(Random);

impl Random {
    /// `first` and `second` are a uniform's bounds, or a normal's mean and standard deviation. Each
    /// is a number, or `()` for the default.
    pub fn new(
        distribution: Distribution,
        dtype: DType,
        seed: [i64; 2],
        first: impl Into<Value>,
        second: impl Into<Value>,
    ) -> Result<Self> {
        let (first, second) = (RawValue::new(first)?, RawValue::new(second)?);
        unsafe {
            make!(sw_random_create(
                distribution as i32,
                dtype as i32,
                seed.as_ptr(),
                seed.len(),
                first.as_ptr(),
                second.as_ptr()
            ))
        }
    }

    /// Makes the whole array.
    pub fn tensor(&self, shape: &[usize]) -> Result<Tensor> {
        unsafe { with_shape!(make!(sw_random_tensor(self.as_ptr(); shape))) }
    }

    /// Makes the same array on `layout`, computing only the local shards.
    pub fn dtensor(&self, shape: &[usize], layout: &Layout) -> Result<DTensor> {
        unsafe { with_shape!(make!(sw_random_dtensor(self.as_ptr(); shape; layout.as_ptr(), 0))) }
    }
}
