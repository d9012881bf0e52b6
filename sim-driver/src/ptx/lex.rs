//! PTX text as tokens: words (names, numbers, directives, whole opcodes), strings and single punctuation marks.

/// A failure's message. Its line is that of the token last taken.
pub type Parsed<T = ()> = Result<T, String>;

#[derive(Clone)]
pub struct Tokens<'a> {
    /// Starts at the next token.
    rest: &'a str,
    next_line: usize,
    pub line: usize,
}

#[derive(Clone, Copy)]
pub enum Literal {
    Integer(u64),
    /// Kept as bits, which a conversion could change in a NaN.
    Single(u32),
    Double(f64),
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%' | '.')
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { rest: text, next_line: 1, line: 1 };
        tokens.skip_blanks();
        tokens
    }

    fn skip_blanks(&mut self) {
        loop {
            let through = |end: &str| self.rest[2..].find(end).map_or(self.rest.len(), |at| 2 + at + end.len());
            let len = match self.rest.as_bytes() {
                [b'/', b'/', ..] => through("\n"),
                [b'/', b'*', ..] => through("*/"),
                [byte, ..] if byte.is_ascii_whitespace() => 1,
                _ => return,
            };
            self.next_line += self.rest[..len].matches('\n').count();
            self.rest = &self.rest[len..];
        }
    }

    /// Empty at the end of the text.
    pub fn peek(&self) -> &'a str {
        let text = self.rest;
        let word_end = |from: usize| text[from..].find(|c| !in_word(c)).map_or(text.len(), |at| from + at);
        let len = match text.chars().next() {
            None => 0,
            Some('"') => text[1..].find('"').map_or(text.len(), |at| at + 2),
            Some(first) if in_word(first) => {
                let mut end = word_end(0);
                while text[end..].starts_with("::") {
                    end = word_end(end + 2);
                }
                let mantissa = text[..end].strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<f64>().is_ok());
                if mantissa && text[end..].starts_with(['+', '-']) { word_end(end + 1) } else { end }
            }
            Some(other) => other.len_utf8(),
        };
        &text[..len]
    }

    pub fn take(&mut self) -> Parsed<&'a str> {
        let token = self.peek();
        if token.is_empty() {
            return Err("Parsing error near end of input: syntax error".into());
        }
        self.line = self.next_line;
        self.rest = &self.rest[token.len()..];
        self.skip_blanks();
        Ok(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.take().is_ok()
    }

    pub fn expect(&mut self, wanted: &str) -> Parsed {
        let token = self.take()?;
        if token == wanted { Ok(()) } else { Err(syntax_error(token)) }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        let token = self.take()?;
        let is_name = token.starts_with(|c: char| in_word(c) && c != '.' && !c.is_ascii_digit());
        if is_name { Ok(token) } else { Err(syntax_error(token)) }
    }

    pub fn at_literal(&self) -> bool {
        self.rest.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    }

    pub fn literal(&mut self) -> Parsed<Literal> {
        let negative = self.eat("-");
        let token = self.take()?;
        Ok(match (literal(token).ok_or_else(|| syntax_error(token))?, negative) {
            (value, false) => value,
            (Literal::Integer(value), true) => Literal::Integer(value.wrapping_neg()),
            (Literal::Single(bits), true) => Literal::Single(bits ^ 1 << 31),
            (Literal::Double(value), true) => Literal::Double(-value),
        })
    }

    pub fn integer(&mut self) -> Parsed<u64> {
        match self.literal()? {
            Literal::Integer(value) => Ok(value),
            _ => Err("Integer constant expected".into()),
        }
    }

    /// A size or a count, small enough to compute with.
    pub fn count(&mut self) -> Parsed<usize> {
        let value = self.integer()?;
        u32::try_from(value).map(|value| value as usize).map_err(|_| format!("Value {value} is out of range"))
    }

    /// Items separated by commas, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn skip_line(&mut self) {
        let line = self.line;
        while self.next_line == line && self.take().is_ok() {}
    }

    /// Skips to the end of a declaration: a semicolon, or the brace that closes its body.
    pub fn skip_declaration(&mut self) -> Parsed {
        let mut depth = 0;
        loop {
            match self.take()? {
                "{" => depth += 1,
                "}" if depth > 1 => depth -= 1,
                "}" => return Ok(()),
                ";" if depth == 0 => return Ok(()),
                _ => {}
            }
        }
    }
}

pub fn syntax_error(token: &str) -> String {
    format!("Parsing error near '{token}': syntax error")
}

pub fn unsupported(what: &str) -> String {
    format!("The simulated driver does not implement '{what}'")
}

fn literal(token: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| u64::from_str_radix(digits.trim_end_matches('U'), radix).ok();
    Some(match token.split_at_checked(2) {
        Some(("0f" | "0F", digits)) => Literal::Single(u32::from_str_radix(digits, 16).ok()?),
        Some(("0d" | "0D", digits)) => Literal::Double(f64::from_bits(integer(digits, 16)?)),
        Some(("0x" | "0X", digits)) => Literal::Integer(integer(digits, 16)?),
        Some(("0b" | "0B", digits)) => Literal::Integer(integer(digits, 2)?),
        _ if token.contains(['.', 'e', 'E']) => Literal::Double(token.parse().ok()?),
        _ => Literal::Integer(integer(token, if token.starts_with('0') { 8 } else { 10 })?),
    })
}
