//! Each fault that the interpreter is there to find, beside the nearest correct kernel.

use ptx_interpreter::{Error, Grid, Module};

/// Runs `body` on two blocks of 64 threads. `%d0` is the address of 128 words, `%r0` the thread,
/// `%r1` the shared array `s` of 64 words, and `%r2` the thread's word in it.
fn run(body: &str) -> Result<Vec<u32>, Error> {
    let text = format!(
        ".entry test(.param .u64 words) {{
            .reg .pred %p; .reg .b32 %r<8>; .reg .b64 %d<4>; .shared .align 4 .b8 s[256];
            ld.param.u64 %d0, [words]; mov.u32 %r0, %tid.x; mov.u32 %r1, s;
            mad.lo.u32 %r2, %r0, 4, %r1; setp.eq.u32 %p, %r0, 0;
            {body}
            ret;
        }}"
    );
    let mut words = vec![0u32; 128];
    let (address, grid) = (words.as_ptr().addr() as u64, Grid { blocks: 2, threads: 64 });
    let memory = &mut [bytemuck::cast_slice_mut(&mut words)];
    Module::parse(&text)?.launch("test", grid, &[address], memory)?;
    Ok(words)
}

#[track_caller]
fn differ(right: &str, wrong: &str, fault: &str) {
    run(right).unwrap();
    let error = run(wrong).unwrap_err();
    assert!(error.contains(fault), "{error}");
}

#[test]
fn accesses_stay_in_bounds_and_aligned() {
    let load = |address| format!("ld.global.u32 %r3, [{address}];");
    differ(&load("%d0+508"), &load("%d0+512"), "out of bounds");
    differ(&load("%d0"), &load("%d0+-4"), "out of bounds");
    differ(&load("%d0+4"), &load("%d0+2"), "misaligned");
    differ("st.shared.u32 [%r2], 1;", "st.shared.u32 [%r2+4], 1;", "thread 63 of block 0");
}

#[test]
fn nothing_is_read_before_it_is_written() {
    differ("mov.u32 %r3, %r2;", "mov.u32 %r3, %r4;", "before it is written");
    let load = "ld.shared.u32 %r3, [%r2];";
    differ(&format!("st.shared.u32 [%r2], 1; {load}"), load, "never written");
}

#[test]
fn races_are_found() {
    let (write, read) = ("@%p st.shared.u32 [%r1], 1;", "ld.shared.u32 %r3, [%r1];");
    let once = format!("{write} bar.sync 0; {read}");
    differ(&once, &format!("{write} {read}"), "races with thread 0");
    differ(&format!("{once} bar.sync 0; {write}"), &format!("{once} {write}"), "races");
    // A warp's barrier does not order the other warp.
    let in_warp =
        |lanes| format!("{write} bar.warp.sync -1; setp.lt.u32 %p, %r0, {lanes}; @%p {read}");
    differ(&in_warp(32), &in_warp(33), "thread 32 of block 0");

    assert_eq!(run("red.global.add.u32 [%d0], 1;").unwrap()[0], 128);
    let between_blocks = run("@%p st.global.u32 [%d0], 1; bar.sync 0;").unwrap_err();
    assert!(between_blocks.contains("races with thread 0 of block 0"), "{between_blocks}");
}

#[test]
fn every_thread_must_arrive() {
    differ("bar.sync 0;", "@%p bar.sync 0;", "not every thread");
    let shuffle = "shfl.sync.bfly.b32 %r3, %r0, 1, 31, -1;";
    differ(shuffle, &format!("@%p {shuffle}"), "not every thread");
    differ(
        "@%p bar.warp.sync 1;",
        "@%p shfl.sync.bfly.b32 %r3, %r0, 1, 31, 1;",
        "outside its mask",
    );
}

#[test]
fn what_is_unknown_or_undefined_is_refused() {
    differ("add.rn.f32 %r3, %r0, %r0;", "add.f32 %r3, %r0, %r0;", "unsupported");
    differ("div.u32 %r3, %r0, 1;", "div.u32 %r3, 1, %r0;", "undefined");
    differ("bra end; end:", "bra nowhere;", "nowhere is not declared");
}
