//! The `eventloom` program.

mod bench;
mod cases;
mod client;
mod compose;
mod dashboard;
mod demo;
mod failure;
mod files;
mod graphs;
mod inputs;
mod narration;
mod parquet_file;
mod restore;
mod run;
mod serve;
mod site;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::Failure;

/// Deeply nested patterns are walked by recursion.
const STACK: usize = 64 << 20;

/// Detects complex events over sensors that drift, lag and die.
#[derive(Parser)]
#[command(name = "eventloom", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a generated city whose sensors degrade and die, and print what happens
    Demo(demo::Arguments),
    /// Run the server
    Serve(serve::Arguments),
    /// Find the best plan for a request, and explain it
    Compose(compose::Arguments),
    /// Replay recorded events, adapting as a server would, and print the matches
    Run(run::Arguments),
    /// Run a site's own test cases, with no server
    Test(cases::Arguments),
    /// Update a server to match a site's files, all or nothing
    Apply(client::site::Apply),
    /// Write a server's services, requests, mappings, sources and subscriptions as a site
    Dump(client::site::Dump),
    /// Save a server's readings, matches, alarms, notices or uptime report as CSV, JSON Lines or Parquet
    Export(client::export::Arguments),
    /// Add, import, list, show and remove a server's services, and set their modes
    Services(client::services::Arguments),
    /// Add, list, show, edit and remove a server's requests
    Requests(client::requests::Arguments),
    /// Send readings or quality updates to a server
    Publish(client::publish::Arguments),
    /// Send recorded readings to a server, in the order of their times and at a chosen speed
    Replay(client::replay::Arguments),
    /// Print a request's matches as a server finds them
    Watch(client::watch::Arguments),
    /// Start, list, pause, resume, replace and stop overload actions
    Escalations(client::escalations::Arguments),
    /// Add, list, show and remove the other servers that a server works with
    Peers(client::peers::Arguments),
    /// List the nodes of a cluster, and what each one runs
    Cluster(client::cluster::Arguments),
    /// Save a copy of a running server's data
    Backup(client::backup::Arguments),
    /// Make a new data folder from a backup, or fill an empty cluster
    Restore(restore::Arguments),
    /// Repeat a published experiment on this machine
    #[command(subcommand)]
    Bench(bench::Experiment),
    /// Print the OpenAPI document of the HTTP API
    Openapi,
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell to generate the script for
        shell: clap_complete::Shell,
    },
}

// After a large registry has been freed, glibc's allocator holds up its other users for hundreds of milliseconds.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = Arguments::parse().command;
    let work = std::thread::Builder::new().stack_size(STACK).spawn(|| match command {
        Command::Demo(arguments) => demo::main(&arguments),
        Command::Serve(arguments) => serve::main(arguments),
        Command::Backup(arguments) => client::backup::main(&arguments),
        Command::Restore(arguments) => restore::main(&arguments),
        Command::Compose(arguments) => compose::main(&arguments),
        Command::Run(arguments) => run::main(&arguments),
        Command::Test(arguments) => cases::main(&arguments),
        Command::Apply(arguments) => client::site::apply(&arguments),
        Command::Dump(arguments) => client::site::dump(&arguments),
        Command::Export(arguments) => client::export::main(&arguments),
        Command::Bench(experiment) => bench::main(&experiment),
        Command::Services(arguments) => client::services::main(arguments),
        Command::Requests(arguments) => client::requests::main(arguments),
        Command::Peers(arguments) => client::peers::main(arguments),
        Command::Cluster(arguments) => client::cluster::main(&arguments),
        Command::Escalations(arguments) => client::escalations::main(arguments),
        Command::Publish(arguments) => client::publish::main(&arguments),
        Command::Replay(arguments) => client::replay::main(&arguments),
        Command::Watch(arguments) => client::watch::main(&arguments),
        Command::Openapi => Ok(writeln!(std::io::stdout(), "{:#}", eventloom_server::openapi())?),
        Command::Completions { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "eventloom", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    });
    match work.map(|work| work.join()) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        Ok(Ok(Err(failure))) => failure.report(),
        Ok(Err(_)) => ExitCode::FAILURE,
        Err(error) => Failure::from(error).report(),
    }
}
