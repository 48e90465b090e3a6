//! Meshes, and the process groups that they may span.

use std::ptr::null;
use std::str::FromStr;

use crate::ffi::{Strings, chars, read_text, signed};
use crate::{Error, Result};

handle! {
    /// A grid of devices with named dimensions. A *position* numbers its cells in row-major order.
    ///
    /// It prints as TensorFlow's text form, and parses from that.
    pub struct Mesh(sw_mesh, sw_mesh_release)
}
display!(Mesh, sw_mesh_to_string);

impl Mesh {
    /// A mesh on `CPU:0`, `CPU:1` and so on.
    pub fn new(dims: &[(&str, usize)]) -> Result<Self> {
        Self::with_devices(dims, &[], "")
    }

    /// A named mesh with a device for each position. No back end need exist for them.
    pub fn with_devices(dims: &[(&str, usize)], devices: &[&str], name: &str) -> Result<Self> {
        let names = Strings::new(dims.iter().map(|dim| dim.0))?;
        let shape: Vec<_> = dims.iter().map(|dim| signed(dim.1)).collect();
        let devices = Strings::new(devices)?;
        unsafe {
            make!(sw_mesh_create(
                names.as_ptr(),
                null(),
                shape.as_ptr(),
                shape.len(),
                devices.as_ptr(),
                null(),
                devices.len(),
                chars(name),
                name.len(),
            ))
        }
    }

    /// Reads the short notation, such as `x=2,y=4`.
    pub fn parse(text: &str) -> Result<Self> {
        unsafe { make!(sw_mesh_parse(chars(text), text.len())) }
    }

    /// The same grid spread over some ranks of `group`, or over all if `ranks` is empty.
    pub fn on_group(&self, group: &Group, ranks: &[i32]) -> Result<Self> {
        unsafe {
            make!(sw_mesh_create_on_group(
                self.as_ptr(),
                group.as_ptr(),
                ranks.as_ptr(),
                ranks.len()
            ))
        }
    }

    /// Each dimension's name and size, major first.
    pub fn dims(&self) -> Vec<(String, usize)> {
        let mesh = self.as_ptr();
        unsafe {
            let name = |dim| read_text(get!(sw_mesh_dim_name(mesh, dim, std::ptr::null_mut())));
            let size = |dim| get!(sw_mesh_dim_size(mesh, dim)) as usize;
            (0..get!(sw_mesh_rank(mesh))).map(|dim| (name(dim), size(dim))).collect()
        }
    }

    /// The number of positions; 0 for the mesh of a single-device layout.
    pub fn size(&self) -> usize {
        unsafe { get!(sw_mesh_size(self.as_ptr())) as usize }
    }

    /// The positions that this process holds, rising.
    pub fn local_positions(&self) -> Vec<usize> {
        unsafe { extents!(sw_mesh_local_positions(self.as_ptr())) }
    }

    /// A position's coordinate along each dimension.
    pub fn coordinates(&self, position: usize) -> Result<Vec<usize>> {
        unsafe { value!(sw_mesh_coordinates(self.as_ptr(), signed(position))) }
    }

    /// The canonical name of the device at `position`, if this process knows it.
    pub fn device(&self, position: usize) -> Result<Option<String>> {
        unsafe { value!(sw_mesh_device(self.as_ptr(), signed(position))) }
    }
}

impl FromStr for Mesh {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        unsafe { make!(sw_mesh_from_string(chars(text), text.len())) }
    }
}

comparable!(Mesh, sw_mesh_equal, sw_mesh_hash);

handle! {
    /// Processes that run collective operations together.
    pub struct Group(sw_group, sw_group_release)
}
debug!(Group, rank, size);

impl Group {
    /// All ranks of this MPI job. The first call is collective, and loads MPI.
    ///
    /// # Safety
    ///
    /// Collective operations on the group, which include most operations on whatever lies on a mesh
    /// over it, must come from one thread at a time.
    pub unsafe fn mpi_world() -> Result<Self> {
        unsafe { make!(sw_mpi_world(null(), 0)) }
    }

    /// This process's number in the group.
    pub fn rank(&self) -> i32 {
        unsafe { get!(sw_group_rank(self.as_ptr())) }
    }

    /// The number of ranks.
    pub fn size(&self) -> i32 {
        unsafe { get!(sw_group_size(self.as_ptr())) }
    }

    /// Waits until every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        unsafe { call!(sw_group_barrier(self.as_ptr())) }
    }
}
