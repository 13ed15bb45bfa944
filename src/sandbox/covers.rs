//! Files that are mounted over others for one command. They lie where no command reaches, and go with this.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

pub struct Covers {
    folder: PathBuf,
    files: Vec<NamedTempFile>,
}

impl Covers {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, files: Vec::new() }
    }

    /// It exists once this has returned.
    pub fn folder(&self) -> io::Result<&Path> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        Ok(&self.folder)
    }

    pub fn add(&mut self, content: &[u8]) -> io::Result<PathBuf> {
        let mut file = NamedTempFile::new_in(self.folder()?)?;
        file.write_all(content)?;
        let path = file.path().to_owned();
        self.files.push(file);
        Ok(path)
    }
}
