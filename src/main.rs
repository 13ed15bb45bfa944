fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    keep_to_built_in_lookups();
    tickd::main()
}

/// Or else a static executable would load the host's NSS modules, which may be of another glibc and crash it.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn keep_to_built_in_lookups() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
        // SAFETY: both strings end in a NUL, and no other thread exists yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
