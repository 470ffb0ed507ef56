//! The `chainrt` command. It uses only the public library.

mod cli;

fn main() -> std::process::ExitCode {
    chainrt::act_as_mlir_worker();
    cli::main()
}
