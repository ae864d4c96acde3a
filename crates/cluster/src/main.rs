//! `phenosql-cluster`: Ballista's scheduler and executors with phenosql's functions, and a client that runs jobs there.
//!
//! Ballista plans and runs ordinary SQL. It cannot run phenosql's table functions, so the client turns each call into
//! tasks that Ballista only distributes. Results pass between tasks as Parquet files in a folder that all machines share.
//!
//! Start reading at [`submit`], which uses [`split`] to divide a plan and [`client`] to run the pieces.

mod client;
mod codec;
mod fit;
mod remote;
mod services;
mod split;
mod store;
mod submit;
mod task;
mod writers;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const DEFAULT_SCHEDULER: &str = "127.0.0.1:50050";

/// Runs phenosql jobs on Apache Ballista, which authenticates nobody and encrypts nothing.
#[derive(Parser)]
#[command(version)]
struct CommandLine {
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Start the scheduler
    Scheduler {
        #[arg(long, value_name = "IP:PORT", default_value = DEFAULT_SCHEDULER)]
        listen: SocketAddr,
        /// Give up on an executor that has been silent for this long
        #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(3..))]
        patience: u64,
    },
    /// Start an executor
    Executor {
        /// An address at which the others can reach it. It uses the next port too
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50051")]
        listen: SocketAddr,
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_SCHEDULER)]
        scheduler: String,
        /// Tasks to run at once [default: one for each core]
        #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
        slots: Option<usize>,
        /// For all its tasks together, such as 8G [default: 70% of the memory there is]
        #[arg(long, value_name = "SIZE", value_parser = phenosql::cli::size)]
        memory_limit: Option<usize>,
    },
    /// Run what phenosql would, as in: submit --shared /mnt/scratch run job.sql --set k=20
    Submit {
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_SCHEDULER)]
        scheduler: String,
        /// A folder for the job's tables, at the same path on every machine
        #[arg(long, value_name = "FOLDER")]
        shared: PathBuf,
        /// How many shares to divide the patients into
        #[arg(long, value_name = "N", default_value_t = 4, value_parser = RangedU64ValueParser::<usize>::new().range(1..=900))]
        parts: usize,
        /// phenosql's own arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("off"));
    let outcome = match CommandLine::parse().role {
        Role::Scheduler { listen, patience } => services::scheduler(listen, patience),
        Role::Executor { listen, scheduler, slots, memory_limit } => {
            services::executor(listen, &scheduler, slots, memory_limit)
        }
        Role::Submit { scheduler, shared, parts, arguments } => {
            match submit::submit(&scheduler, &shared, parts, arguments) {
                Ok(code) => return code.into(),
                Err(error) => Err(error),
            }
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
