//! The `lakeshift` command.

fn main() -> std::process::ExitCode {
    lakeshift::run_command(std::env::args_os()).into()
}
