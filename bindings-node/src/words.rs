//! Reads what `lib/pack.js` has packed into 64-bit words. Launches and runs come this way, because every argument of a
//! native call costs about as much as a launch.
//!
//! | thing | words |
//! |---|---|
//! | a shape | six, in halves: the grid, the block, the shared bytes, whether it is cooperative, the cluster, 0 |
//! | arguments | their number, then each one |
//! | an argument | in halves, its type and what a buffer or an array holds; then its bits |
//! | part of a buffer | as an argument, then the offset in the buffer |
//! | a struct | as an argument whose bits count its fields; then each one's name, as a list, and its argument |
//! | an array | as an argument whose bits are its size; then its bytes, in whole words |

use std::ptr::{null, null_mut};

use napi::bindgen_prelude::FromNapiValue;
use napi::{check_status, sys};

use crate::abi::*;

/// An ArrayBuffer of `lib/pack.js`, for the length of a native call. Node-API takes much longer over a typed array.
pub struct Words<'a>(&'a [u64]);

impl FromNapiValue for Words<'_> {
    #[inline]
    unsafe fn from_napi_value(env: sys::napi_env, value: sys::napi_value) -> napi::Result<Self> {
        let (mut start, mut bytes) = (null_mut(), 0);
        // SAFETY: the caller gives a live value of `env`.
        check_status!(unsafe { sys::napi_get_arraybuffer_info(env, value, &mut start, &mut bytes) })?;
        let start = start.cast::<u64>();
        if start.is_null() || !start.is_aligned() {
            return Ok(Self(&[]));
        }
        // SAFETY: the buffer has that size and is not shared, and no script runs during the call to change it.
        Ok(Self(unsafe { std::slice::from_raw_parts(start, bytes / 8) }))
    }
}

/// It panics if the words end too soon.
pub struct Reader<'a> {
    words: &'a [u64],
    /// What the arguments that are structs point to, as they do to the words. Keep the reader until they are used.
    fields: Vec<Vec<cuhold_member>>,
}

impl<'a> Reader<'a> {
    pub fn new(Words(words): Words<'a>) -> Self {
        Self { words, fields: Vec::new() }
    }

    fn take(&mut self, count: usize) -> &'a [u64] {
        let (taken, rest) = self.words.split_at(count);
        self.words = rest;
        taken
    }

    pub fn word(&mut self) -> u64 {
        self.take(1)[0]
    }

    /// A number, and then that many words.
    pub fn list(&mut self) -> &'a [u64] {
        let count = self.word();
        self.take(count as usize)
    }

    #[inline]
    pub fn shape(&mut self) -> cuhold_launch_config {
        let words = self.take(6);
        let half = |index: usize| (words[index / 2] >> (index % 2 * 32)) as u32;
        cuhold_launch_config {
            grid: [half(0), half(1), half(2)],
            block: [half(3), half(4), half(5)],
            shared_bytes: half(6),
            flags: if half(7) == 0 { 0 } else { CUHOLD_LAUNCH_COOPERATIVE },
            cluster: [half(8), half(9), half(10)],
            ..sized!(cuhold_launch_config)
        }
    }

    pub fn arguments(&mut self) -> Vec<cuhold_arg> {
        (0..self.word()).map(|_| self.argument()).collect()
    }

    fn member(&mut self) -> cuhold_member {
        let name = self.list();
        assert!(name.is_empty() || name.iter().any(|word| word.to_le_bytes().contains(&0)), "a name has no end");
        cuhold_member { name: if name.is_empty() { null() } else { name.as_ptr().cast() }, value: self.argument() }
    }

    /// The types are numbered in `lib/pack.js`.
    #[inline(always)]
    pub fn argument(&mut self) -> cuhold_arg {
        let (head, bits) = (self.word(), self.word());
        match head as u32 {
            0 => cuhold_arg_buffer_of(cuhold_buffer { id: bits }, (head >> 32) as u32),
            1 => cuhold_arg_buffer_at(cuhold_buffer { id: bits }, self.word()),
            2 => self.structure(bits as u32 as usize),
            3 => cuhold_arg_null(),
            4 => cuhold_arg_bool(bits as i32),
            5 => cuhold_arg_i8(bits as i8),
            6 => cuhold_arg_u8(bits as u8),
            7 => cuhold_arg_i16(bits as i16),
            8 => cuhold_arg_u16(bits as u16),
            9 => cuhold_arg_i32(bits as i32),
            10 => cuhold_arg_u32(bits as u32),
            11 => cuhold_arg_i64(bits as i64),
            12 => cuhold_arg_u64(bits),
            13 => cuhold_arg_f16(f32::from_bits(bits as u32)),
            14 => cuhold_arg_f32(f32::from_bits(bits as u32)),
            15 => cuhold_arg_f64(f64::from_bits(bits)),
            16 => cuhold_arg_input(bits as u32),
            17 => cuhold_arg_output(bits as u32),
            18 => cuhold_arg_scratch(bits as u32),
            19 => cuhold_arg_constant(bits as u32),
            20 => cuhold_arg_scalar(bits as u32),
            21 => cuhold_arg_bf16(f32::from_bits(bits as u32)),
            22 => cuhold_arg_number(f64::from_bits(bits)),
            23 => cuhold_arg_integer(bits as i64),
            24 => cuhold_arg_unsigned(bits),
            25 => self.array(bits as u32 as usize, (head >> 32) as u32),
            other => unreachable!("argument type {other}"),
        }
    }

    #[cold]
    fn structure(&mut self, count: usize) -> cuhold_arg {
        let members: Vec<cuhold_member> = (0..count).map(|_| self.member()).collect();
        // SAFETY: it only notes the address. Moving the vector does not move its elements.
        let arg = unsafe { cuhold_arg_members(members.as_ptr(), count) };
        self.fields.push(members);
        arg
    }

    #[cold]
    fn array(&mut self, bytes: usize, element: u32) -> cuhold_arg {
        // SAFETY: it only notes the address, which is in the words.
        unsafe { cuhold_arg_array(self.take(bytes.div_ceil(8)).as_ptr().cast(), bytes, element) }
    }
}

/// What stands for a job's buffer, by the number of its role as a type of argument.
pub fn job_buffer(role: u32, index: u32) -> cuhold_arg {
    Reader::new(Words(&[role.into(), index.into()])).argument()
}
