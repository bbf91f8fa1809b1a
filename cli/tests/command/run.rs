use crate::sandbox::Sandbox;
use std::os::unix::process::ExitStatusExt;

const SHOW_MAPS: &str = "hakmem run -- cat /proc/self/maps";

#[test]
fn the_library_is_found_beside_the_command_and_in_its_prefix() {
    let sandbox = Sandbox::bare();
    sandbox.shell(SHOW_MAPS).exits(2).complains("no libhakmem.so in");
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    for directory in ["lib", "lib64", &multiarch, "bin"] {
        let library = sandbox.allocator(&format!("{directory}/libhakmem.so"));
        sandbox.shell(SHOW_MAPS).exits(0).prints(&library);
    }
}

#[test]
fn another_preload_is_kept_behind_hakmem() {
    let sandbox = Sandbox::new();
    let other = sandbox.allocator("other.so");
    let ran = sandbox.shell(&format!("LD_PRELOAD={other} hakmem run printenv LD_PRELOAD"));
    ran.prints(&format!("/lib/libhakmem.so:{other}\n"));
}

#[test]
fn the_exit_status_is_the_program_s() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.shell("hakmem run -- sh -c 'exit 42'").exits(42).stderr, "");
    let killed = sandbox.shell("exec hakmem run -- sh -c 'kill -TERM $$'");
    assert_eq!(killed.output.status.signal(), Some(libc::SIGTERM));
    sandbox.shell("hakmem run -- absent").exits(127).complains("cannot run absent");
    sandbox.shell("touch data; hakmem run -- ./data").exits(126);
}

#[test]
fn the_profile_reaches_the_program_and_an_unknown_one_is_refused() {
    let sandbox = Sandbox::new();
    for name in ["DEFAULT", "FAST", "lean", "Server", "DEBUG", "mixed_tinyv3_c7_safe"] {
        let line = format!("hakmem run --profile {name} -- printenv HAKMEM_PROFILE");
        sandbox.shell(&line).exits(0).prints(name);
    }
    let refused = sandbox.shell("hakmem run --profile quick -- true");
    refused.exits(2).complains("DEFAULT, FAST, LEAN, SERVER, DEBUG");
}

#[test]
fn a_program_that_ignores_preloads_gets_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.compile("touch.c", &["-static"], "static");
    sandbox.shell("hakmem run ./static").exits(0).complains("statically linked");
    let script = "echo '#! ./static 0' > script; chmod +x script; hakmem run ./script";
    sandbox.shell(script).exits(0).complains("./static is statically linked");
    sandbox.compile("touch.c", &[], "setuid");
    sandbox.shell("chmod u+s setuid; hakmem run ./setuid").exits(0).complains("is setuid");
}

#[test]
fn a_path_that_the_loader_would_split_still_works() {
    let sandbox = Sandbox::bare();
    let library = sandbox.allocator("my files:$LIB/libhakmem.so");
    let line = format!("hakmem run --library '{library}' -- cat /proc/self/maps");
    for _ in 0..2 {
        assert_eq!(sandbox.shell(&line).prints(&library).stderr, "");
    }
    sandbox
        .shell(&format!("XDG_CACHE_HOME='a b' {line}"))
        .exits(2)
        .complains("cannot hold a space");
}
