//! Choices that follow from a seed.

use std::time::Duration;

#[derive(Debug, Default)]
pub struct Dice(pub u64);

impl Dice {
    /// A number below `bound`, by SplitMix64.
    pub fn roll(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % bound
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.roll(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.roll(choices.len())]
    }

    pub fn up_to(&mut self, most: Duration) -> Duration {
        most * self.roll(1025) as u32 / 1024
    }
}
