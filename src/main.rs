fn main() -> std::process::ExitCode {
    gpuspawner::cli::main()
}
