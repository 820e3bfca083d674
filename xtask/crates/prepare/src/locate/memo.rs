//! Answers by name, worked out on first use and shared between threads.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError, RwLock};

use xtask_base::{Error, Result, locked};

thread_local! {
    /// The questions that this thread is in the middle of: each one's memo, by address, and its name.
    static OPEN: RefCell<Vec<(usize, String)>> = const { RefCell::new(Vec::new()) };
}

pub struct Memo<T> {
    what: &'static str,
    answers: RwLock<HashMap<String, Result<T>>>,
    turn: Mutex<()>,
}

impl<T: Clone> Memo<T> {
    pub fn new(what: &'static str) -> Memo<T> {
        Memo { what, answers: RwLock::default(), turn: Mutex::default() }
    }

    /// Two threads may both work the answer out: waiting for each other could deadlock on a circular manifest.
    pub fn get(&self, name: &str, find: impl FnOnce() -> Result<T>) -> Result<T> {
        self.get_until_final(name, |_| true, find)
    }

    /// Like [`Memo::get`], but forgets an answer that a later build can change.
    pub fn get_until_final(&self, name: &str, is_final: fn(&T) -> bool, find: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(answer) = self.known(name) {
            return answer;
        }
        let question = (std::ptr::from_ref(self).addr(), name.to_owned());
        if OPEN.with_borrow(|open| open.contains(&question)) {
            return Err(Error::usage(format!("{} `{name}` depends on itself", self.what))
                .help("remove the condition that leads back to it"));
        }
        OPEN.with_borrow_mut(|open| open.push(question));
        let answer = find();
        OPEN.with_borrow_mut(Vec::pop);
        if answer.as_ref().map_or(true, is_final) {
            self.answers.write().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), answer.clone());
        }
        answer
    }

    /// For an answer that starts a process, which must happen only once. `find` must not ask this memo.
    pub fn get_once(&self, name: &str, find: impl FnOnce() -> Result<T>) -> Result<T> {
        self.known(name).unwrap_or_else(|| {
            let _turn = locked(&self.turn);
            self.get(name, find)
        })
    }

    fn known(&self, name: &str) -> Option<Result<T>> {
        self.answers.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }
}
