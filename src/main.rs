fn main() -> std::process::ExitCode {
    belayer::cli::main()
}
