//! The `phenosql` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    phenosql::cli::main(std::env::args_os(), None).into()
}
