//! A worker that offers two functions to a coordinator in any language. From Python:
//!
//! ```text
//! with sw.LocalCluster(workers=2, ps=1, worker_command=["target/debug/examples/worker"]) as cluster:
//!     sw.ClusterCoordinator(cluster).schedule("dot", args=(a, b)).fetch()
//! ```

use shardwise::{DatasetIterator, Function, Result, Server, Tensor, Variable};

fn main() -> Result<()> {
    Function::register("dot", |(a, b): (Tensor, Tensor)| {
        let (a, b) = (a.to_vec::<f64>()?, b.to_vec::<f64>()?);
        assert_eq!(a.len(), b.len(), "the lengths differ");
        Ok(a.iter().zip(&b).map(|(x, y)| x * y).sum::<f64>())
    })?;

    // Counts the next batch of indices. The draw and the update commit together, once.
    Function::register("count", |(batches, counts): (DatasetIterator, Variable)| {
        let batch: Tensor = batches.get_next()?;
        counts.scatter_add(&batch, &Tensor::scalar(1_i64)?)?;
        Ok(i64::from(std::process::id()))
    })?;

    Server::from_env()?.run()
}
