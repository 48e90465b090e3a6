//! Running code once at each position of a mesh.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use crate::ffi::{Output, Strings, read_text, signed};
use crate::sys::{self, sw_collective_options};
use crate::value::RawValue;
use crate::{Code, Error, FromValue, Function, Mesh, Reduction, Result, Tensor, Value};

/// Calls `body` concurrently for each local position of `mesh`, and gives the results in order.
///
/// `inputs` is a tuple, in which each replica sees its own component of a distributed tensor. The
/// body may borrow. If a replica fails or panics, the others' collectives fail too, and the first
/// error comes back once all have ended.
///
/// ```
/// use shardwise::{Mesh, Reduction, Tensor, replicate};
///
/// let sums = replicate(&Mesh::new(&[("x", 3)])?, (), |replica, ()| {
///     let mine = Tensor::scalar(replica.id() as u32)?;
///     replica.all_reduce(&mine, Reduction::Sum, &[])?.item::<u32>()
/// })?;
/// assert_eq!(sums, [3, 3, 3]);
/// # Ok::<(), shardwise::Error>(())
/// ```
pub fn replicate<A: FromValue, R: Send>(
    mesh: &Mesh,
    inputs: impl Into<Value>,
    body: impl Fn(&Replica, A) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let inputs = RawValue::arguments(inputs)?;
    let results = Mutex::new(BTreeMap::new());
    let run_replica = |arguments: Value| {
        let replica = Replica::current()?
            .ok_or_else(|| Error::new(Code::Internal, "a replica has no context"))?;
        let result = body(&replica, arguments.get()?)?;
        results.lock().unwrap_or_else(PoisonError::into_inner).insert(replica.id(), result);
        Ok(Value::None)
    };
    Function::scoped::<RawValue>(&run_replica, |function| unsafe {
        make!(sw_replicate(null(), function.as_ptr(), mesh.as_ptr(), inputs.as_ptr()))
    })?;
    Ok(results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect())
}

handle! {
    /// One replica of a run of [`replicate`].
    ///
    /// A collective's members are the replicas that differ only along the mesh dimensions `dims`,
    /// or all replicas if that is empty. All must call the same one.
    pub struct Replica(sw_replica, sw_replica_release)
}
debug!(Replica, id, num_replicas);

impl Replica {
    /// The replica that the thread's scope is in, if any.
    pub fn current() -> Result<Option<Self>> {
        unsafe { make!(sw_enclosing_tpu_context(null())) }
    }

    /// Its position in the mesh.
    pub fn id(&self) -> usize {
        unsafe { get!(sw_replica_id(self.as_ptr())) as usize }
    }

    /// The number of replicas, in all processes.
    pub fn num_replicas(&self) -> usize {
        unsafe { get!(sw_replica_num_replicas(self.as_ptr())) as usize }
    }

    /// Its coordinate along each mesh dimension.
    pub fn coordinates(&self) -> Vec<usize> {
        unsafe { extents!(sw_replica_coordinates(self.as_ptr())) }
    }

    /// The canonical name of its device.
    pub fn device(&self) -> String {
        unsafe { read_text(get!(sw_replica_device(self.as_ptr()))) }
    }

    /// The reduction of all members' inputs.
    pub fn all_reduce(
        &self,
        input: &Tensor,
        reduction: Reduction,
        dims: &[&str],
    ) -> Result<Tensor> {
        self.collective(sys::SW_COLLECTIVE_ALL_REDUCE, Some(input), dims, |options| {
            options.reduction = reduction as i32;
        })
    }

    /// All members' inputs, joined along `axis`.
    pub fn all_gather(&self, input: &Tensor, axis: usize, dims: &[&str]) -> Result<Tensor> {
        self.collective(sys::SW_COLLECTIVE_ALL_GATHER, Some(input), dims, |options| {
            options.concat_axis = signed(axis);
        })
    }

    /// This member's part, along `axis`, of the reduction of all inputs.
    pub fn reduce_scatter(
        &self,
        input: &Tensor,
        reduction: Reduction,
        axis: usize,
        dims: &[&str],
    ) -> Result<Tensor> {
        self.collective(sys::SW_COLLECTIVE_REDUCE_SCATTER, Some(input), dims, |options| {
            (options.reduction, options.split_axis) = (reduction as i32, signed(axis));
        })
    }

    /// This member's part, along `split_axis`, of every input, joined along `concat_axis`.
    pub fn all_to_all(
        &self,
        input: &Tensor,
        split_axis: usize,
        concat_axis: usize,
        dims: &[&str],
    ) -> Result<Tensor> {
        self.collective(sys::SW_COLLECTIVE_ALL_TO_ALL, Some(input), dims, |options| {
            (options.split_axis, options.concat_axis) = (signed(split_axis), signed(concat_axis));
        })
    }

    /// The input of member number `root`. The others need none.
    pub fn broadcast(&self, input: Option<&Tensor>, root: usize, dims: &[&str]) -> Result<Tensor> {
        self.collective(sys::SW_COLLECTIVE_BROADCAST, input, dims, |options| {
            options.root = signed(root);
        })
    }

    /// Waits for all members.
    pub fn barrier(&self, dims: &[&str]) -> Result<()> {
        self.collective::<Option<Tensor>>(sys::SW_COLLECTIVE_BARRIER, None, dims, |_| ()).map(drop)
    }

    fn collective<T: Output<Raw = *mut sys::sw_tensor>>(
        &self,
        collective: sys::sw_collective,
        input: Option<&Tensor>,
        dims: &[&str],
        configure: impl FnOnce(&mut sw_collective_options),
    ) -> Result<T> {
        let dims = Strings::new(dims)?;
        let mut options = sw_collective_options {
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            ..Default::default()
        };
        configure(&mut options);
        let input = input.map_or(null_mut(), Tensor::as_ptr);
        unsafe { make!(sw_replica_collective(self.as_ptr(), collective, input, &options)) }
    }
}
