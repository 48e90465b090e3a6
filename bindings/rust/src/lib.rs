//! Shardwise spreads arrays, variables and datasets over devices and machines. This crate is a safe
//! interface to its C library, which it [loads](load) at run time.
//!
//! ```
//! use shardwise::{DTensor, Layout, Mesh, Tensor};
//!
//! let mesh = Mesh::new(&[("x", 2)])?;
//! let matrix = Tensor::from_vec(&[2, 2], vec![1, 2, 3, 4])?;
//! let columns = DTensor::from_array(&matrix, &Layout::parse(&mesh, "-,x")?)?;
//! assert_eq!(columns.component(1)?.to_vec::<i32>()?, [2, 4]);
//! # Ok::<(), shardwise::Error>(())
//! ```
//!
//! Types that stand for the library's objects are `Send` and `Sync`, and cloning one gives another
//! handle to the same object. Only a [`Task`] is for one thread at a time.

// Every `unsafe` call of the library rests on the same facts. Handles are live, since they are
// borrowed from their owners. Each pointer comes with its own length, and is used only during the
// call. What comes back is adopted exactly once, by `Output`. Anything more is explained in place.

#[macro_use]
mod macros;

mod checkpoint;
mod cluster;
mod columns;
mod coordinator;
mod dataset;
mod dtensor;
mod error;
mod exchange;
mod ffi;
mod function;
mod job;
mod layout;
mod library;
mod mesh;
mod optimizer;
mod plan;
mod replicate;
mod saving;
mod scope;
mod server;
#[rustfmt::skip]
pub mod sys;
mod table;
mod tensor;
mod value;
mod variable;

pub use checkpoint::{
    Checkpoint, CheckpointOptions, Conversion, ReshardOptions, RestoreOptions, Rules,
    checkpoint_exists, load_state, restore, restore_with, save,
};
pub use cluster::{Cluster, Credentials, LocalClusterOptions, Member, Role, role_from_env};
pub use columns::{Items, Ragged, RaggedSpec, Strings};
pub use coordinator::{
    Coordinator, CoordinatorBuilder, CoordinatorOptions, CopyCounts, PerWorkerValues,
    PlacementOptions, RemoteValue, Updates, fetch,
};
pub use dataset::{
    ArrowOptions, AutoShardPolicy, Cardinality, Dataset, DatasetIterator, Elements, Part,
};
pub use dtensor::{DTensor, Distribution, Random};
pub use error::{Code, Error, Result};
pub use exchange::{Lookup, Missing, Pooling, Pulled, prefetch, pull, push};
pub use function::Function;
pub use job::{Followed, Resumed, follow_job, remove_job};
pub use layout::{Axis, Layout, Picture, Reduction, ShardBox, Split};
pub use library::{api, load, set_shared_memory_enabled, shared_memory_enabled};
pub use mesh::{Group, Mesh};
pub use optimizer::Optimizer;
pub use plan::{PlanCost, ReshardPlan, Transfer};
pub use replicate::{Replica, replicate};
pub use saving::{SaveOptions, Saving, save_with, start_save, wait_for_saves};
pub use scope::Scope;
pub use server::{Server, Task, query_status};
pub use table::{Table, TableOptions, TableStatus, hash_strings, random_initializer};
pub use tensor::{DType, Element, Tensor, TensorSpec};
pub use value::{FromValue, OtherObject, Value};
pub use variable::{Aggregation, Op, Slice, Variable};
