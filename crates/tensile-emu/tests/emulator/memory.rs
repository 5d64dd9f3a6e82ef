//! Where the memory instructions' results follow from rules, not from arithmetic.

use tensile_device::Device;

use crate::Rig;

const HALF_LOAD: &str =
    "v_mov_b32 v2, 7; global_load_short_d16_hi v2, v1, s[4:5]; s_waitcnt vmcnt(0); global_store_dword v1, v2, s[4:5]";

/// Makes `s[8:11]` a buffer over the first 24 bytes.
fn buffer(flags: u32) -> String {
    format!("s_mov_b64 s[8:9], s[4:5]; s_mov_b32 s10, 24; s_mov_b32 s11, {flags:#x}")
}

#[test]
fn buffers_check_each_word_and_count_the_scalar_offset() {
    let body = format!(
        "{}; v_lshlrev_b32 v1, 4, v0; buffer_load_dwordx4 v[4:7], v1, s[8:11], 4 offen; s_waitcnt vmcnt(0); \
         global_store_dwordx4 v1, v[4:7], s[4:5] offset:32; buffer_store_dwordx4 v[4:7], v1, s[8:11], 0 offen",
        buffer(0x20000)
    );
    let found = Rig::assemble("gfx90a", 64, &[("copy", &body)]).run(
        "copy",
        2,
        &std::array::from_fn::<_, 16, _>(|at| at as u32),
    );
    assert_eq!(found.unwrap(), [1, 2, 3, 4, 5, 0, 6, 7, 1, 2, 3, 4, 5, 0, 0, 0]);
}

#[test]
fn a_descriptor_for_another_generation_is_a_fault() {
    for (gpu, lanes, good, bad) in [
        ("gfx942", 64, 0x2_0000, 0x3100_4000),
        ("gfx1030", 32, 0x3101_4000, 0x3001_4000),
        ("gfx1100", 32, 0x3100_4000, 0x2_0000),
    ] {
        let [good, bad] =
            [good, bad].map(|flags| format!("{}; buffer_load_dword v2, v1, s[8:11], 0 offen", buffer(flags)));
        let rig = Rig::assemble(gpu, lanes, &[("good", &good), ("bad", &bad)]);
        rig.run("good", 1, &[0]).unwrap();
        assert!(rig.run("bad", 1, &[0]).unwrap_err().to_string().contains("buffer descriptor"), "{gpu}");
    }
}

#[test]
fn a_half_load_clears_the_other_half_only_with_ecc() {
    for (gpu, expected) in [("gfx900", 0x1234_0007), ("gfx90a", 0x1234_0000), ("gfx1030", 0x1234_0007)] {
        assert_eq!(
            Rig::assemble(gpu, 64, &[("load", HALF_LOAD)]).run("load", 1, &[0x1234]).unwrap(),
            [expected],
            "{gpu}"
        );
    }
}

#[test]
fn atomics_see_each_other() {
    let body = "v_mov_b32 v1, 0; v_mov_b32 v2, 0.5; global_atomic_add_f32 v1, v2, s[4:5]; \
        v_add_u32 v2, 2, v0; v_mov_b32 v3, v0; global_atomic_cmpswap v1, v[2:3], s[4:5] offset:4";
    let found = Rig::assemble("gfx90a", 64, &[("sum", body)]).run("sum", 100, &[0, 1]).unwrap();
    assert_eq!(found, [50f32.to_bits(), 101]);
}

#[test]
fn code_for_another_gpu_runs_only_on_request_and_by_its_own_rules() {
    let code = Rig::code_object("gfx900", 64, &[("load", HALF_LOAD)]);
    let Rig { emulator, module } = Rig::new("gfx90a".parse().unwrap(), &code);
    assert!(emulator.function(module, "load", 0).unwrap_err().to_string().contains("built for gfx900"));
    let rig = Rig { module: emulator.load_as(&code, "gfx900".parse().unwrap()).unwrap(), emulator };
    assert_eq!(rig.run("load", 1, &[0x1234]).unwrap(), [0x1234_0007]);
}
