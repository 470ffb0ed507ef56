//! The `chainrt` command. It uses only the public library.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
