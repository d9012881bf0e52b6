//! `quick TARGET COUNT` runs a target on its seeds and its corpus, and on COUNT seeded mutations of them.
//!
//! It leaves the seeds in `seeds/` under the working directory, for libFuzzer, and an input that fails in `failed`.

use std::path::Path;
use std::{env, fs, panic};

use cuhold_fuzz::Target;

/// Xorshift.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 as usize % limit
    }

    fn mutation(&mut self, inputs: &[Vec<u8>]) -> Vec<u8> {
        let mut input = inputs[self.below(inputs.len())].clone();
        for _ in 0..=self.below(4) {
            let (at, other) = (self.below(input.len() + 1), &inputs[self.below(inputs.len())]);
            let (removed, added) = match self.below(5) {
                0 => (1, vec![self.below(256) as u8]),
                1 => [1, 2, 4, 8].map(|size| (size, vec![[0, 0xff][self.below(2)]; size]))[self.below(4)].clone(),
                2 => (self.below(16), vec![]),
                kind => {
                    let piece: Vec<u8> =
                        other.iter().skip(self.below(other.len())).take(self.below(32)).copied().collect();
                    (if kind == 3 { piece.len() } else { 0 }, piece)
                }
            };
            input.splice(at..input.len().min(at + removed), added);
        }
        input
    }
}

fn main() {
    let [_, name, count] = &env::args().collect::<Vec<_>>()[..] else { panic!("usage: quick TARGET COUNT") };
    let target = Target::named(name);
    let mut inputs = (target.seeds)();
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(name);
    inputs.extend(corpus.read_dir().into_iter().flatten().map(|entry| fs::read(entry.unwrap().path()).unwrap()));
    inputs.sort();
    fs::create_dir_all("seeds").unwrap();
    inputs.iter().enumerate().for_each(|(index, input)| fs::write(format!("seeds/{index}"), input).unwrap());

    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    for input in inputs.iter().cloned().chain((0..count.parse().unwrap()).map(|_| random.mutation(&inputs))) {
        if panic::catch_unwind(|| target.run(&input)).is_err() {
            fs::write("failed", input).unwrap();
            panic!("the input is in {:?}", env::current_dir().unwrap().join("failed"));
        }
    }
}
