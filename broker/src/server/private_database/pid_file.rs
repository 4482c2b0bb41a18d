//! PostgreSQL's `postmaster.pid`, which it fills in line by line as it starts.

use std::path::Path;

use rustix::process::Pid;

use super::folder::read_short_file;
use super::socket::SOCKET_FOLDER_SETTING;

pub(super) const NAME: &str = "postmaster.pid";

const PID_LINE: usize = 0;
const SOCKET_FOLDER_LINE: usize = 4;
const STATUS_LINE: usize = 7;

pub(super) struct PidFile(String);

impl PidFile {
    pub fn read(data: &Path) -> Option<Self> {
        read_short_file(&data.join(NAME)).ok().map(Self)
    }

    pub fn pid(&self) -> Option<Pid> {
        let pid = self.line(PID_LINE)?.parse().ok();
        pid.filter(|pid| *pid > 0).and_then(Pid::from_raw)
    }

    pub fn is_ready(&self) -> bool {
        self.line(STATUS_LINE) == Some("ready")
    }

    pub fn was_started_by_hand(&self) -> bool {
        match self.line(SOCKET_FOLDER_LINE) {
            None | Some(SOCKET_FOLDER_SETTING) => false,
            // Either it listens on TCP alone, or it was killed before it had opened its socket.
            Some("") => self.line(STATUS_LINE).is_some(),
            Some(_) => true,
        }
    }

    fn line(&self, index: usize) -> Option<&str> {
        self.0.lines().nth(index).map(str::trim)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(socket_folder: &str, status: &str) -> PidFile {
        PidFile(format!(
            "42\n/data\n1700000000\n5432\n{socket_folder}\n\n  123  4\n{status}\n"
        ))
    }

    #[test]
    fn a_server_is_ready_only_when_it_says_so() {
        assert!(file("..", "ready   ").is_ready());
        assert!(!file("..", "starting").is_ready());
        assert!(!PidFile("42\n".into()).is_ready());
    }

    #[test]
    fn a_pid_that_would_signal_a_group_is_ignored() {
        assert_eq!(file("..", "ready").pid(), Pid::from_raw(42));
        for text in ["-42", "0", "", "junk"] {
            assert_eq!(PidFile(text.into()).pid(), None);
        }
    }

    #[test]
    fn another_socket_marks_a_server_started_by_hand() {
        assert!(file("/run/postgresql", "ready").was_started_by_hand());
        assert!(file("", "ready").was_started_by_hand());
        assert!(!file("..", "ready").was_started_by_hand());
        assert!(!PidFile("42\n/data\n1700000000\n5432\n\n".into()).was_started_by_hand());
        assert!(!PidFile(String::new()).was_started_by_hand());
    }
}
