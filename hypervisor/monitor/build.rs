//! Links the image so that it can run at any address.

fn main() {
    let here = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    println!("cargo::rerun-if-changed=image.ld");
    println!("cargo::rustc-link-arg-bins=-T{here}/image.ld");
    // The code is relative to the PC already. Pointers in data become relocations, which `boot.s` applies.
    for flag in ["-pie", "--no-dynamic-linker", "-znotext", "-znorelro", "--no-warn-rwx-segments"] {
        println!("cargo::rustc-link-arg-bins={flag}");
    }
}
