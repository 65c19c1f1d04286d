use std::process::ExitCode;

use belayer::runner;
use clap::Parser;

/// Connects this computer to a Belayer server and runs what is approved there.
#[derive(Parser)]
#[command(name = "belayer-runner", version)]
struct Arguments {
    #[command(subcommand)]
    command: runner::Command,
}

fn main() -> ExitCode {
    runner::gate_main().unwrap_or_else(|| runner::main(Arguments::parse().command))
}
