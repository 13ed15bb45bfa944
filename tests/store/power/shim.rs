//! Preloaded into a server. Whenever one of the store's files is synced, it keeps a copy: all that a disk is then
//! bound to hold.

use std::{ffi::c_void, fs};

unsafe extern "C" {
    fn dlsym(handle: *const c_void, name: *const std::ffi::c_char) -> extern "C" fn(i32) -> i32;
}

const RTLD_NEXT: *const c_void = -1isize as *const c_void;

fn copy(descriptor: i32) -> std::io::Result<()> {
    let path = fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
    if path.file_name().is_some_and(|name| name == "tickd.redb" || name == "tickd.redb.log") {
        let draft = path.with_added_extension("draft");
        fs::copy(&path, &draft)?;
        fs::rename(draft, path.with_added_extension("synced"))?;
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: i32) -> i32 {
    copy(descriptor).expect("a synced file can be copied");
    unsafe { dlsym(RTLD_NEXT, c"fdatasync".as_ptr())(descriptor) }
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: i32) -> i32 {
    copy(descriptor).expect("a synced file can be copied");
    unsafe { dlsym(RTLD_NEXT, c"fsync".as_ptr())(descriptor) }
}
