//! Servers run on threads of this process, and talk over loopback.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use shardwise::{
    Cluster, Code, Coordinator, CoordinatorOptions, Credentials, DType, Dataset, DatasetIterator,
    Function, LocalClusterOptions, Optimizer, PlacementOptions, Result, Role, Server, Table,
    TableOptions, Tensor, Value, Variable, fetch, prefetch, pull, set_shared_memory_enabled,
    shared_memory_enabled,
};

use crate::{Folder, assert_fails};

fn credentials() -> Credentials {
    Credentials { token: "a secret of this test".into(), ..Default::default() }
}

/// A coordinator of a parameter server and two workers, which are each run by `work`.
struct Fixture {
    coordinator: Coordinator,
    servers: Vec<Server>,
    threads: Vec<JoinHandle<Result<()>>>,
}

impl Fixture {
    fn new(work: fn(&Server) -> Result<()>) -> Result<Self> {
        let cluster = Cluster::new(&credentials())?;
        let (mut servers, mut threads) = (Vec::new(), Vec::new());
        for (name, role) in
            [("ps", Role::ParameterServer), ("a", Role::Worker), ("b", Role::Worker)]
        {
            let server = Server::new(role, "", &credentials())?;
            cluster.set_member(role, name, &server.address())?;
            servers.push(server.clone());
            if role == Role::Worker {
                threads.push(thread::spawn(move || work(&server)));
            }
        }
        Ok(Self { coordinator: Coordinator::new(&cluster)?, servers, threads })
    }

    fn finish(self) -> Result<()> {
        self.coordinator.close()?;
        self.servers.iter().for_each(Server::drain);
        self.threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    }
}

#[test]
fn functions_push_to_tables_and_variables_on_a_server() -> Result<()> {
    let step = Function::register("push", |(table, bias): (Table, Variable)| {
        let (key, one) = (Tensor::scalar(-5_i64)?, Tensor::vector([1.0_f32])?);
        pull(&[table.rows(&key), bias.whole()])?.push(&[Some(&one), Some(&one)])
    })?;
    let (fixture, sgd) = (Fixture::new(Server::run)?, Optimizer::sgd(1.0, 0.0, 0.0)?);
    let coordinator = &fixture.coordinator;
    let options = TableOptions::default().optimizer(&sgd).initializer(0.0);
    let table = coordinator.create_table(1, &options, Some(3))?;
    assert_eq!((table.dim()?, table.dtype()?), (1, DType::F32));
    let placement = PlacementOptions::default().optimizer(&sgd);
    let bias = coordinator.place_variable(DType::F32, &[1], (), &placement)?;
    (0..20).try_for_each(|_| coordinator.schedule(&step, (&table, &bias)).map(drop))?;
    coordinator.join()?;
    assert_eq!(table.export()?.1.to_vec::<f32>()?, [-20.0]);
    assert_eq!((bias.read_value()?.to_vec()?, table.status()?.steps), (vec![-20.0_f32], 20));
    fixture.finish()
}

#[test]
fn each_row_counts_once_across_a_restore() -> Result<()> {
    let step = Function::register("step", |(rows, counts): (DatasetIterator, Variable)| {
        counts.scatter_add(&rows.get_next()?, &Tensor::scalar(1)?)
    })?;
    let (fixture, folder) = (Fixture::new(Server::run)?, Folder::new("coordinator")?);
    let coordinator = &fixture.coordinator;
    let counts = coordinator.create_variable_with(DType::I32, &[12], (), Some(2))?;
    let rows =
        coordinator.create_per_worker_dataset(&Dataset::range(0, 12, 1)?, true)?.iterate()?;
    let run = |steps| {
        (0..steps).try_for_each(|_| coordinator.schedule(&step, (&rows, &counts)).map(drop))?;
        coordinator.join()
    };
    run(5)?;
    coordinator.save(folder.0.join("state"), (&rows, &counts))?;
    run(4)?;
    coordinator.restore::<Value>(folder.0.join("state"), (&rows, &counts))?;
    run(7)?;
    assert_eq!(counts.read_value()?.to_vec::<i32>()?, [1; 12]);
    assert_fails(run(1), Code::OutOfRange, "");
    fixture.finish()
}

#[test]
fn a_panic_drops_the_attempts_updates_and_spares_the_worker() -> Result<()> {
    let add = Function::register("add", |(n, total, mine): (Tensor, Variable, Variable)| {
        total.assign_add(&n)?;
        assert!(n.item::<i64>()? >= 0, "negative");
        mine.assign_add(&n)?;
        Ok(n.item::<i64>()? * 2)
    })?;
    let fixture = Fixture::new(Server::run)?;
    let coordinator = &fixture.coordinator;
    let zero = Tensor::scalar(0_i64)?;
    let (total, each) =
        (coordinator.create_variable(&zero)?, coordinator.create_per_worker_variable(&zero)?);

    let failed = coordinator.schedule(&add, (Tensor::scalar(-9_i64)?, &total, &each))?;
    assert_fails(failed.fetch::<i64>(), Code::Unknown, "negative");
    assert_fails(coordinator.join(), Code::Unknown, "negative");
    let doubles = coordinator.map(&add, &Dataset::range(1, 5, 1)?, (&total, &each))?;
    assert_eq!(fetch::<Vec<i64>>(doubles)?, [2, 4, 6, 8]);
    assert_eq!(total.read_value()?.item::<i64>()?, 10);
    assert_eq!(
        each.read_all::<Tensor>()?.iter().map(Tensor::item::<i64>).sum::<Result<i64>>()?,
        10
    );
    fixture.finish()
}

#[test]
fn a_worker_can_take_its_tasks_itself() -> Result<()> {
    let fixture = Fixture::new(|server| {
        while !server.is_stopped() {
            match server.take_task(Duration::from_millis(50))? {
                Some(task) if task.function_name() == "negate" => {
                    task.run(|(n,): (i64,)| Ok(-n))?
                }
                Some(task) => task.run_registered()?,
                None => {}
            }
        }
        Ok(())
    })?;
    let call =
        |name| fixture.coordinator.schedule(&Function::from_name(name)?, (3,))?.fetch::<i64>();
    assert_eq!(call("negate")?, -3);
    assert_fails(call("unheard of"), Code::NotFound, "unheard of");
    fixture.finish()
}

#[test]
fn a_local_cluster_starts_and_ends_real_processes() -> Result<()> {
    let worker = std::env::current_exe()?.parent().unwrap().join("../examples/worker");
    let cluster = Cluster::start_local(&LocalClusterOptions {
        workers: 1,
        worker_command: vec![worker.into()],
        ..Default::default()
    })?;
    let process = format!("/proc/{}", cluster.members()?[0].pid.unwrap());
    let vector = Tensor::vector([3.0, 4.0])?;
    let dot =
        Coordinator::new(&cluster)?.schedule(&Function::from_name("dot")?, (&vector, &vector))?;
    assert_eq!(dot.fetch::<f64>()?, 25.0);
    assert!(std::fs::exists(&process)?);
    let added = cluster.add_worker()?;
    assert!(cluster.members()?.iter().any(|m| m.name == added && m.role == Role::Worker));
    cluster.remove_member(&added)?;
    let deadline = Instant::now() + Duration::from_secs(60);
    while cluster.members()?.len() > 1 {
        assert!(Instant::now() < deadline, "the removed worker should drain and leave");
        thread::sleep(Duration::from_millis(5));
    }
    cluster.close();
    assert!(!std::fs::exists(&process)?);
    Ok(())
}

/// It runs itself again under a launcher's variable, since tests share their environment.
#[test]
fn a_launcher_gives_the_role() -> Result<()> {
    if std::env::var_os("TF_CONFIG").is_some() {
        assert_eq!(shardwise::role_from_env()?, Some(Role::Evaluator));
        return Ok(());
    }
    assert_eq!(shardwise::role_from_env()?, None);
    let config = r#"{"cluster": {"chief": ["a:1"]}, "task": {"type": "evaluator", "index": 0}}"#;
    let child = std::process::Command::new(std::env::current_exe()?)
        .arg("a_launcher_gives_the_role")
        .env("TF_CONFIG", config)
        .output()?;
    assert!(String::from_utf8_lossy(&child.stdout).contains("ok. 1 passed"), "{child:?}");
    Ok(())
}

#[test]
fn credentials_do_not_print_their_token() {
    assert!(!format!("{:?}", credentials()).contains("secret"));
}

#[test]
fn work_waits_for_a_worker_over_tls_and_can_be_cancelled() -> Result<()> {
    let folder = Folder::new("tls")?;
    let credentials = Credentials::generate(folder.0.join("credentials"))?;
    let cluster = Cluster::new(&credentials)?;
    cluster.set_member(Role::Worker, "late", "")?;
    let trace = folder.0.join("trace.json");
    let options = CoordinatorOptions { trace_path: Some(trace.clone()), ..Default::default() };
    let coordinator = Coordinator::with_options(&cluster, &options)?;

    let echo = Function::register("echo", |(n,): (i64,)| Ok(n))?;
    let each = coordinator.create_per_worker_values(&echo, (7,))?;
    let (dropped, kept) =
        (coordinator.schedule(&echo, (1,))?, coordinator.schedule(&echo, (&each,))?);
    assert!(!coordinator.join_timeout(Duration::ZERO)? && !kept.wait_timeout(Duration::ZERO)?);
    assert!(dropped.cancel()?);

    let server = Server::new(Role::Worker, "", &credentials)?;
    cluster.set_member(Role::Worker, "late", &server.address())?;
    let serving = server.clone();
    let thread = thread::spawn(move || serving.run());
    assert_eq!(kept.fetch::<i64>()?, 7);
    assert_fails(dropped.fetch::<i64>(), Code::Cancelled, "");
    assert_eq!(coordinator.status()?.field::<Vec<Value>>("workers")?.len(), 1);
    coordinator.close()?;
    assert!(std::fs::read_to_string(trace)?.contains("echo"));
    server.drain();
    thread.join().unwrap()
}

#[test]
fn a_prefetch_over_a_narrow_wire_rounds_rows_and_gradients() -> Result<()> {
    let step = Function::register("narrow", |(table,): (Table,)| {
        let key = Tensor::scalar(3_i64)?;
        let pulled = prefetch(&[table.rows(&key)])?;
        pulled.push(&[Some(&Tensor::vector([257.0_f32])?)])?;
        Ok(pulled.values()?.remove(0))
    })?;
    set_shared_memory_enabled(false)?;
    assert!(!shared_memory_enabled()?);
    let credentials = credentials();
    let ps = Server::new(Role::ParameterServer, "", &credentials)?;
    let worker = Server::new(Role::Worker, "", &credentials)?;
    let cluster = Cluster::new(&credentials)?;
    cluster.set_member(Role::ParameterServer, "ps:0", &ps.address())?;
    cluster.set_member(Role::Worker, "worker:0", &worker.address())?;
    let wrong = Coordinator::builder().wire_dtype(DType::I16).connect(&cluster);
    assert_fails(wrong, Code::InvalidArgument, "wire_dtype");
    let builder = Coordinator::builder().wire_dtype(DType::BF16).staleness(1);
    let (coordinator, serving) = (builder.connect(&cluster)?, worker.clone());
    let thread = thread::spawn(move || serving.run());

    let sgd = Optimizer::sgd(1.0, 0.0, 0.0)?;
    let options = TableOptions::default().optimizer(&sgd).initializer(1025.0);
    let table = coordinator.create_table(1, &options, None)?;
    let seen: Tensor = coordinator.schedule(&step, (&table,))?.fetch()?;
    assert_eq!(seen.to_vec::<f32>()?, [1024.0]);
    assert_eq!(table.export()?.1.to_vec::<f32>()?, [1025.0 - 256.0]);
    coordinator.close()?;
    worker.drain();
    set_shared_memory_enabled(true)?;
    thread.join().unwrap()
}

#[test]
fn budgets_and_a_servers_memory_are_enforced() -> Result<()> {
    let folder = Folder::new("budgets")?;
    let credentials = Credentials::generate(folder.0.join("credentials"))?;
    let ps = Server::with_memory(Role::ParameterServer, "", &credentials, Some(1 << 20))?;
    let worker = Server::new(Role::Worker, "", &credentials)?;
    let cluster = Cluster::new(&credentials)?;
    cluster.set_member(Role::ParameterServer, "ps:0", &ps.address())?;
    cluster.set_member(Role::Worker, "worker:0", &worker.address())?;
    let coordinator = Coordinator::builder().max_staged_bytes(10_000).connect(&cluster)?;
    let serving = worker.clone();
    let thread = thread::spawn(move || serving.run());

    let huge = coordinator.create_variable_with(DType::F32, &[1 << 20], (), None);
    assert_fails(huge, Code::ResourceExhausted, "the limit is 1048576");
    let total = coordinator.create_variable(&Tensor::scalar(0_i64)?)?;
    let endless = Function::register("endless", |(total,): (Variable,)| -> Result<()> {
        loop {
            total.assign_add(&Tensor::scalar(1_i64)?)?;
            total.assign_add(&Tensor::scalar(2_i64)?)?;
        }
    })?;
    coordinator.schedule(&endless, (&total,))?;
    assert_fails(coordinator.join(), Code::ResourceExhausted, "max_staged_bytes");

    let seen = coordinator.create_per_worker_variable(&Tensor::scalar(0_i64)?)?;
    assert_eq!(seen.read_all::<Tensor>()?.len(), 1);
    assert!(seen.lost_workers()?.is_empty());
    cluster.remove_member("worker:0")?;
    assert_eq!(seen.lost_workers()?, ["worker:0"]);
    worker.drain();
    thread.join().unwrap()
}
