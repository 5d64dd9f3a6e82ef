//! What sm_90 adds beyond one work group: clusters, and kernels that overlap the one before them.

use tensile_core::Family;

use crate::ir::{Builder, Intrinsic, Special, Type, Val};

/// Whether kernels for this family are launched so that they may start before the previous one ends.
pub fn overlaps(family: Family) -> bool {
    family == Family::Hopper
}

/// Waits until the previous kernel's results are visible. No access to global memory may come before it.
pub fn await_previous_kernel(b: &Builder) {
    if overlaps(b.family) {
        b.effect(Intrinsic::ptx("griddepcontrol.wait;"), &[]);
    }
}

/// Asks L2 for the line at a global address. It reads nothing, so it may come before [`await_previous_kernel`].
pub fn prefetch(address: Val<'_>) {
    address.builder.effect(Intrinsic::ptx("prefetch.global.L2 [$0];"), &[address]);
}

/// Lets the next kernel be scheduled, up to its own [`await_previous_kernel`].
pub fn admit_next_kernel(b: &Builder) {
    if overlaps(b.family) {
        b.effect(Intrinsic::ptx("griddepcontrol.launch_dependents;"), &[]);
    }
}

/// Waits for every running thread of the cluster. It orders no writes but those of [`Mailbox::open`], which spares
/// it a fence over the whole GPU.
pub fn cluster_barrier(b: &Builder) {
    b.effect(Intrinsic::ptx("barrier.cluster.arrive.relaxed; barrier.cluster.wait;"), &[]);
}

/// The address by which an absolute shared-memory `address` is reached in the cluster's work group `rank`.
fn remote<'b>(address: Val<'b>, rank: Val<'b>) -> Val<'b> {
    address.builder.pure(Intrinsic::ptx("mapa.shared::cluster.u32 $0, $1, $2;"), &[address, rank], Type::U32)
}

/// An `mbarrier`, at an absolute address in shared memory. Each phase ends when the threads that it counts have
/// arrived, and so have the bytes that they said to expect.
#[derive(Clone, Copy)]
pub struct Mailbox<'b>(pub Val<'b>);

impl<'b> Mailbox<'b> {
    fn issue(self, text: &'static str, operand: Val<'b>) {
        self.0.builder.effect(Intrinsic::ptx(text), &[self.0, operand]);
    }

    /// Sets mailboxes up, each for a number of arrivals. One thread does it, and a barrier must follow.
    pub fn open(b: &'b Builder, mailboxes: impl IntoIterator<Item = (Self, u32)>) {
        for (mailbox, arrivals) in mailboxes {
            mailbox.issue("mbarrier.init.shared::cta.b64 [$0], $1;", b.u32(arrivals));
        }
        b.effect(Intrinsic::ptx("fence.mbarrier_init.release.cluster;"), &[]);
    }

    /// Arrives.
    pub fn arrive(self) {
        self.0.builder.effect(Intrinsic::ptx("mbarrier.arrive.shared::cta.b64 _, [$0];"), &[self.0]);
    }

    /// Arrives at its twin in the work group `rank`.
    pub fn arrive_at(self, rank: Val<'b>) {
        self.0.builder.effect(Intrinsic::ptx("mbarrier.arrive.shared::cluster.b64 _, [$0];"), &[remote(self.0, rank)]);
    }

    /// Arrives, and makes the phase wait for `bytes` more.
    pub fn expect(self, bytes: Val<'b>) {
        self.issue("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", bytes);
    }

    /// Waits for the end of the phase with this parity.
    pub fn wait(self, parity: Val<'b>) {
        self.issue(
            "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra retry; }",
            parity,
        );
    }

    /// Writes one, two or four words at `offset` in the shared memory of work group `rank`, and counts them at its twin.
    pub fn send(self, rank: Val<'b>, offset: Val<'b>, words: Val<'b>) {
        let b = self.0.builder;
        let (shape, data) = match words.ty().lanes {
            1 => (String::new(), "$1"),
            lanes => (format!(".v{lanes}"), "{$1}"),
        };
        let text = format!("st.async.shared::cluster.mbarrier::complete_tx::bytes{shape}.b32 [$0], {data}, [$2];");
        b.effect(
            Intrinsic::ptx(text),
            &[remote(b.special(Special::SharedBase), rank) + offset, words, remote(self.0, rank)],
        );
    }
}
