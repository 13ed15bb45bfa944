//! A PostgreSQL server of a test's own, on a free loopback port.

use std::{path::PathBuf, process::Command};

use tempfile::TempDir;

use super::program;

pub struct Postgres {
    folder: TempDir,
    port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let server = Self { port: program::free_port(), folder: program::folder() };
        server.run("initdb", &["--auth=trust", "--username=tickd", "--encoding=UTF8", "--no-locale", "--no-sync"]);
        server.control("start");
        server
    }

    pub fn url(&self) -> String {
        format!("postgres://tickd@127.0.0.1:{}/postgres", self.port)
    }

    /// `start`, `stop` or `restart`. A stop is a crash: nothing is flushed first.
    pub fn control(&self, action: &str) {
        let options = format!("-p {} -h 127.0.0.1 -k {}", self.port, self.folder.path().display());
        self.run("pg_ctl", &[action, "--wait", "--mode=immediate", "--log=log", "-o", &options]);
    }

    /// Turns TLS on from the next start, and returns the certificate of the authority that vouches for it. The
    /// database `template1` then wants a client's certificate too.
    pub fn require_tls(&self) -> PathBuf {
        let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1' \
            && $new -subj /CN=test -keyout ca.key -out ca.crt \
            && $new -subj /CN=db -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
                    -keyout data/server.key -out data/server.crt \
            && $new -subj /CN=stranger -keyout stranger.key -out stranger.crt \
            && echo \"ssl = on\nssl_ca_file = '../ca.crt'\" >> data/postgresql.conf \
            && echo 'hostssl template1 all all trust clientcert=verify-ca\nhostssl all all all trust' > data/pg_hba.conf";
        assert!(self.command("/bin/sh".into()).args(["-c", script]).output().unwrap().status.success());
        self.folder.path().join("ca.crt")
    }

    /// Restarts with a certificate that signs itself and ends in so many days, and returns that.
    pub fn sign_own_certificate(&self, days: i32) -> PathBuf {
        let script = format!(
            "openssl req -x509 -key data/server.key -subj /CN=db -addext subjectAltName=IP:127.0.0.1 -out own.crt \
             && openssl x509 -in own.crt -signkey data/server.key -days {days} -out data/server.crt"
        );
        assert!(self.command("/bin/sh".into()).args(["-c", &script]).output().unwrap().status.success());
        self.control("restart");
        self.folder.path().join("data/server.crt")
    }

    fn command(&self, path: PathBuf) -> Command {
        let mut command = program::command(path, self.folder.path());
        command.env("PGDATA", self.folder.path().join("data"));
        command
    }

    fn program(&self, name: &str) -> Command {
        let folder = std::env::var_os("TICKD_TEST_POSTGRES_BIN")
            .expect("set TICKD_TEST_POSTGRES_BIN to the folder that holds initdb");
        self.command(PathBuf::from(folder).join(name))
    }

    fn run(&self, name: &str, arguments: &[&str]) {
        program::output_of(self.program(name).args(arguments));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.program("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}
