//! What the tensor cores' instructions compute.
//!
//! Their matrices are made of tiles of 8 x 8. Lane `4 * row + column / 2` holds an element: a tile of `f16` in the two
//! halves of one register, and a tile of `f32` in two registers.

use std::array::from_fn;

use super::opcode::Opcode;
use super::program::{Fragment, MatrixFunction};
use super::types::Type;

const F16: Type = Type::float_of(16);
const F32: Type = Type::float_of(32);

/// The number of results, the type and number of each source's registers, and what the warp computes.
type Decoded = (usize, Vec<(Type, usize)>, MatrixFunction);

pub fn decode(opcode: &mut Opcode) -> Option<Decoded> {
    if opcode.name == "movmatrix" {
        let is_known = ["sync", "aligned", "m8n8", "trans", "b16"].iter().all(|modifier| opcode.has(modifier));
        return is_known.then(|| (1, vec![(Type::U32, 1)], transpose as _));
    }
    let tiles = if opcode.one_of(&["m16n8k8", "m16n8k16"])? == "m16n8k8" { 1 } else { 2 };
    let has_layout = ["sync", "aligned", "row", "col"].iter().all(|modifier| opcode.has(modifier));
    let has_types = [F32, F16, F16, F32].iter().all(|&ty| opcode.ty() == Some(ty));
    (has_layout && has_types).then(|| (4, vec![(Type::U32, 2 * tiles), (Type::U32, tiles), (F32, 4)], multiply as _))
}

fn element(tile: &Fragment, row: usize, column: usize) -> u32 {
    (tile[4 * row + column / 2] >> (16 * (column % 2))) & 0xffff
}

fn transpose(sources: &[Fragment]) -> Vec<Fragment> {
    let pair = |row, column| element(&sources[0], column, row) | element(&sources[0], column + 1, row) << 16;
    vec![from_fn(|lane| pair(lane / 4, lane % 4 * 2))]
}

/// `a b + c`. The tiles of `a` alternate between its upper and lower halves, and those of `b` are transposed.
fn multiply(sources: &[Fragment]) -> Vec<Fragment> {
    let (factors, c) = sources.split_at(sources.len() - 4);
    let widen = |tile| from_fn(|row| from_fn(|column| F16.float(element(tile, row, column).into())));
    let factors: Vec<[[f64; 8]; 8]> = factors.iter().map(widen).collect();
    let (a, b) = factors.split_at(factors.len() / 3 * 2);
    let result = |register: usize, lane: usize| {
        let (half, row, column) = (register / 2, lane / 4, lane % 4 * 2 + register % 2);
        let pairs = a.chunks(2).zip(b).flat_map(|(a, b)| a[half][row].iter().zip(&b[column]));
        F32.nearest(F32.float(c[register][lane].into()) + pairs.map(|(a, b)| a * b).sum::<f64>()) as u32
    };
    (0..4).map(|register| from_fn(|lane| result(register, lane))).collect()
}
