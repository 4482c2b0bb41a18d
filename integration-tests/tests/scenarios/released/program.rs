//! A `postern` program: today's, or a released one.

use std::path::PathBuf;
use std::process::Command;

use postern_integration_tests::{Node, postern, postern_program, run};

pub struct Program(pub PathBuf);

impl Program {
    pub fn todays() -> Self {
        Self(postern_program())
    }

    #[track_caller]
    pub fn output(&self, arguments: &[&str]) -> String {
        run(&mut self.in_place_of(&postern(arguments)), b"").output()
    }

    pub fn version(&self) -> String {
        self.output(&["--version"])
            .split_whitespace()
            .last()
            .unwrap()
            .to_owned()
    }

    #[track_caller]
    pub fn start(&self, node: &mut Node) {
        node.spawn_with(&mut self.in_place_of(&node.command(&["serve"])));
        node.wait_until_ready();
    }

    fn in_place_of(&self, todays: &Command) -> Command {
        let mut command = Command::new(&self.0);
        command.args(todays.get_args());
        for (name, value) in todays.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
