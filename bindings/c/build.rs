//! Gives the shared library a name, so that a program that links it doesn't record its path.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtensorwire_c.so"),
        Ok("macos") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libtensorwire_c.dylib")
        }
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}
