//! Trains a table as a job with two copies. Kill any process, or run it again with the same folder:
//! each batch counts once.
//!
//! ```text
//! cargo run --example job /tmp/job
//! ```

use shardwise::{
    Cluster, Coordinator, Dataset, Function, LocalClusterOptions, Optimizer, Result, Server, Table,
    TableOptions, Tensor, pull,
};

/// Runs on a worker, and moves each row towards its key's parity.
fn step((keys, table): (Tensor, Table)) -> Result<()> {
    let pulled = pull(&[table.rows(&keys)])?;
    let rows = pulled.values()?[0].to_vec::<f32>()?;
    let targets = keys.to_vec::<i64>()?.into_iter().map(|key| f32::from(key % 2 == 1));
    let errors = rows.iter().zip(targets).map(|(row, target)| row - target).collect();
    pulled.push(&[Some(&Tensor::from_vec(&[rows.len(), 1], errors)?)])
}

fn main() -> Result<()> {
    // Code does not travel, so the workers are this same program.
    let step = Function::register("step", step)?;
    let folder = std::env::args().nth(1).expect("usage: job FOLDER");
    if folder == "--serve" {
        return Server::from_env()?.run();
    }

    let cluster = Cluster::start_local(&LocalClusterOptions {
        workers: 2,
        parameter_servers: 2,
        worker_command: vec![std::env::current_exe()?.into(), "--serve".into()],
        ..Default::default()
    })?;
    let coordinator = Coordinator::builder().job(&folder).replicas(2).connect(&cluster)?;
    let adagrad = Optimizer::adagrad(0.5, 1e-10, 0.0)?;
    let options = TableOptions::default().name("users").optimizer(&adagrad);
    let users = coordinator.create_table(1, &options, None)?;
    let epochs = Dataset::range(0, 1000, 1)?.shuffle(0, None)?.repeat(Some(30))?;
    coordinator.map_named("train", &step, &epochs.batch(50, true)?, (&users,))?;
    coordinator.join_with_progress()?;

    let kind = if coordinator.resumed().is_some() { "a resumed" } else { "a new" };
    println!("{kind} job: {} steps have counted", users.status()?.steps);
    coordinator.close() // It takes the last checkpoint.
}
