//! A job on servers that run on threads of this process.

use std::thread;
use std::time::Duration;

use shardwise::{
    Cluster, Code, Coordinator, Credentials, DType, Dataset, DatasetIterator, Function, Optimizer,
    PlacementOptions, Result, Resumed, Role, Server, Tensor, Value, Variable, follow_job,
    query_status, remove_job,
};

use crate::{Folder, assert_fails};

#[test]
fn a_job_carries_on_from_its_servers_and_then_from_a_checkpoint() -> Result<()> {
    let credentials = Credentials { token: "a secret of this test".into(), ..Default::default() };
    let cluster = Cluster::new(&credentials)?;
    let mut servers = Vec::new();
    for (name, role) in
        [("a", Role::ParameterServer), ("b", Role::ParameterServer), ("w", Role::Worker)]
    {
        servers.push(Server::new(role, "", &credentials)?);
        cluster.set_member(role, name, &servers[servers.len() - 1].address())?;
    }
    let worker = servers[2].clone();
    let working = thread::spawn(move || worker.run());
    let count = Function::register("count", |(row, counts): (Tensor, Variable)| {
        counts.scatter_add(&row, &Tensor::scalar(1)?)
    })?;
    let draw = Function::register("draw", |(rows,): (DatasetIterator,)| rows.get_next::<Tensor>())?;

    let folder = Folder::new("job")?;
    let job = folder.0.join("job");
    let (rows, mut followed) = (Dataset::range(0, 4, 1)?, None);
    let served = Variable::new(&Tensor::vector([0; 4])?)?;
    for (run, resumed) in [(0, None), (1, Some(Resumed::Servers)), (2, Some(Resumed::Checkpoint))] {
        let builder = Coordinator::builder().job(&job).replicas(2).keep_warnings(true);
        let coordinator = builder.connect(&cluster)?;
        assert_eq!(coordinator.resumed(), resumed);
        let sgd = Optimizer::sgd(1.0, 0.0, run as f64)?; // The job keeps its first settings.
        let trained = PlacementOptions::default().name("trained").optimizer(&sgd);
        coordinator.place_variable(DType::F32, &[1], (), &trained)?;
        assert_eq!(coordinator.take_warnings()?.len(), usize::from(run > 0));
        let placement = PlacementOptions::default().name("counts").shards(2);
        let counts = coordinator.place_variable(DType::I32, &[4], (), &placement)?;
        assert_eq!(
            coordinator.once("bonus", || counts.assign_add(&Tensor::vector([10; 4])?))?,
            run == 0
        );
        coordinator.map_named("map", &count, &rows, (&counts,))?;
        let iterator = coordinator.create_per_worker_dataset(&rows, true)?.iterate_named("rows")?;
        let drawn: Tensor = coordinator.schedule(&draw, (&iterator,))?.fetch()?;
        coordinator.join_with_progress()?;
        assert_eq!(
            (counts.read_value()?.to_vec()?, drawn.to_vec()?),
            (vec![11; 4], vec![run as i64])
        );
        assert_fails(coordinator.once("map", || Ok(())), Code::AlreadyExists, "map");
        assert_eq!(coordinator.check_copies()?.copies, 6);
        assert!(coordinator.checkpoint()?.is_dir());
        followed =
            Some(follow_job(&job, Value::dict([("counts", (&served).into())]), followed.as_ref())?);
        assert_eq!(served.read_value()?.to_vec::<i32>()?, [11; 4]);
        if run > 0 {
            coordinator.close()?;
        }
    }
    let status = query_status(job.to_str().unwrap(), &credentials, Duration::from_secs(60))?;
    assert_eq!(status.field::<Value>("job")?.field::<i64>("epoch")?, 3);
    assert_fails(Coordinator::builder().job("").connect(&cluster), Code::InvalidArgument, "empty");
    assert_fails(
        Coordinator::builder().replicas(0).connect(&cluster),
        Code::InvalidArgument,
        "positive",
    );
    remove_job(&job)?;
    assert_eq!(job.read_dir().unwrap().count(), 0);
    servers.iter().for_each(Server::drain);
    working.join().unwrap()
}
