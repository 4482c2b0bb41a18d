//! The broker, posing as its next release.

fn main() -> std::process::ExitCode {
    postern::cli::main_as(postern_integration_tests::next_release::MANIFEST)
}
