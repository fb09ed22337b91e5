//! The `rendez` command.

fn main() -> std::process::ExitCode {
    rendez::Command::new().main()
}
