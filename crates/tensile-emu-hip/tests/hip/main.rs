//! Our own HIP loader, on the stand-in.

#[path = "../../../../tests/built.rs"]
mod built;

use std::{assert_matches, env, process::Command};

use tensile_compile::{Compiler, Options};
use tensile_core::launch::Geometry;
use tensile_device::{Buffer, Device, Error, Launch, Stream};
use tensile_hip::Hip;

const SOURCE: &str = r#"extern "C" __attribute__((global)) void add(unsigned char *bytes) {
    bytes[__builtin_amdgcn_workgroup_id_x() * 4 + __builtin_amdgcn_workitem_id_x()] += 1;
}"#;

/// The runtime is chosen once for a process, by its environment, so the test starts itself again with one.
#[test]
fn our_loader_runs_kernels_on_the_stand_in() {
    if env::var_os("TENSILE_EMU_UNITS").is_none() {
        let settings = [("TENSILE_EMU_GPU", "gfx90a"), ("TENSILE_EMU_UNITS", "104")];
        let output = Command::new(env::current_exe().unwrap())
            .env("TENSILE_HIP", built::shared_library("libamdhip64.so"))
            .envs(settings)
            .output()
            .unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{stdout}{stderr}");
        return assert!(stderr.contains("offset 8 in an allocation of 8 bytes"), "{stderr}");
    }

    let gpu = Hip::open(0).unwrap();
    let info = gpu.info();
    assert_eq!((&*info.target.to_string(), info.compute_units, info.emulated), ("gfx90a:xnack-", 104, true));
    let module = gpu.load(&Compiler::new(info.target, &Options::default()).unwrap().compile(SOURCE).unwrap()).unwrap();
    assert_matches!(gpu.function(module, "subtract", 0), Err(Error::NoSuchKernel(_)));

    let (function, buffer) = (gpu.function(module, "add", 0).unwrap(), Buffer::holding(&gpu, b"01234567").unwrap());
    let args = &buffer.address().to_le_bytes();
    let add = |groups, stream| {
        gpu.launch(function, &Launch { geometry: Geometry::plain([groups, 1, 1], 4), args, maps: &[] }, stream)
    };
    add(1, Stream::default()).unwrap();
    assert_eq!(buffer.read().unwrap(), b"12344567");

    // Captured once, and replayed twice.
    let times = gpu.time(2, &mut |stream| add(2, stream)).unwrap();
    assert!(times.len() == 2 && times.iter().all(|time| !time.is_zero()), "{times:?}");
    assert_eq!(buffer.read().unwrap(), b"34566789");

    assert_matches!(add(3, Stream::default()), Err(Error::Fault(_)));
}
