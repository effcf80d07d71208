//! Builds the vDSO, which is a small shared object for programs, and links the image.

use std::env::var;
use std::process::Command;

fn main() {
    let (here, out) = (var("CARGO_MANIFEST_DIR").unwrap(), var("OUT_DIR").unwrap());
    let architecture = var("CARGO_CFG_TARGET_ARCH").unwrap();
    for input in ["vdso", "image.ld", "../../abi/include"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rustc-link-arg-bins=-T{here}/image.ld");

    let status = Command::new(var("VDSO_CC").unwrap_or("cc".into()))
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-fPIC", "-fno-stack-protector", "-ffreestanding"])
        .args(["-nostdlib", "-shared", "-s", "-I../../abi/include", "vdso/vdso.c"])
        .arg(format!("-Ivdso/arch/{architecture}"))
        .arg(format!("-Wl,--version-script=vdso/arch/{architecture}/symbols.ld"))
        .arg("-Wl,-T,vdso/layout.ld,-soname,linux-vdso.so.1,--hash-style=both,--build-id=none,--no-undefined")
        .args(["-Wl,-z,max-page-size=4096,--eh-frame-hdr", "-o", &format!("{out}/vdso.so")])
        .status()
        .expect("no C compiler: run `make setup`");
    assert!(status.success(), "the vDSO did not build");
}
