//! A simulated power cut: of what the store wrote and did not sync, any sector may be lost.

use std::{fs, path::Path, process::Command};

use crate::support::Site;

const SECTOR: usize = 512;

/// From now on, the site's processes note what they sync.
pub fn watch_syncs(site: &mut Site) {
    let library = site.root.join("shim.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/store/power/shim.rs");
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Dwarnings", source, "-o"]).arg(&library);
    assert!(rustc.status().unwrap().success());
    site.set("LD_PRELOAD", library.to_str().unwrap());
}

/// After a kill. Gives how many sectors were lost.
pub fn cut(site: &Site, random: &mut fastrand::Rng) -> usize {
    let share_lost = [1.0, 0.5, 0.05][random.usize(..3)];
    let files = ["tickd.redb", "tickd.redb.log"].map(|name| site.root.join(".tickd").join(name));
    files.iter().map(|file| lose_sectors(file, || random.f64() < share_lost)).sum()
}

fn lose_sectors(file: &Path, mut is_lost: impl FnMut() -> bool) -> usize {
    let copy = file.with_added_extension("synced");
    let Ok(written) = fs::read(file) else { return 0 };
    let mut left = fs::read(&copy).unwrap_or_default();
    if !is_lost() {
        left.resize(written.len(), 0);
    }
    let mut lost = 0;
    for (old, new) in left.chunks_mut(SECTOR).zip(written.chunks(SECTOR)).filter(|(old, new)| old != new) {
        if is_lost() || old.len() != new.len() {
            lost += 1;
        } else {
            old.copy_from_slice(new);
        }
    }
    fs::write(file, &left).unwrap();
    fs::write(copy, &left).unwrap();
    lost
}
