//! Each check stops a kernel that has the fault, and lets its repaired twin pass.

use std::assert_matches;

use tensile_core::launch::Geometry;
use tensile_device::{Buffer, Device, Error, Launch, Stream};
use tensile_emu::Emulator;

use crate::Rig;

const LOAD: &str = "global_load_dword v2, v1, s[4:5]";
const STORE: &str = "global_store_dword v1, v2, s[4:5]";
/// Reads the LDS word of the same lane in the other wave.
const CROSS: &str = "v_xor_b32 v3, 256, v1; ds_read_b32 v2, v3";
const LANDED: &str = "s_waitcnt lgkmcnt(0)";

/// Runs `template` with each text in place of `$`: two waves, on 128 words.
#[track_caller]
fn twins(gpu: &str, template: &str, [good, bad]: [&str; 2], report: &[&str]) {
    let lanes = if gpu.len() > 6 { 32 } else { 64 };
    let rig =
        Rig::assemble(gpu, lanes, &[("good", &template.replace('$', good)), ("bad", &template.replace('$', bad))]);
    let Err(Error::Fault(found)) = rig.run("bad", 128, &[1; 128]) else { panic!("the fault went unnoticed") };
    assert!(report.iter().all(|part| found.contains(part)), "{found}");
    rig.run("good", 128, &[1; 128]).unwrap();
}

#[test]
fn a_report_names_kernel_instruction_and_work_item() {
    let report = [
        "global write of 4 bytes",
        "offset 512 in an allocation of 512 bytes",
        "`global_store_dword v1, v0, s[4:5] offset:4` at 0x",
        "work item 127 of group [0, 0, 0], kernel bad",
    ];
    twins("gfx90a", "global_store_dword v1, v0, s[4:5] offset:$", ["0", "4"], &report);
}

#[test]
fn out_of_bounds() {
    twins("gfx90a", &format!("{LOAD} offset:$"), ["0", "-4"], &["global read", "offset -4 in", "work item 0 "]);
    twins("gfx90a", "s_load_dwordx4 s[8:11], s[4:5], $", ["496", "500"], &["global read of 16 bytes"]);
    twins("gfx1100", "ds_store_b32 v1, v0 offset:$", ["512", "516"], &["LDS access", "work item 127 "]);
    twins("gfx90a", "v_mov_b32 v$, 0", ["63", "64"], &["beyond the kernel's 64 VGPRs"]);
}

#[test]
fn unwritten_memory_matters_only_if_its_value_does() {
    let lds = format!("ds_read_b32 v2, v1; {LANDED}; $; {STORE}");
    let report = ["depends on memory that nothing wrote", "global_store_dword"];
    twins("gfx942", &lds, ["v_and_b32 v2, 0, v2", "v_and_b32 v2, 1, v2"], &report);
    twins("gfx942", &lds, ["v_cmp_lt_u32 vcc, 999, v0; v_cndmask_b32 v2, 0, v2, vcc", "v_mul_f32 v2, 0, v2"], &report);
    let half = format!("ds_write_b16 v1, v0; {lds}");
    twins("gfx942", &half, ["v_lshlrev_b32 v2, 16, v2", "v_lshrrev_b32 v2, 16, v2"], &report);
}

#[test]
fn the_second_run_of_a_group_starts_from_the_same_memory() {
    let body = format!("ds_read_b32 v3, v1; {LOAD}; s_waitcnt vmcnt(0); v_add_u32 v2, 1, v2; {STORE}");
    let rig = Rig::assemble("gfx90a", 64, &[("increment", &body)]);
    assert_eq!(rig.run("increment", 64, &[5; 64]).unwrap(), [6; 64]);

    let fresh = Buffer::new(&rig.emulator, 256).unwrap();
    let error = rig.launch("increment", Geometry::plain([1; 3], 64), &fresh).unwrap_err();
    assert!(error.to_string().contains("nothing wrote"), "{error}");
}

#[test]
fn lds_races() {
    let barrier = ["s_barrier", "s_nop 0"];
    twins("gfx90a", &format!("ds_write_b32 v1, v0; {LANDED}; $; {CROSS}"), barrier, &["LDS race", "work item 64 "]);
    twins("gfx90a", &format!("{CROSS}; {LANDED}; $; ds_write_b32 v1, v0"), barrier, &["LDS race"]);
    let same_place = "v_and_b32 v1, 255, v1; v_and_b32 v2, $, v0; ds_write_b32 v1, v2";
    twins("gfx90a", same_place, ["63", "64"], &["this writes 0x0, which another wave writes"]);
}

#[test]
fn missing_waits() {
    let two_loads = format!("{LOAD}; global_load_dword v3, v1, s[4:5]; $; {STORE}");
    let report = ["v2 is still being loaded"];
    twins("gfx90a", &two_loads, ["s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(2)"], &report);
    twins("gfx1200", &two_loads, ["s_wait_loadcnt 1", "s_wait_dscnt 0"], &report);
    // Stores share the counter with loads until gfx10.
    let with_store = format!("{LOAD}; global_store_dword v1, v0, s[4:5]; s_waitcnt vmcnt($); {STORE}");
    twins("gfx906", &with_store, ["1", "2"], &report);
    twins("gfx1030", &with_store, ["0", "1"], &report);
    twins("gfx90a", &format!("{LOAD}; $; v_mov_b32 v2, 0"), ["s_waitcnt vmcnt(0)", "s_nop 0"], &report);
    // Scalar loads return in any order.
    let scalars = "s_load_dword s8, s[4:5], 0; s_load_dword s9, s[4:5], 0; s_waitcnt lgkmcnt($); v_mov_b32 v2, s8";
    twins("gfx90a", scalars, ["0", "1"], &["s8 is still being loaded"]);
    twins("gfx90a", "ds_write_b32 v1, v0; $; s_barrier", [LANDED, "s_nop 0"], &["LDS write", "before this barrier"]);
}

#[test]
fn a_load_into_lds_lands_when_it_is_waited_for() {
    let template = format!(
        "v_readfirstlane_b32 s8, v1; s_mov_b32 m0, s8; global_load_lds_dword v1, s[4:5]; $; ds_read_b32 v2, v1; {LANDED}; {STORE}"
    );
    twins("gfx942", &template, ["s_waitcnt vmcnt(0)", "s_nop 0"], &["nothing wrote"]);
}

#[test]
fn kernels_that_never_end() {
    let count = "s_mov_b32 s8, 0; 1: s_add_u32 s8, s8, 2; s_cmp_lg_u32 s8, $; s_cbranch_scc1 1b";
    twins("gfx90a", count, ["20000", "20001"], &["runaway"]);
    let spin = format!("1: s_load_dword s8, s[4:5], 0; {LANDED}; s_cmp_lg_u32 s8, $; s_cbranch_scc1 1b");
    twins("gfx90a", &spin, ["1", "2"], &["deadlock", "spins"]);
    twins("gfx1200", "$; s_barrier_wait -1", ["s_barrier_signal -1", "s_nop 0"], &["deadlock"]);
}

#[test]
fn what_is_unknown_is_an_error_if_it_is_reached() {
    let skip = ["s_branch 1f", "s_nop 0"];
    twins("gfx90a", "$; v_cubeid_f32 v2, v0, v0, v0; 1:", skip, &["unknown instruction", "v_cubeid_f32"]);
    twins("gfx906", "$; ds_write_b32 v1, v0 gds; 1:", skip, &["modifier `gds`"]);
    twins("gfx90a", "$; .long 0xffffffff; 1:", skip, &["LLVM finds no gfx90a instruction"]);
}

#[test]
fn wmma_inputs_must_be_repeated_on_gfx11() {
    let template = "v_and_b32 v8, $, v0; v_wmma_f32_16x16x16_f16 v[32:39], v[8:15], v[16:23], 0";
    twins("gfx1100", template, ["15", "31"], &["differs from its copy", "work item 16 "]);
}

#[test]
fn bad_launches_and_files_are_refused() {
    let rig = Rig::assemble("gfx90a", 64, &[("idle", "")]);
    let refusal = |geometry| {
        let launch = Launch { geometry, args: &[0; 8], maps: &[] };
        rig.emulator.launch(rig.function("idle"), &launch, Stream::default()).unwrap_err().to_string()
    };
    assert!(refusal(Geometry::plain([1; 3], 512)).contains("not within 1 to 256"));
    assert!(refusal(Geometry::plain([1, 0, 1], 64)).contains("empty or too large"));
    assert!(refusal(Geometry { shared_bytes: 64 << 10, ..Geometry::plain([1; 3], 64) }).contains("bytes of LDS"));
    assert_matches!(rig.emulator.function(rig.module, "other", 0), Err(Error::NoSuchKernel(_)));
    assert_matches!(rig.emulator.alloc(u64::MAX), Err(Error::OutOfMemory { .. }));
    assert!(rig.emulator.load(b"\x7fELF and no more").is_err());
    assert!(Emulator::new("sm_90".parse().unwrap()).is_err());
}
