#[derive(clap::Args, Clone)]
pub struct LoginArgs {
    /// The user to log in as
    #[arg(long, global = true, env = "POSTERN_USER", default_value = "guest")]
    pub user: String,
    /// That user's password; the variable keeps it out of the process list [default: guest]
    #[arg(long, global = true, env = "POSTERN_PASSWORD", default_value = "guest")]
    #[arg(hide_env_values = true, hide_default_value = true)]
    pub password: String,
}
