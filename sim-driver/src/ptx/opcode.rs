//! An opcode and its modifiers. Decoding takes the modifiers that it understands; any left over refuse the module.

use super::program::Space;
use super::types::Type;

pub struct Opcode<'a> {
    pub name: &'a str,
    modifiers: Vec<&'a str>,
}

impl<'a> Opcode<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut parts = text.split('.');
        Self { name: parts.next().unwrap_or(text), modifiers: parts.collect() }
    }

    /// Takes the first modifier that `read` accepts.
    pub fn take_with<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let at = self.modifiers.iter().position(|modifier| read(modifier).is_some())?;
        read(self.modifiers.remove(at))
    }

    pub fn one_of(&mut self, choices: &[&str]) -> Option<&'a str> {
        self.take_with(|modifier| choices.contains(&modifier).then_some(modifier))
    }

    pub fn has(&mut self, modifier: &str) -> bool {
        self.one_of(&[modifier]).is_some()
    }

    pub fn ignore(&mut self, modifiers: &[&str]) {
        self.modifiers.retain(|modifier| !modifiers.contains(modifier));
    }

    pub fn ty(&mut self) -> Option<Type> {
        self.take_with(Type::named)
    }

    pub fn space(&mut self) -> Space {
        self.take_with(Space::named).unwrap_or(Space::Generic)
    }

    pub fn understood(&self) -> bool {
        self.modifiers.is_empty()
    }
}
