//! Clusters: where workers and parameter servers are, and who may talk to them.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::ffi::{FOREVER, Strings, chars, path_bytes};
use crate::sys::{sw_credentials, sw_local_cluster_options};
use crate::{Result, Value};

constants! {
    /// What a process does in a cluster.
    pub enum Role {
        /// Whatever its launcher or local cluster says.
        FromEnv = SW_ROLE_FROM_ENV,
        Worker = SW_ROLE_WORKER,
        ParameterServer = SW_ROLE_PARAMETER_SERVER,
        /// It runs the program. Only [`role_from_env`] gives it.
        Coordinator = SW_ROLE_COORDINATOR,
        /// Of `TF_CONFIG`. It is no member, and reads the job's checkpoints.
        Evaluator = SW_ROLE_EVALUATOR,
    }
}

/// The role that a launcher has for this process, or `None` if there is no launcher.
pub fn role_from_env() -> Result<Option<Role>> {
    let mut role = 0;
    unsafe { call!(sw_role_from_env(&raw mut role)) }?;
    Ok(Role::from_raw(role).filter(|&role| role != Role::FromEnv))
}

/// What servers demand. By default the environment's `SHARDWISE_TOKEN` and `SHARDWISE_CREDENTIALS`.
#[derive(Clone, Default)]
pub struct Credentials {
    /// A shared secret. It overrides the folder's.
    pub token: String,
    /// A folder from [`Credentials::generate`]. It turns TLS on.
    pub folder: PathBuf,
    /// Allows any address without TLS, and a server without a token.
    pub insecure: bool,
}

impl Credentials {
    /// Makes a folder with a new token and certificates.
    pub fn generate(folder: impl AsRef<Path>) -> Result<Self> {
        let path = path_bytes(&folder);
        unsafe { call!(sw_credentials_generate(chars(path), path.len())) }?;
        Ok(Self { folder: folder.as_ref().to_owned(), ..Self::default() })
    }

    /// The result points into `self`.
    pub(crate) fn to_raw(&self) -> sw_credentials {
        let folder = path_bytes(&self.folder);
        sw_credentials {
            token: chars(&self.token),
            token_size: self.token.len(),
            folder: chars(folder),
            folder_size: folder.len(),
            insecure: self.insecure.into(),
            ..Default::default()
        }
    }
}

/// Leaves out the token.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Credentials");
        fields
            .field("folder", &self.folder)
            .field("insecure", &self.insecure)
            .finish_non_exhaustive()
    }
}

/// How to start a local cluster.
#[derive(Clone, Debug, Default)]
pub struct LocalClusterOptions {
    /// The number of workers.
    pub workers: u16,
    /// The number of parameter servers.
    pub parameter_servers: u16,
    /// A program that calls [`Server::from_env`](crate::Server::from_env), and its arguments. By
    /// default, `shardwise serve`.
    pub worker_command: Vec<OsString>,
    /// `NAME=VALUE` entries, over this process's own.
    pub environment: Vec<OsString>,
    /// Leave a process that dies dead.
    pub no_restart: bool,
}

/// A server of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its name, which a restart keeps.
    pub name: String,
    /// What it does.
    pub role: Role,
    /// Empty while it has none.
    pub address: String,
    /// Its process, if it is running and local.
    pub pid: Option<u32>,
}

handle! {
    /// The servers that a [`Coordinator`](crate::Coordinator) uses. It closes when neither a handle
    /// nor a coordinator holds it.
    pub struct Cluster(sw_cluster, sw_cluster_release)
}
debug!(Cluster, members);

impl Cluster {
    /// A cluster with no members yet.
    pub fn new(credentials: &Credentials) -> Result<Self> {
        unsafe { make!(sw_cluster_create(&credentials.to_raw())) }
    }

    /// The cluster that this process's launcher describes: `TF_CONFIG`, Slurm or `mpiexec`.
    pub fn from_env(credentials: &Credentials) -> Result<Self> {
        unsafe { make!(sw_cluster_from_env(&credentials.to_raw())) }
    }

    /// Starts child processes on loopback, and waits until they serve. They end with the cluster.
    pub fn start_local(options: &LocalClusterOptions) -> Result<Self> {
        let (command, environment) =
            (Strings::new(&options.worker_command)?, Strings::new(&options.environment)?);
        let options = sw_local_cluster_options {
            workers: options.workers.into(),
            parameter_servers: options.parameter_servers.into(),
            worker_command: command.as_ptr(),
            worker_command_count: command.len(),
            environment: environment.as_ptr(),
            environment_count: environment.len(),
            no_restart: options.no_restart.into(),
            ..Default::default()
        };
        let cluster: Self = unsafe { make!(sw_cluster_start_local(&options)) }?;
        let _ready: bool = unsafe { make!(sw_cluster_wait_ready(cluster.as_ptr(), FOREVER)) }?;
        Ok(cluster)
    }

    /// Its servers now.
    pub fn members(&self) -> Result<Vec<Member>> {
        let read = |member: &Value| {
            let is_worker = member.field::<String>("role")? == "worker";
            Ok(Member {
                name: member.field("name")?,
                role: if is_worker { Role::Worker } else { Role::ParameterServer },
                address: member.field("address")?,
                pid: member.field::<Option<i64>>("pid")?.map(|pid| pid as u32),
            })
        };
        let members: Vec<Value> = unsafe { value!(sw_cluster_members(self.as_ptr())) }?;
        members.iter().map(read).collect()
    }

    /// Adds a server that the caller started, or gives the member of that name a new address.
    pub fn set_member(&self, role: Role, name: &str, address: &str) -> Result<()> {
        unsafe {
            call!(sw_cluster_set_member(
                self.as_ptr(),
                role as i32,
                chars(name),
                name.len(),
                chars(address),
                address.len()
            ))
        }
    }

    /// Starts one more worker of a local cluster, and gives its name.
    pub fn add_worker(&self) -> Result<String> {
        unsafe { value!(sw_cluster_add_worker(self.as_ptr())) }
    }

    /// The same for a parameter server.
    pub fn add_parameter_server(&self) -> Result<String> {
        unsafe { value!(sw_cluster_add_parameter_server(self.as_ptr())) }
    }

    /// Removes a member for good, once a local one has drained. The others take over its work.
    pub fn remove_member(&self, name: &str) -> Result<()> {
        unsafe { call!(sw_cluster_remove_member(self.as_ptr(), chars(name), name.len())) }
    }

    /// Ends the cluster now, even if a coordinator holds it.
    pub fn close(&self) {
        unsafe { get!(sw_cluster_close(self.as_ptr())) }
    }
}
