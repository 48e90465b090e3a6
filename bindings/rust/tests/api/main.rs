//! The crate against the real library, which `SHARDWISE_LIBRARY` names.

mod checkpoints;
mod columns;
mod coordinator;
mod datasets;
mod functions;
mod jobs;
mod layouts;
mod tables;
mod tensors;
mod variables;

use std::fmt::Debug;
use std::path::PathBuf;

use shardwise::{Code, Result, Tensor};

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, code: Code, text: &str) {
    let error = result.expect_err("it should fail");
    assert!(error.code() == code && error.message().contains(text), "got {error}");
}

/// The integers from 0 up.
fn numbered(shape: &[usize]) -> Result<Tensor> {
    Tensor::from_vec(shape, (0..).take(shape.iter().product()).collect::<Vec<i32>>())
}

/// A new folder, removed on drop.
struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Result<Self> {
        let path = std::env::temp_dir().join(format!("shardwise-{name}-{}", std::process::id()));
        std::fs::create_dir(&path)?;
        Ok(Self(path))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).expect("the folder should be removable");
    }
}

#[test]
fn handles_cross_threads() {
    use shardwise::*;

    fn shared<T: Send + Sync + Clone + Debug>() {}
    fn moved<T: Send>() {}
    shared::<(Value, Error, Mesh, Layout, ReshardPlan, Random, Scope, Replica, Rules, Checkpoint)>(
    );
    shared::<(Cluster, Coordinator, Server, Group)>();
    moved::<Task>();

    let mesh = std::thread::spawn(|| Mesh::new(&[("x", 3)])).join().unwrap().unwrap();
    assert_eq!(mesh.size(), 3);
}

#[test]
fn a_file_that_is_not_the_library_is_refused() {
    assert_fails(
        unsafe { shardwise::load("/no/such/file.so") },
        Code::NotFound,
        "SHARDWISE_LIBRARY",
    );
    assert_fails(
        unsafe { shardwise::load("libm.so.6") },
        Code::FailedPrecondition,
        "sw_abi_version",
    );
}
