//! Formulas: arithmetic on the integers that a job's run gives, as in `ceil(scalar(0) / 256)`.
//!
//! A division must say which way it rounds. C and JavaScript read a bare one differently, and a grid that is one block
//! short gives a wrong result with no error.

use crate::model::error::{Error, Result, error, fail};

const MAX_BYTES: usize = 1024;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    Scalar(u32),
    /// Its size in bytes.
    Input(u32),
}

pub struct Formula {
    pub text: String,
    root: Term,
}

enum Term {
    Number(i64),
    Variable(Variable),
    /// The first, and then each operator with its right side.
    Chain(Box<Term>, Vec<(Operator, Term)>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Floor,
    Ceil,
    Min,
    Max,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            fail!(InvalidArgument, "a formula may have {MAX_BYTES} bytes, not {}", text.len());
        }
        let mut parser = Parser { text, rest: text, depth: 0 };
        let root = parser.sum()?;
        parser.expect("")?;
        Ok(Self { text: text.to_owned(), root })
    }

    pub fn variables(&self) -> Vec<Variable> {
        fn of(term: &Term) -> Vec<Variable> {
            match term {
                Term::Number(_) => Vec::new(),
                Term::Variable(variable) => vec![*variable],
                Term::Chain(first, rest) => rest.iter().map(|(_, term)| term).chain([&**first]).flat_map(of).collect(),
            }
        }
        of(&self.root)
    }

    pub fn value(&self, variables: &impl Fn(Variable) -> Result<i64>) -> Result<i64> {
        self.root.value(variables).map_err(|why| why.after(format_args!("in the formula {:?}, ", self.text)))
    }
}

impl Term {
    fn value(&self, variables: &impl Fn(Variable) -> Result<i64>) -> Result<i64> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Variable(variable) => variables(*variable),
            Self::Chain(first, rest) => rest
                .iter()
                .try_fold(first.value(variables)?, |left, (by, right)| by.apply(left, right.value(variables)?)),
        }
    }

    fn then(self, rest: Vec<(Operator, Self)>) -> Self {
        if rest.is_empty() { self } else { Self::Chain(Box::new(self), rest) }
    }
}

impl Operator {
    fn apply(self, left: i64, right: i64) -> Result<i64> {
        let value = match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Floor | Self::Ceil if right <= 0 => fail!(InvalidArgument, "a divisor is {right}, and not positive"),
            Self::Floor => Some(left.div_euclid(right)),
            Self::Ceil => Some(left.div_euclid(right) + i64::from(left % right != 0)),
            Self::Min => Some(left.min(right)),
            Self::Max => Some(left.max(right)),
        };
        value.ok_or_else(|| error!(InvalidArgument, "a number overflows 64 bits"))
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn mistake(&self, what: &str) -> Error {
        let place = if self.rest.is_empty() { "its end".to_owned() } else { format!("{:?}", self.rest) };
        error!(InvalidArgument, "the formula {:?} has a mistake at {place}: {what}", self.text)
    }

    /// Takes the symbol if it comes next. The empty one is the end.
    fn take(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        let rest = self.rest.strip_prefix(symbol).filter(|rest| !symbol.is_empty() || rest.is_empty());
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        match symbol {
            _ if self.take(symbol) => Ok(()),
            _ if symbol == "/" || self.rest.starts_with('/') => {
                Err(self.mistake("write a division as ceil(a / b) or floor(a / b), with any sum in brackets"))
            }
            "" => Err(self.mistake("expected +, - or *")),
            _ => Err(self.mistake(&format!("expected {symbol:?}"))),
        }
    }

    /// A name or a number, or nothing.
    fn word(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        let (word, rest) =
            self.rest.split_at(self.rest.find(|it: char| !it.is_alphanumeric()).unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    fn chain(&mut self, operators: &[(&str, Operator)], next: fn(&mut Self) -> Result<Term>) -> Result<Term> {
        let (first, mut rest) = (next(self)?, Vec::new());
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.take(symbol)) {
            rest.push((operator, next(self)?));
        }
        Ok(first.then(rest))
    }

    fn sum(&mut self) -> Result<Term> {
        self.chain(&[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<Term> {
        self.chain(&[("*", Operator::Multiply)], Self::factor)
    }

    fn factor(&mut self) -> Result<Term> {
        let start = self.rest.trim_start();
        let word = self.word();
        if let Ok(number) = word.parse() {
            return Ok(Term::Number(number));
        }
        if !["", "scalar", "input", "floor", "ceil", "min", "max"].contains(&word) || !self.take("(") {
            self.rest = start;
            return Err(
                self.mistake("expected an integer, a bracket, scalar(), input(), ceil(), floor(), min() or max()")
            );
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.mistake(&format!("brackets may nest {MAX_DEPTH} deep")));
        }
        let term = match word {
            "scalar" => Term::Variable(Variable::Scalar(self.index()?)),
            "input" => Term::Variable(Variable::Input(self.index()?)),
            "floor" => self.pair(Self::product, "/", Operator::Floor, Self::factor)?,
            "ceil" => self.pair(Self::product, "/", Operator::Ceil, Self::factor)?,
            "min" => self.pair(Self::sum, ",", Operator::Min, Self::sum)?,
            "max" => self.pair(Self::sum, ",", Operator::Max, Self::sum)?,
            _ => self.sum()?,
        };
        self.depth -= 1;
        self.expect(")").map(|()| term)
    }

    fn index(&mut self) -> Result<u32> {
        self.word().parse().map_err(|_| self.mistake("expected an index before this"))
    }

    fn pair(
        &mut self,
        left: fn(&mut Self) -> Result<Term>,
        symbol: &str,
        operator: Operator,
        right: fn(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        let left = left(self)?;
        self.expect(symbol)?;
        Ok(left.then(vec![(operator, right(self)?)]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<i64> {
        Formula::parse(text)?.value(&|variable| match variable {
            Variable::Scalar(index) => Ok(1000 + i64::from(index)),
            Variable::Input(index) => Ok(16 * i64::from(index)),
        })
    }

    #[test]
    fn a_formula_has_the_value_that_arithmetic_gives() {
        for (text, expected) in [
            ("7", 7),
            (" 2 + 3*4 - 1 - 1\r\n", 12),
            ("(2 + 3) * 4", 20),
            ("ceil(scalar(0) / 256)", 4),
            ("ceil(scalar(24) / 256)", 4),
            ("ceil(scalar(25) / 256)", 5),
            ("floor(scalar( 25 ) * 2 / (100 + 156))", 8),
            ("ceil((0 - 5) / 2) * 10 + floor((0 - 5) / 2)", -23),
            ("max(1, min(input(2), 20 + 1)) + input(1)", 37),
        ] {
            assert_eq!(value(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("", "at its end: expected an integer"),
            ("scalar(0) / 256", r#"at "/ 256": write a division as ceil"#),
            ("ceil(1 + 8 / 2)", r#"at "+ 8 / 2)": write a division as ceil"#),
            ("ceil(8 / 2 * 3)", r#"at "* 3)": expected ")""#),
            ("ceil(8 / 2 / 2)", "write a division as ceil"),
            ("2 * n", r#"at "n": expected an integer"#),
            ("1.5", r#"at ".5": expected +, - or *"#),
            ("2 × 3", r#"at "× 3": expected +, - or *"#),
            ("scalar(x)", "expected an index"),
            ("(1", r#"at its end: expected ")""#),
            ("99999999999999999999", "expected an integer"),
            ("4294967296 * 4294967296", "overflows 64 bits"),
            ("floor(1 / input(0))", "a divisor is 0"),
            (&"(".repeat(33), "may nest 32 deep"),
            (&"1+".repeat(513), "may have 1024 bytes"),
        ] {
            let message = value(text).unwrap_err().message;
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
