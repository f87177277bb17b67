//! Tasks and what each waits for. An edge joins handles that the graph gave out, so it cannot dangle.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle(usize);

pub struct Graph<T> {
    tasks: Vec<T>,
    /// What each waits for.
    needs: Vec<Vec<Handle>>,
}

/// Says which tasks can start as others end.
pub(super) struct Schedule {
    waiting: Vec<usize>,
    followers: Vec<Vec<Handle>>,
    ready: BTreeSet<Handle>,
}

impl<T> Default for Graph<T> {
    fn default() -> Self {
        Self {
            tasks: Vec::new(),
            needs: Vec::new(),
        }
    }
}

impl<T> Graph<T> {
    pub fn add(&mut self, task: T) -> Handle {
        self.tasks.push(task);
        self.needs.push(Vec::new());
        Handle(self.tasks.len() - 1)
    }

    /// Makes `then` wait for each of `first`.
    pub fn order(&mut self, first: impl IntoIterator<Item = Handle>, then: Handle) {
        self.needs[then.0].extend(first);
    }

    pub fn needs(&self, task: Handle) -> &[Handle] {
        &self.needs[task.0]
    }

    pub fn tasks(&self) -> impl Iterator<Item = &T> {
        self.tasks.iter()
    }

    pub fn entries(&self) -> impl Iterator<Item = (Handle, &T)> {
        self.tasks
            .iter()
            .enumerate()
            .map(|(at, task)| (Handle(at), task))
    }

    pub fn select(&self, is_wanted: impl Fn(&T) -> bool) -> Vec<Handle> {
        self.entries()
            .filter(|(_, task)| is_wanted(task))
            .map(|(handle, _)| handle)
            .collect()
    }

    /// Handles stay good.
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Graph<U> {
        Graph {
            tasks: self.tasks.into_iter().map(convert).collect(),
            needs: self.needs,
        }
    }

    /// All that must have ended before any of these starts.
    pub fn ancestors(&self, tasks: impl IntoIterator<Item = Handle>) -> BTreeSet<Handle> {
        let mut found = BTreeSet::new();
        let mut unread = Vec::from_iter(tasks);
        while let Some(task) = unread.pop() {
            unread.extend(
                self.needs(task)
                    .iter()
                    .filter(|needed| found.insert(**needed)),
            );
        }
        found
    }

    /// Puts each task after those that it waits for, and otherwise keeps their order. Earlier handles are void.
    /// Fails with the tasks that are held up by a cycle.
    pub fn sorted(self) -> Result<Self, Vec<T>> {
        let mut schedule = self.schedule();
        let mut unsorted: Vec<Option<T>> = self.tasks.into_iter().map(Some).collect();
        let mut moved_to = vec![Handle(0); unsorted.len()];
        let mut sorted = Self::default();
        while let Some(old) = schedule.next_ready() {
            let Some(task) = unsorted[old.0].take() else {
                continue;
            };
            let new = sorted.add(task);
            moved_to[old.0] = new;
            sorted.order(
                BTreeSet::from_iter(self.needs[old.0].iter().map(|needed| moved_to[needed.0])),
                new,
            );
            schedule.finish(old);
        }
        let stuck: Vec<T> = unsorted.into_iter().flatten().collect();
        if stuck.is_empty() {
            Ok(sorted)
        } else {
            Err(stuck)
        }
    }

    pub(super) fn schedule(&self) -> Schedule {
        let mut followers = vec![Vec::new(); self.tasks.len()];
        for (at, needs) in self.needs.iter().enumerate() {
            for needed in needs {
                followers[needed.0].push(Handle(at));
            }
        }
        let ready = (0..self.tasks.len())
            .filter(|at| self.needs[*at].is_empty())
            .map(Handle)
            .collect();
        Schedule {
            waiting: self.needs.iter().map(Vec::len).collect(),
            followers,
            ready,
        }
    }
}

impl Schedule {
    pub fn next_ready(&mut self) -> Option<Handle> {
        self.ready.pop_first()
    }

    pub fn finish(&mut self, task: Handle) {
        for follower in &self.followers[task.0] {
            self.waiting[follower.0] -= 1;
            if self.waiting[follower.0] == 0 {
                self.ready.insert(*follower);
            }
        }
    }
}

impl<T> Index<Handle> for Graph<T> {
    type Output = T;

    fn index(&self, task: Handle) -> &T {
        &self.tasks[task.0]
    }
}

impl<T> IndexMut<Handle> for Graph<T> {
    fn index_mut(&mut self, task: Handle) -> &mut T {
        &mut self.tasks[task.0]
    }
}
