//! Strings and lists, as leaves beside tensors, and their exchange with Arrow.

use std::ffi::c_void;
use std::sync::Arc;

use crate::ffi::{read_slice, signed};
use crate::sys::sw_value;
use crate::value::RawValue;
use crate::{DType, Error, Result, Tensor, Value, sys};

fn bounds(offsets: &Tensor) -> Result<Vec<usize>> {
    Ok(offsets.cast(DType::I64)?.to_vec::<i64>()?.into_iter().map(|n| n as usize).collect())
}

/// A column of strings: all their bytes, and n + 1 offsets.
///
/// ```
/// let names = shardwise::Strings::new(["ann", "zoë"])?;
/// assert_eq!(names.to_strings()?, ["ann", "zoë"]);
/// # Ok::<(), shardwise::Error>(())
/// ```
#[derive(Clone)]
pub struct Strings {
    pub(crate) raw: RawValue,
    data: Tensor,
    offsets: Tensor,
}
debug!(Strings, len);

impl Strings {
    /// Copies text.
    pub fn new(strings: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let strings: Vec<_> = strings.into_iter().collect();
        Self::pack(sys::SW_ITEMS_TEXT, strings.iter().map(AsRef::as_ref))
    }

    /// Copies strings of any bytes.
    pub fn binary(strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        Self::pack(sys::SW_ITEMS_BYTES, strings)
    }

    fn pack(items: i32, strings: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self> {
        let (mut bytes, mut offsets) = (Vec::new(), vec![0]);
        for string in strings {
            bytes.extend_from_slice(string.as_ref());
            offsets.push(signed(bytes.len()));
        }
        let (bytes, offsets) = (Tensor::vector(bytes)?, Tensor::vector(offsets)?);
        unsafe { value!(sw_value_create_strings(items, bytes.as_ptr(), offsets.as_ptr())) }
    }

    pub(crate) unsafe fn read(raw: *const sw_value) -> Result<Self> {
        let Ragged { raw, values, offsets } = unsafe { Ragged::read(raw) }?;
        Ok(Self { raw, data: Arc::unwrap_or_clone(values).get()?, offsets })
    }

    /// The number of strings.
    pub fn len(&self) -> usize {
        self.offsets.shape()[0] - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether they are bytes, and not text.
    pub fn is_binary(&self) -> bool {
        unsafe { get!(sw_value_items(self.raw.as_ptr())) == sys::SW_ITEMS_BYTES }
    }

    /// All their bytes, as `u8`.
    pub fn data(&self) -> &Tensor {
        &self.data
    }

    /// Where each begins, and then the end, as `i32` or `i64`.
    pub fn offsets(&self) -> &Tensor {
        &self.offsets
    }

    /// The bytes of each.
    pub fn to_slices(&self) -> Result<Vec<&[u8]>> {
        let data = self.data.as_slice::<u8>()?;
        Ok(bounds(&self.offsets)?.windows(2).map(|ends| &data[ends[0]..ends[1]]).collect())
    }

    /// A copy of each, which must be UTF-8.
    pub fn to_strings(&self) -> Result<Vec<String>> {
        self.to_slices()?.into_iter().map(|bytes| crate::value::utf8(bytes.to_vec())).collect()
    }

    /// A table's key for each, as by [`hash_strings`](crate::hash_strings).
    pub fn hash(&self) -> Result<Tensor> {
        unsafe { value!(sw_hash_column(self.raw.as_ptr())) }
    }
}

/// A column of lists: row `i` is the values from offset `i` up to offset `i + 1`, as in Arrow.
#[derive(Clone)]
pub struct Ragged {
    pub(crate) raw: RawValue,
    values: Arc<Value>,
    offsets: Tensor,
}
debug!(Ragged, len, values);

impl Ragged {
    /// `values` is a tensor, [`Strings`] or more lists. `offsets` rise from 0 to their number.
    pub fn new(values: impl Into<Value>, offsets: &Tensor) -> Result<Self> {
        unsafe { value!(sw_value_create_ragged(RawValue::new(values)?.as_ptr(), offsets.as_ptr())) }
    }

    pub(crate) unsafe fn read(raw: *const sw_value) -> Result<Self> {
        unsafe {
            Ok(Self {
                raw: make!(sw_value_share(raw))?,
                values: Value::read(get!(sw_value_ragged_values(raw)))?.into(),
                offsets: make!(sw_tensor_share(get!(sw_value_ragged_offsets(raw))))?,
            })
        }
    }

    /// The number of lists.
    pub fn len(&self) -> usize {
        self.offsets.shape()[0] - 1
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The items of all lists.
    pub fn values(&self) -> &Value {
        &self.values
    }

    /// Where each begins, and then the end, as `i32` or `i64`.
    pub fn offsets(&self) -> &Tensor {
        &self.offsets
    }

    /// The same lists, with a table's keys in the place of any strings.
    pub fn hash(&self) -> Result<Self> {
        unsafe { value!(sw_hash_column(self.raw.as_ptr())) }
    }

    pub(crate) fn keys(&self) -> Result<&Tensor> {
        match self.values() {
            Value::Tensor(keys) => Ok(keys),
            _ => Err(Error::invalid("bags are lists of integers; hash lists of strings first")),
        }
    }
}

/// What a column holds, inside any lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Items {
    /// Numbers of this type.
    Numbers(DType),
    /// Strings of UTF-8.
    Text,
    /// Strings of any bytes.
    Bytes,
}

/// Describes [`Strings`] or a [`Ragged`], or a row of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RaggedSpec {
    /// What is innermost.
    pub items: Items,
    /// An unknown extent is `None`. One string has no axis.
    pub shape: Vec<Option<usize>>,
    /// How many axes after the first are lists. For strings, all of them are.
    pub ragged_rank: usize,
}

impl RaggedSpec {
    pub(crate) unsafe fn read(raw: *const sw_value) -> Result<Self> {
        unsafe {
            let mut rank = 0;
            let extents = get!(sw_value_spec_shape(raw, &raw mut rank));
            Ok(Self {
                items: match get!(sw_value_items(raw)) {
                    sys::SW_ITEMS_TEXT => Items::Text,
                    sys::SW_ITEMS_BYTES => Items::Bytes,
                    _ => Items::Numbers(DType::known(get!(sw_value_spec_dtype(raw)))?),
                },
                shape: read_slice(extents, rank).iter().map(|&n| n.try_into().ok()).collect(),
                ragged_rank: get!(sw_value_spec_ragged_rank(raw)) as usize,
            })
        }
    }

    pub(crate) fn write(&self) -> Result<RawValue> {
        let (items, dtype) = match self.items {
            Items::Numbers(dtype) => (sys::SW_ITEMS_NUMBERS, dtype as i32),
            Items::Text => (sys::SW_ITEMS_TEXT, 0),
            Items::Bytes => (sys::SW_ITEMS_BYTES, 0),
        };
        let shape: Vec<_> = self.shape.iter().map(|n| n.map_or(-1, signed)).collect();
        let lists = self.ragged_rank.try_into().unwrap_or(i32::MAX);
        unsafe {
            make!(sw_value_create_ragged_spec(items, dtype, shape.as_ptr(), shape.len(), lists))
        }
    }
}

impl Value {
    /// A column that shares an Arrow array's memory, or a dict of them for a struct.
    ///
    /// # Safety
    ///
    /// These must point to an `ArrowSchema` and an `ArrowArray` of Arrow's C interface. Both are
    /// taken over, and left marked as released.
    pub unsafe fn from_arrow(schema: *mut c_void, array: *mut c_void) -> Result<Self> {
        unsafe { make!(sw_value_from_arrow(schema.cast(), array.cast())) }
    }

    /// The inverse.
    ///
    /// # Safety
    ///
    /// These must point to such structs, which are overwritten, and are the caller's to release.
    pub unsafe fn to_arrow(&self, schema: *mut c_void, array: *mut c_void) -> Result<()> {
        unsafe {
            call!(sw_value_to_arrow(RawValue::new(self)?.as_ptr(), schema.cast(), array.cast()))
        }
    }
}
