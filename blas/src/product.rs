//! What a call asks for, and the checks of its arguments.

use crate::abi::{Result, Span, Status};

// As in include/cuhold/blas.h.
const TRANSPOSE_A: u32 = 1;
const TRANSPOSE_B: u32 = 2;
const SHARED_A: u32 = 4;
const SHARED_B: u32 = 8;
const RELU: u32 = 16;
const GELU: u32 = 32;
const GELU_TANH: u32 = 64;
const TF32: u32 = 128;
const ALL_FLAGS: u32 = 2 * TF32 - 1;

/// cuBLAS counts in an `int`.
const MAX_SIZE: u32 = i32::MAX as u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
}

impl Element {
    pub const fn bytes(self) -> u64 {
        [2, 2, 4, 8][self as usize]
    }

    pub fn name(self) -> &'static str {
        ["f16", "bf16", "f32", "f64"][self as usize]
    }
}

/// Numbered as in kernels.cu.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Activation {
    None,
    Relu,
    Gelu,
    GeluTanh,
}

/// What follows the multiplication.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Epilogue {
    pub has_bias: bool,
    pub activation: Activation,
}

impl Epilogue {
    pub const NONE: Self = Self { has_bias: false, activation: Activation::None };

    /// What is left when `done`, a first part of it, has been applied.
    pub fn after(self, done: Self) -> Self {
        let activation = if done.activation == Activation::None { self.activation } else { Activation::None };
        Self { has_bias: self.has_bias && !done.has_bias, activation }
    }
}

/// An operand's matrices, as they lie in memory: row after row, with no gaps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub rows: u32,
    pub columns: u32,
    /// The product uses its transpose.
    pub is_transposed: bool,
    /// One serves the whole batch.
    pub is_shared: bool,
}

impl Matrix {
    /// Takes the size that it has in the product.
    fn new(rows: u32, columns: u32, is_transposed: bool, is_shared: bool) -> Self {
        let (rows, columns) = if is_transposed { (columns, rows) } else { (rows, columns) };
        Self { rows, columns, is_transposed, is_shared }
    }

    /// The elements from one matrix of a batch to the next.
    pub fn stride(self) -> u64 {
        if self.is_shared { 0 } else { u64::from(self.rows) * u64::from(self.columns) }
    }
}

/// All about a product but where its operands are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Shape {
    pub element: Element,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub k: u32,
    pub batch: u32,
    pub epilogue: Epilogue,
    /// Only ever for f32.
    pub allows_tf32: bool,
}

impl Shape {
    /// The elements of `c`. Only for a product, whose checks have shown that this does not overflow.
    pub fn count(&self) -> u64 {
        self.c.stride() * u64::from(self.batch)
    }

    /// The bytes of one of its operands. Only for a product, too.
    pub fn bytes_of(&self, matrix: Matrix) -> u64 {
        let count = if matrix.is_shared { 1 } else { self.batch };
        u64::from(matrix.rows) * u64::from(matrix.columns) * u64::from(count) * self.element.bytes()
    }
}

/// A product that has a result. Each address is aligned, and has the memory that the shape needs.
pub struct Product {
    pub shape: Shape,
    pub a: u64,
    pub b: u64,
    pub bias: u64,
    pub c: u64,
}

/// The arguments of a `gemm`.
pub struct Arguments {
    pub a: Span,
    pub b: Span,
    pub bias: Span,
    pub c: Span,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    pub batch: u32,
    pub flags: u32,
}

fn refuse<T>(text: String) -> Result<T> {
    Err(Status::InvalidArgument.because(text))
}

impl Arguments {
    /// Gives `None` if there is nothing to do.
    pub fn check(&self, element: Element) -> Result<Option<Product>> {
        let shape = self.shape(element)?;
        if self.m == 0 || self.n == 0 || self.batch == 0 {
            return Ok(None);
        }
        let bias = Matrix::new(shape.epilogue.has_bias.into(), self.n, false, true);
        let inputs = [("a", self.a, shape.a), ("b", self.b, shape.b), ("bias", self.bias, bias)];
        let c_bytes = check_operand("c", self.c, shape.c, &shape)?;
        for (name, span, matrix) in inputs {
            let bytes = check_operand(name, span, matrix, &shape)?;
            let end = span.address.saturating_add(bytes).min(self.c.address.saturating_add(c_bytes));
            let shared = end.saturating_sub(span.address.max(self.c.address));
            if shared > 0 {
                return refuse(format!("c needs memory of its own, but has {shared} bytes in common with {name}"));
            }
        }
        let [a, b, bias, c] = [self.a, self.b, self.bias, self.c].map(|span| span.address);
        Ok(Some(Product { shape, a, b, bias, c }))
    }

    fn shape(&self, element: Element) -> Result<Shape> {
        let &Self { m, n, k, batch, flags, .. } = self;
        for (name, size) in [("m", m), ("n", n), ("k", k), ("batch", batch)] {
            if size > MAX_SIZE {
                return refuse(format!("{name} is {size}, but may be at most {MAX_SIZE}"));
            }
        }
        let unknown = flags & !ALL_FLAGS;
        if unknown != 0 {
            return refuse(format!("flags has the unknown bits {unknown:#x}; cuhold/blas.h has those that are known"));
        }
        let activation = match flags & (RELU | GELU | GELU_TANH) {
            0 => Activation::None,
            RELU => Activation::Relu,
            GELU => Activation::Gelu,
            GELU_TANH => Activation::GeluTanh,
            several => return refuse(format!("flags has several activations ({several:#x}), but may have only one")),
        };
        let has = |flag: u32| flags & flag != 0;
        Ok(Shape {
            element,
            a: Matrix::new(m, k, has(TRANSPOSE_A), has(SHARED_A)),
            b: Matrix::new(k, n, has(TRANSPOSE_B), has(SHARED_B)),
            c: Matrix::new(m, n, false, false),
            k,
            batch,
            epilogue: Epilogue { has_bias: self.bias.address != 0, activation },
            allows_tf32: has(TF32) && element == Element::F32,
        })
    }
}

/// Gives the bytes that the product uses.
fn check_operand(name: &str, span: Span, matrix: Matrix, shape: &Shape) -> Result<u64> {
    let Matrix { rows, columns, is_shared, .. } = matrix;
    let (count, size, element) = (if is_shared { 1 } else { shape.batch }, shape.element.bytes(), shape.element.name());
    // At most 96 bits.
    let needed = u128::from(count) * u128::from(rows) * u128::from(columns) * u128::from(size);
    if needed > span.bytes.into() {
        let matrices = if count == 1 { String::new() } else { format!("{count} matrices of ") };
        let has = match span {
            Span { address: 0, .. } => "is null".into(),
            Span { bytes: 0, .. } => "has none: it is the end of a buffer, or a plain address".into(),
            Span { bytes, .. } => format!("has {bytes}"),
        };
        return refuse(format!("{name} needs {needed} bytes, for {matrices}{rows} x {columns} {element}, but {has}"));
    }
    let excess = span.address % size;
    if needed > 0 && excess != 0 {
        return refuse(format!(
            "{name} needs to start at a multiple of {size} bytes, for {element}, but is {excess} past"
        ));
    }
    Ok(needed as u64)
}
