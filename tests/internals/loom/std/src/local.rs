//! Thread-local variables.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use loom::thread::{self, ThreadId};

#[macro_export]
macro_rules! per_thread {
    ($($(#[$doc:meta])* $visibility:vis static $name:ident: $type:ty = $initial:expr);* $(;)?) => {$(
        $visibility static $name: $crate::local::Key<$type> = $crate::local::Key(|| $initial);
    )*};
}

/// By thread and by the key's address.
type Value = ((ThreadId, usize), Rc<dyn Any>);

thread_local!(static VALUES: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) });

pub(super) fn reset() {
    VALUES.take();
}

pub struct Key<T>(pub fn() -> T);

impl<T: 'static> Key<T> {
    pub fn with<R>(&'static self, action: impl FnOnce(&T) -> R) -> R {
        let key = (thread::current().id(), std::ptr::from_ref(self).addr());
        let found = VALUES.with_borrow(|values| values.iter().find(|value| value.0 == key).cloned());
        // Other threads may run while the value is being made.
        let (_, value) = found.unwrap_or_else(|| {
            let made: Value = (key, Rc::new(self.0()));
            VALUES.with_borrow_mut(|values| values.push(made.clone()));
            made
        });
        action(value.downcast_ref().unwrap())
    }
}

impl<T: Copy + 'static> Key<Cell<T>> {
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    pub fn set(&'static self, value: T) {
        self.replace(value);
    }

    pub fn take(&'static self) -> T {
        self.replace(self.0().get())
    }
}
