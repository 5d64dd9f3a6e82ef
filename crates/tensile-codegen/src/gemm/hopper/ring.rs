//! The mailboxes by which the producer and the consumers hand stages to each other.

use crate::{
    ir::{Mutable, Val},
    parts::grid::Mailbox,
};

/// A "filled" and a "free" mailbox for each stage, and one thread's place in the ring.
pub struct Ring<'b> {
    barriers: Val<'b>,
    length: u32,
    /// Whether A, or B, is loaded for the first tile only, and stays in the first stages.
    pub residents: [Val<'b>; 2],
    /// Work groups whose producers write to each other's stages.
    sharers: u32,
    stage: Mutable<'b>,
    /// Flips on each lap.
    phase: Mutable<'b>,
}

impl<'b> Ring<'b> {
    pub const BYTES_PER_STAGE: u32 = 16;

    pub fn new(barriers: Val<'b>, length: u32, residents: [Val<'b>; 2], sharers: u32) -> Self {
        let [stage, phase] = ["stage", "phase"].map(|label| barriers.builder.var(label, barriers.builder.u32(0)));
        Self { barriers, length, residents, sharers, stage, phase }
    }

    fn filled(&self, stage: Val<'b>) -> Mailbox<'b> {
        Mailbox(self.barriers + stage * Self::BYTES_PER_STAGE)
    }

    fn free(&self, stage: Val<'b>) -> Mailbox<'b> {
        Mailbox(self.filled(stage).0 + 8)
    }

    /// Sets the mailboxes up, from one thread.
    pub fn initialise(&self, consumer_warps: u32) {
        let b = self.barriers.builder;
        let pair = |stage| [(self.filled(b.u32(stage)), 1), (self.free(b.u32(stage)), consumer_warps * self.sharers)];
        Mailbox::open(b, (0..self.length).flat_map(pair));
    }

    /// Waits on a mailbox of the current stage, and moves on to the next stage.
    fn pass(&self, mailbox: fn(&Self, Val<'b>) -> Mailbox<'b>, laps_behind: u32) -> Val<'b> {
        let (stage, phase) = (self.stage.get(), self.phase.get());
        mailbox(self, stage).wait(phase ^ laps_behind);
        let wraps = (stage + 1).equals(self.length);
        self.stage.set((!wraps).select(stage + 1, 0));
        self.phase.set(wraps.select(phase ^ 1, phase));
        stage
    }

    /// Waits for the next stage to be free. Gives it, and the mailbox at which `bytes` of copies into it must count.
    pub fn acquire(&self, bytes: Val<'b>) -> (Val<'b>, Mailbox<'b>) {
        let stage = self.pass(Self::free, 1);
        self.filled(stage).expect(bytes);
        (stage, self.filled(stage))
    }

    /// Keeps the producer, and so its work group, alive until the other work groups have sent their last signals.
    pub fn outlive_sharers(&self) {
        let b = self.barriers.builder;
        if self.sharers > 1 {
            b.count(b.u32(0), self.length, 1, |_| _ = self.pass(Self::free, 1));
        }
    }

    /// Waits for the next stage to be filled, and gives it.
    pub fn await_filled(&self) -> Val<'b> {
        self.pass(Self::filled, 0)
    }

    /// The stages in which A and B lie, for the turn of a tile that was given `stage`.
    pub fn sources(&self, stage: Val<'b>, turn: Val<'b>) -> [Val<'b>; 2] {
        self.residents.map(|resident| resident.select(turn, stage))
    }

    /// Tells each producer that writes to a stage that this warp has finished with it.
    pub fn release(&self, stage: Val<'b>) {
        let (b, mailbox) = (stage.builder, self.free(stage));
        let lane = b.thread() % 32;
        b.when(lane.lt(self.sharers), || if self.sharers == 1 { mailbox.arrive() } else { mailbox.arrive_at(lane) });
    }
}
