//! Reshard plans: the copies that take an array from one layout to another.

use crate::ffi::{all_signed, read_extents, signed};
use crate::{Layout, Reduction, Result};

/// One box to move, counted in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// A position of the source mesh.
    pub source: usize,
    /// A position of the target mesh.
    pub target: usize,
    /// Where the box starts in the whole array.
    pub offset: Vec<usize>,
    /// Where it starts in the source's local array.
    pub source_offset: Vec<usize>,
    /// Where it starts in the target's local array.
    pub target_offset: Vec<usize>,
    /// Its extents, none of which is zero.
    pub extents: Vec<usize>,
    /// How to combine it with what an earlier transfer left in the target; `None` copies it.
    pub op: Option<Reduction>,
    /// Whether both positions are on one device.
    pub same_device: bool,
}

/// What a plan would cost to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlanCost {
    /// Copied within devices.
    pub bytes_kept: u64,
    /// Sent between devices.
    pub bytes_moved: u64,
    /// The most that one device holds in source and target shards.
    pub peak_bytes: u64,
}

handle! {
    /// The copies that take an array from one layout to another, as plain data.
    ///
    /// Every process computes the same plan, and every list of transfers is in the same order.
    pub struct ReshardPlan(sw_plan, sw_plan_release)
}
debug!(ReshardPlan, shape, num_transfers);

handle! {
    struct TransferList(sw_transfer_list, sw_transfer_list_release)
}

impl ReshardPlan {
    /// Plans the move of an array of `shape`. The meshes may differ.
    pub fn new(shape: &[usize], source: &Layout, target: &Layout) -> Result<Self> {
        let shape = all_signed(shape);
        unsafe {
            make!(sw_plan_create(shape.as_ptr(), shape.len(), source.as_ptr(), target.as_ptr()))
        }
    }

    /// The whole array's shape.
    pub fn shape(&self) -> Vec<usize> {
        unsafe { extents!(sw_plan_shape(self.as_ptr())) }
    }

    /// The number of transfers, known without listing them.
    pub fn num_transfers(&self) -> usize {
        unsafe { get!(sw_plan_num_transfers(self.as_ptr())) as usize }
    }

    /// Every transfer.
    pub fn transfers(&self) -> Result<Vec<Transfer>> {
        Ok(self.read(&unsafe { make!(sw_plan_transfers(self.as_ptr())) }?))
    }

    /// What a position of the target mesh receives.
    pub fn incoming(&self, target: usize) -> Result<Vec<Transfer>> {
        Ok(self.read(&unsafe { make!(sw_plan_incoming(self.as_ptr(), signed(target))) }?))
    }

    /// What a position of the source mesh sends.
    pub fn outgoing(&self, source: usize) -> Result<Vec<Transfer>> {
        Ok(self.read(&unsafe { make!(sw_plan_outgoing(self.as_ptr(), signed(source))) }?))
    }

    /// Whether a target gets no transfers and must hold zeros, as a spare term of a partial sum.
    pub fn is_zero_filled(&self, target: usize) -> bool {
        unsafe { get!(sw_plan_is_zero_filled(self.as_ptr(), signed(target))) != 0 }
    }

    /// The cost for elements of `element_size` bytes.
    pub fn cost(&self, element_size: usize) -> Result<PlanCost> {
        let (mut kept, mut moved, mut peak) = (0, 0, 0);
        unsafe {
            call!(sw_plan_cost(
                self.as_ptr(),
                signed(element_size),
                &mut kept,
                &mut moved,
                &mut peak
            ))
        }?;
        Ok(PlanCost { bytes_kept: kept as u64, bytes_moved: moved as u64, peak_bytes: peak as u64 })
    }

    /// Checks every transfer against the layouts' boxes.
    pub fn validate(&self) -> Result<()> {
        unsafe { call!(sw_plan_validate(self.as_ptr())) }
    }

    fn read(&self, list: &TransferList) -> Vec<Transfer> {
        let (list, rank) = (list.as_ptr(), self.shape().len());
        let transfer = |i| unsafe {
            Transfer {
                source: get!(sw_transfer_list_source(list, i)) as usize,
                target: get!(sw_transfer_list_target(list, i)) as usize,
                offset: read_extents(get!(sw_transfer_list_offset(list, i)), rank),
                source_offset: read_extents(get!(sw_transfer_list_source_offset(list, i)), rank),
                target_offset: read_extents(get!(sw_transfer_list_target_offset(list, i)), rank),
                extents: read_extents(get!(sw_transfer_list_extents(list, i)), rank),
                op: Reduction::from_raw(get!(sw_transfer_list_op(list, i))),
                same_device: get!(sw_transfer_list_same_device(list, i)) != 0,
            }
        };
        (0..unsafe { get!(sw_transfer_list_count(list)) }).map(transfer).collect()
    }
}
