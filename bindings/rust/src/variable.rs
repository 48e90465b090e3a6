//! Mutable arrays.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};
use std::ptr::{null, null_mut};

use crate::ffi::{Output, handles, read_text};
use crate::value::RawValue;
use crate::{DType, Layout, Result, Tensor, Value, sys};

constants! {
    /// An operation on a variable. `shardwise/op.h` gives each one's operands.
    pub enum Op {
        ReadValue = SW_OP_READ_VALUE,
        Assign = SW_OP_ASSIGN,
        AssignAdd = SW_OP_ASSIGN_ADD,
        AssignSub = SW_OP_ASSIGN_SUB,
        SparseRead = SW_OP_SPARSE_READ,
        ScatterUpdate = SW_OP_SCATTER_UPDATE,
        ScatterAdd = SW_OP_SCATTER_ADD,
        ScatterSub = SW_OP_SCATTER_SUB,
        ScatterMul = SW_OP_SCATTER_MUL,
        ScatterDiv = SW_OP_SCATTER_DIV,
        ScatterMin = SW_OP_SCATTER_MIN,
        ScatterMax = SW_OP_SCATTER_MAX,
        BatchScatterUpdate = SW_OP_BATCH_SCATTER_UPDATE,
        GatherNd = SW_OP_GATHER_ND,
        ScatterNdUpdate = SW_OP_SCATTER_ND_UPDATE,
        ScatterNdAdd = SW_OP_SCATTER_ND_ADD,
        ScatterNdSub = SW_OP_SCATTER_ND_SUB,
        SliceRead = SW_OP_SLICE_READ,
        SliceAssign = SW_OP_SLICE_ASSIGN,
        PooledSum = SW_OP_POOLED_SUM,
        PooledMean = SW_OP_POOLED_MEAN,
    }
}

constants! {
    /// How a distributed variable's components combine.
    pub enum Aggregation {
        Sum = SW_AGGREGATION_SUM,
        Mean = SW_AGGREGATION_MEAN,
        OnlyFirstReplica = SW_AGGREGATION_ONLY_FIRST_REPLICA,
    }
}

/// One entry of a slice, as in NumPy's basic slicing. Integers and ranges convert to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    /// One index, which drops the axis. A negative one counts from the end.
    Index(i64),
    /// A start, a stop and a step.
    Range(Option<i64>, Option<i64>, i64),
    /// All the axes that no other entry names.
    Ellipsis,
    /// A new axis of extent 1.
    NewAxis,
}

macro_rules! slices {
    ($($pattern:pat, $type:ty => $slice:expr;)*) => {$(
        impl From<$type> for Slice {
            fn from($pattern: $type) -> Self {
                $slice
            }
        }
    )*};
}

slices! {
    index, i64 => Self::Index(index);
    range, Range<i64> => Self::Range(Some(range.start), Some(range.end), 1);
    range, RangeFrom<i64> => Self::Range(Some(range.start), None, 1);
    range, RangeTo<i64> => Self::Range(None, Some(range.end), 1);
    _, RangeFull => Self::Range(None, None, 1);
}

fn encode(slice: &[Slice]) -> Result<Tensor> {
    let rows = slice.iter().flat_map(|entry| match *entry {
        Slice::Index(index) => [sys::SW_SLICE_INDEX.into(), index, 0, 0],
        Slice::Range(start, stop, step) => {
            let (first, last) = if step < 0 { (i64::MAX, i64::MIN) } else { (i64::MIN, i64::MAX) };
            [sys::SW_SLICE_RANGE.into(), start.unwrap_or(first), stop.unwrap_or(last), step]
        }
        Slice::Ellipsis => [sys::SW_SLICE_ELLIPSIS.into(), 0, 0, 0],
        Slice::NewAxis => [sys::SW_SLICE_NEW_AXIS.into(), 0, 0, 0],
    });
    Tensor::from_vec(&[slice.len(), 4], rows.collect())
}

handle! {
    /// A mutable array: on one device, with a component on each of several, cut up by a layout, or
    /// on parameter servers. Each operation is atomic, and a read is a snapshot.
    pub struct Variable(sw_variable, sw_variable_release)
}
display!(Variable, sw_variable_to_string);

impl Variable {
    /// A variable on the [scope](crate::Scope)'s device that starts as a copy of `initial`.
    pub fn new(initial: &Tensor) -> Result<Self> {
        unsafe { make!(sw_variable_create_from_tensor(null(), initial.as_ptr(), null())) }
    }

    /// Joins variables on different devices. An operation touches the one that the scope picks.
    pub fn distributed(components: &[Self]) -> Result<Self> {
        let components = handles(components, Self::as_ptr);
        unsafe {
            make!(sw_variable_create_distributed(null(), components.as_ptr(), components.len(), 0))
        }
    }

    /// A variable cut up by `layout`, whose operations take global indices.
    ///
    /// `initializer` is `()` for zeros, a number, a tensor, or a [`Function`](crate::Function) of an
    /// offset and extents that returns that box.
    pub fn sharded(
        layout: &Layout,
        dtype: DType,
        shape: &[usize],
        initializer: impl Into<Value>,
    ) -> Result<Self> {
        let initializer = RawValue::new(initializer)?;
        unsafe {
            with_shape!(
                make!(sw_variable_create_sharded(null(), layout.as_ptr(), dtype as i32; shape; initializer.as_ptr(), null()))
            )
        }
    }

    /// The element type. Fails only for one that is newer than this crate.
    pub fn dtype(&self) -> Result<DType> {
        DType::known(unsafe { get!(sw_variable_dtype(self.as_ptr())) })
    }

    /// The extent of each axis. A sharded variable's are global.
    pub fn shape(&self) -> Vec<usize> {
        unsafe { extents!(sw_variable_shape(self.as_ptr())) }
    }

    /// A plain variable's canonical device.
    pub fn device(&self) -> Option<String> {
        let device = unsafe { get!(sw_variable_device(self.as_ptr())) };
        (!device.is_null()).then(|| unsafe { read_text(device) })
    }

    /// A sharded variable's layout.
    pub fn layout(&self) -> Result<Option<Layout>> {
        unsafe { make!(sw_variable_layout(self.as_ptr())) }
    }

    /// The plain variables that hold a distributed or sharded one's data in this process.
    pub fn components(&self) -> Result<Vec<Self>> {
        unsafe { value!(sw_variable_components(self.as_ptr())) }
    }

    /// Runs any operation, with the operands that it takes. Only a read gives a tensor.
    pub fn run(
        &self,
        op: Op,
        indices: Option<&Tensor>,
        value: Option<&Tensor>,
    ) -> Result<Option<Tensor>> {
        self.run_as(op, indices, value)
    }

    /// A snapshot of the whole value.
    pub fn read_value(&self) -> Result<Tensor> {
        self.run_as(Op::ReadValue, None, None)
    }

    /// The rows at `indices`.
    pub fn sparse_read(&self, indices: &Tensor) -> Result<Tensor> {
        self.run_as(Op::SparseRead, Some(indices), None)
    }

    /// The elements that `slice` picks.
    pub fn slice_read(&self, slice: &[Slice]) -> Result<Tensor> {
        self.run_as(Op::SliceRead, Some(&encode(slice)?), None)
    }

    /// Replaces the value with one of the same dtype and shape.
    pub fn assign(&self, value: &Tensor) -> Result<()> {
        self.run(Op::Assign, None, Some(value)).map(drop)
    }

    /// Adds a value of the same dtype and shape.
    pub fn assign_add(&self, value: &Tensor) -> Result<()> {
        self.run(Op::AssignAdd, None, Some(value)).map(drop)
    }

    /// Subtracts a value of the same dtype and shape.
    pub fn assign_sub(&self, value: &Tensor) -> Result<()> {
        self.run(Op::AssignSub, None, Some(value)).map(drop)
    }

    /// Adds to the rows at `indices`, in order.
    pub fn scatter_add(&self, indices: &Tensor, rows: &Tensor) -> Result<()> {
        self.run(Op::ScatterAdd, Some(indices), Some(rows)).map(drop)
    }

    /// Replaces the rows at `indices`, in order.
    pub fn scatter_update(&self, indices: &Tensor, rows: &Tensor) -> Result<()> {
        self.run(Op::ScatterUpdate, Some(indices), Some(rows)).map(drop)
    }

    /// Replaces the elements that `slice` picks with `value`, which is broadcast.
    pub fn slice_assign(&self, slice: &[Slice], value: &Tensor) -> Result<()> {
        self.run(Op::SliceAssign, Some(&encode(slice)?), Some(value)).map(drop)
    }

    /// Combines a distributed variable's components.
    pub fn reduce(&self, aggregation: Aggregation) -> Result<Tensor> {
        unsafe { make!(sw_variable_reduce(self.as_ptr(), null(), aggregation as i32)) }
    }

    /// Gives `value` to every component of a distributed variable.
    pub fn broadcast(&self, value: &Tensor) -> Result<()> {
        unsafe { call!(sw_variable_broadcast(self.as_ptr(), null(), value.as_ptr())) }
    }

    fn run_as<T: Output<Raw = *mut sys::sw_tensor>>(
        &self,
        op: Op,
        indices: Option<&Tensor>,
        value: Option<&Tensor>,
    ) -> Result<T> {
        let [indices, value] =
            [indices, value].map(|operand| operand.map_or(null_mut(), Tensor::as_ptr));
        unsafe { make!(sw_variable_run(self.as_ptr(), null(), op as i32, indices, value, 0)) }
    }
}
