//! Names this build of the generator. Cached plans are found without generating their source, so their key must
//! change whenever the code that made them does.

use std::hash::{DefaultHasher, Hash, Hasher};

fn main() -> std::io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for folder in ["src", "../tensile-codegen/src", "../tensile-core/src", "../../dist/logic"] {
        println!("cargo::rerun-if-changed={folder}");
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                std::fs::read(entry.path())?.hash(&mut hasher);
            }
        }
    }
    println!("cargo::rustc-env=TENSILE_GENERATOR={:016x}", hasher.finish());
    Ok(())
}
